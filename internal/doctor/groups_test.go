package doctor

import (
	"errors"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/test/rig"
)

func TestNotDiscoverable(t *testing.T) {
	untag := func(w *world) { delete(w.gpu.Tags, "k8s.io/cluster-autoscaler/enabled") }
	launches := func(age time.Duration, statuses ...asgtypes.ScalingActivityStatusCode) func(*world) {
		return func(w *world) {
			activities := []asgtypes.Activity{{Description: new("Terminating EC2 instance"), StatusCode: "Successful"}}
			for _, status := range statuses {
				activities = append(activities, asgtypes.Activity{
					Description: new("Launching a new EC2 instance"), StatusCode: status, StatusMessage: new("vCPU limit of 0."), StartTime: new(now.Add(-age)),
				})
			}
			w.Activities["gpu-a"] = cluster.ReadOf(activities, nil)
		}
	}
	runScenarios(t, "not-discoverable", []scenario{
		{"tagged and healthy", func(*world) {}, "", ""},
		{"a missing tag", untag, "error gpu-a", "Key=k8s.io/cluster-autoscaler/enabled,Value=true,PropagateAtLaunch=false"},
		{"a group of fixed size", func(w *world) { untag(w); w.gpu.ASG.MinSize = w.gpu.ASG.MaxSize }, "info gpu-a", ""},
		{"only Karpenter runs", func(w *world) { untag(w); w.Deployments.Value = nil; w.runKarpenter() }, "info gpu-a", ""},
		{"the autoscaler names the group", func(w *world) { untag(w); w.flag("--nodes=0:5:eks-gpu-a") }, "", ""},
		{"the autoscaler names only others", func(w *world) { w.container().Args = []string{"--nodes=2:5:eks-system-a"} }, "error gpu-a", "--nodes"},
		{"the autoscaler wants a tag of its own", func(w *world) {
			w.flag("--node-group-auto-discovery=asg:tag=team=a")
			w.system.Tags["team"] = "a"
		}, "error gpu-a", "Key=team,Value=a"},
		{"degraded", func(w *world) {
			w.gpu.Nodegroup.Status = ekstypes.NodegroupStatusDegraded
			w.gpu.Nodegroup.Health = &ekstypes.NodegroupHealth{Issues: []ekstypes.Issue{{Code: "Ec2SubnetNotFound", Message: new("No subnet.")}}}
		}, "error gpu-a", "DEGRADED; Ec2SubnetNotFound: No subnet."},
		{"its ASG has gone", func(w *world) { w.gpu.ASG, w.gpu.Err = nil, errors.New("its ASG does not exist") }, "error gpu-a", "does not exist"},
		{"being created", func(w *world) { w.gpu.ASG, w.gpu.Nodegroup.Status = nil, ekstypes.NodegroupStatusCreating }, "", ""},
		{"being deleted", func(w *world) { untag(w); w.gpu.Nodegroup.Status = ekstypes.NodegroupStatusDeleting }, "", ""},
		{"launches are suspended", func(w *world) {
			w.gpu.ASG.SuspendedProcesses = []asgtypes.SuspendedProcess{{ProcessName: new("Launch")}}
		}, "error gpu-a", "resume-processes"},
		{"a launch has just failed", launches(time.Minute, "InProgress", "Failed", "Successful"), "error gpu-a", "vCPU limit of 0."},
		{"one failed this morning", launches(5*time.Hour, "Failed"), "warning gpu-a", "5h ago"},
		{"one failed last week", launches(7*day, "Failed"), "info gpu-a", ""},
		{"a later one worked", launches(time.Minute, "Successful", "Failed"), "", ""},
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
		{"groups without the device", pool(`nodeSelector: {usage: system}, tolerations: [{operator: Exists}], match: [{resources: ["nvidia.com/*"]}]`),
			"warning p", "offers a resource"},
		{"only a preference", pool(lost + ", placement: preferred"), "warning p", ""},
		{"a built-in pool", func(w *world) { w.Config = config.Default() }, "info gpu", "built-in"},
		{"nodes outside any group", pool(lost, func(w *world) { w.addNode(rig.Node{Labels: map[string]string{"usage": "batch"}}) }), "", ""},
		{"Karpenter may make some", pool(lost, (*world).runKarpenter), "info p", "Karpenter"},
		{"nodes are unknown", pool(lost, func(w *world) { w.Nodes = cluster.Read[[]*corev1.Node]{Err: kube.ErrNoCluster} }), "warning p, warning prod", "may serve it"},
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
		{"it runs a pod with a volume", func(w *world) { spread(w); w.mount(w.addPod("ml", w.join(w.gpu, oneGPU), oneGPU), "us-east-1a") }, "warning gpu-a", "ml/pod-2"},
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
