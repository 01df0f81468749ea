package doctor

import (
	"errors"
	"testing"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/test/rig"
)

func TestNotDiscoverable(t *testing.T) {
	untag := func(w *world) { delete(w.gpu.Tags, "k8s.io/cluster-autoscaler/enabled") }
	runScenarios(t, "not-discoverable", []scenario{
		{"tagged and healthy", func(*world) {}, "", ""},
		{"a missing tag", untag, "error gpu-a", "Key=k8s.io/cluster-autoscaler/enabled,Value=true,PropagateAtLaunch=false"},
		{"a group of fixed size", func(w *world) { untag(w); w.gpu.ASG.MinSize = w.gpu.ASG.MaxSize }, "info gpu-a", ""},
		{"only Karpenter runs", func(w *world) { untag(w); w.Deployments.Value = nil; w.runKarpenter() }, "info gpu-a", ""},
		{"the autoscaler names the group", func(w *world) { untag(w); w.flag("--nodes=0:5:eks-gpu-a") }, "", ""},
		{"the autoscaler names only others", func(w *world) {
			w.container().Args = []string{"--nodes=2:5:eks-system-a"}
		}, "error gpu-a", "--nodes"},
		{"the autoscaler wants a tag of its own", func(w *world) {
			w.flag("--node-group-auto-discovery=asg:tag=team=a")
			w.system.Tags["team"] = "a"
		}, "error gpu-a", "Key=team,Value=a"},
		{"its ASG has gone", func(w *world) {
			w.gpu.ASG, w.gpu.Err = nil, errors.New("its ASG does not exist")
		}, "error gpu-a", "does not exist"},
		{"being created", func(w *world) { w.gpu.ASG, w.gpu.Nodegroup.Status = nil, ekstypes.NodegroupStatusCreating }, "", ""},
		{"being deleted", func(w *world) { untag(w); w.gpu.Nodegroup.Status = ekstypes.NodegroupStatusDeleting }, "", ""},
	})
}

func TestPoolWithoutGroup(t *testing.T) {
	pool := func(fields string, then ...func(*world)) func(*world) {
		return func(w *world) {
			w.configure("pools: [{name: p, " + fields + "}]")
			for _, change := range then {
				change(w)
			}
		}
	}
	const lost = "nodeSelector: {usage: batch}"
	runScenarios(t, "pool-without-group", []scenario{
		{"every pool has a group", func(*world) {}, "", ""},
		{"no group has the label", pool(lost), "error p", "usage=batch"},
		{"an untolerated taint", pool("nodeSelector: {usage: gpu}"), "error p", `{key: "dedicated", value: "gpu", effect: NoSchedule}`},
		{"a taint that EKS tolerates", pool(`nodeSelector: {usage: x}, match: [{resources: ["nvidia.com/*"]}]`, func(w *world) {
			w.addGroup("x", "g5.xlarge", map[string]string{"usage": "x"}, "nvidia.com/gpu=true")
		}), "", ""},
		{"a taint that an agent lifts", pool(lost, func(w *world) {
			w.addGroup("x", "m5.large", map[string]string{"usage": "batch"}, "node.cilium.io/agent-not-ready=true")
		}), "", ""},
		{"a group that cannot grow", func(w *world) { w.gpu.ASG.MaxSize = new(int32(0)) }, "error gpu", "maximum size is 0"},
		{"groups without the device", pool(`nodeSelector: {usage: system}, tolerations: [{operator: Exists}], ` +
			`match: [{resources: ["nvidia.com/*"]}]`), "warning p", "offers a resource"},
		{"only a preference", pool(lost + ", placement: preferred"), "warning p", ""},
		{"a built-in pool", func(w *world) { w.Config = config.Default() }, "info gpu", "built-in"},
		{"nodes outside any group", pool(lost, func(w *world) { w.addNode(rig.Node{Labels: map[string]string{"usage": "batch"}}) }), "", ""},
		{"Karpenter may make some", pool(lost, (*world).runKarpenter), "info p", "Karpenter"},
		{"nodes are unknown", pool(lost, func(w *world) {
			w.Nodes = cluster.Read[[]*corev1.Node]{Err: kube.ErrNoCluster}
		}), "warning p, warning prod", "may serve it"},
		{"a group is unread", pool(lost, func(w *world) { w.gpu.Partial = errors.New("throttled") }), "warning gpu-a", "throttled"},
		{"the provisioner will make one", pool(lost + ", provision: {from: system-*, maxNodesPerGroup: 2}"), "info p", "provision --dry-run"},
		{"the provisioner refuses it", pool(lost+", provision: {from: base, maxNodesPerGroup: 2}", func(w *world) {
			w.Provisioned = []*catalog.Pool{{Config: w.Config.Pool("p"), Err: errors.New("base cannot be copied")}}
		}), "error p", "base cannot be copied"},
	})
}

func TestMultiZoneGroup(t *testing.T) {
	spread := func(w *world) { w.gpu.Zones = append(w.gpu.Zones, fit.Zone{Name: "us-east-1b"}) }
	waitIn := func(zone string) func(*world) {
		return func(w *world) { spread(w); w.mount(w.route(w.addPod("ml", nil, oneGPU)), zone) }
	}
	runScenarios(t, "multi-zone-group", []scenario{
		{"one zone each", func(*world) {}, "", ""},
		{"no volume relies on it", spread, "info gpu-a", "AZRebalance is active"},
		{"self-managed", func(w *world) { spread(w); w.gpu.Nodegroup = nil }, "info gpu-a", "suspend-processes"},
		{"it runs a pod with a volume", func(w *world) {
			spread(w)
			w.mount(w.addPod("ml", w.join(w.gpu, oneGPU), oneGPU), "us-east-1a")
		}, "warning gpu-a", "ml/pod-2"},
		{"a pod waits for its second zone", waitIn("us-east-1b"), "error gpu-a", "keeps ml/pod-2 waiting"},
		{"a pod waits for its first zone", waitIn("us-east-1a"), "info gpu-a", ""},
		{"a pod waits for another zone", waitIn("us-east-1c"), "info gpu-a", ""},
	})
}

func TestMixedInstanceTypes(t *testing.T) {
	also := func(name string) func(*world) {
		return func(w *world) { w.system.Types = append(w.system.Types, instanceType(name)) }
	}
	runScenarios(t, "mixed-instance-types", []scenario{
		{"one type", func(*world) {}, "", ""},
		{"types of nearly one size", also("m5a.large"), "", ""},
		{"more cores", also("m5.xlarge"), "warning system-a", "m5.xlarge (4 vCPUs, 16 GiB)"},
		{"more memory", also("r5.large"), "warning system-a", "r5.large"},
		{"other devices", func(w *world) { w.gpu.Types = append(w.gpu.Types, instanceType("g4ad.xlarge")) }, "warning gpu-a", "1 amd.com/gpu"},
		{"types by attribute", func(w *world) { w.gpu.Types = nil }, "info gpu-a", "attributes"},
	})
}

func TestLeftOut(t *testing.T) {
	selfManaged := func(w *world) {
		w.SkippedGroups.Value = []*cloud.Group{{Name: "workers", ASG: &asgtypes.AutoScalingGroup{}}}
	}
	runScenarios(t, "left-out", []scenario{
		{"nothing", func(*world) {}, "", ""},
		{"a self-managed group", selfManaged, "info prod", "sync.selfManaged: true"},
		{"only self-managed groups", func(w *world) { selfManaged(w); w.NodeGroups.Value = nil }, "warning prod", "no group was checked"},
		{"an excluded group", func(w *world) { w.configure("sync: {exclude: [gpu-*]}") }, "info prod", "get no tags: gpu-a"},
		{"Karpenter with no node yet", (*world).runKarpenter, "info prod", "Karpenter's nodes are left out."},
	})
}
