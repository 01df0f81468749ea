package status

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/test/rig"
)

var (
	now = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

	oneGPU, fourGPUs = rig.Resources{accelerator.NvidiaGPU: "1"}, rig.Resources{accelerator.NvidiaGPU: "4"}
)

// world is a cluster with a running autoscaler, a GPU pool and no group.
type world struct {
	cluster.Facts
	Input

	autoscaler *appsv1.Deployment
}

func newWorld(t testing.TB) *world {
	cfg, err := config.Parse([]byte(`pools: [{name: gpu, match: [{resources: ["nvidia.com/*"]}], nodeSelector: {usage: gpu}}]`))
	require.NoError(t, err)
	w := &world{autoscaler: &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler"}}}
	w.autoscaler.Spec.Template.Spec.Containers = []corev1.Container{{
		Image: "registry.k8s.io/autoscaling/cluster-autoscaler:v1.35.2",
		Args:  []string{"--node-group-auto-discovery=asg:tag=" + strings.Join(autoscaler.DiscoveryTags("prod"), ",")},
	}}
	plugin := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "nvidia-device-plugin"}}
	plugin.Spec.Template.Spec.Containers = []corev1.Container{{Image: "nvcr.io/nvidia/k8s-device-plugin"}}
	w.Request, w.Now, w.Cluster = cluster.Request{Config: cfg, Parts: parts | cluster.Activities}, now, "prod"
	w.Activities = map[string]cluster.Read[[]asgtypes.Activity]{}
	w.Deployments.Value, w.DaemonSets.Value = []*appsv1.Deployment{w.autoscaler}, []*appsv1.DaemonSet{plugin}
	w.Nodes.Value, w.Budgets.Value = []*corev1.Node{}, []*policyv1.PodDisruptionBudget{}
	return w
}

func (w *world) report() *Report {
	w.Snapshot = cluster.New(w.Facts)
	return Build(w.Input)
}

// addGroup adds an empty group of the GPU pool, whose nodes have four GPUs.
func (w *world) addGroup(name string) *cloud.Group {
	g := &cloud.Group{
		Name: name, Cluster: "prod", Region: "us-east-1", Zones: []fit.Zone{{Name: "us-east-1a"}},
		Types: []*cloud.InstanceType{{
			Name: "g5.12xlarge", Architecture: "amd64", VCPUs: 48, MemoryMiB: 196608, WholeGPUs: 4, Interfaces: 15, AddressesPerInterface: 50,
			Accelerators: map[corev1.ResourceName]int64{accelerator.NvidiaGPU: 4},
		}},
		Nodegroup: &ekstypes.Nodegroup{
			AmiType: ekstypes.AMITypesAl2023X8664Nvidia, Status: ekstypes.NodegroupStatusActive, Labels: map[string]string{"usage": "gpu"},
		},
		ASG: asgWith(hoursAgo(2000)),
		Tags: map[string]string{
			"eks:cluster-name": "prod", "eks:nodegroup-name": name,
			"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/prod": "owned",
		},
	}
	g.ASG.AutoScalingGroupName, g.ASG.MaxSize = new("eks-"+name), new(int32(20))
	w.NodeGroups.Value = append(w.NodeGroups.Value, g)
	w.record(g)
	return g
}

func (w *world) record(g *cloud.Group, activities ...asgtypes.Activity) {
	w.Activities[g.Name] = cluster.ReadOf(activities, nil)
}

// join adds an hour-old node that offers these devices.
func (w *world) join(g *cloud.Group, devices rig.Resources) *corev1.Node {
	id := fmt.Sprintf("i-%017x", len(w.Nodes.Value))
	node := rig.Node{
		Name: fmt.Sprint("node-", len(w.Nodes.Value)), Capacity: devices, ProviderID: "aws:///us-east-1a/" + id, ReadySince: hoursAgo(1),
		Labels: map[string]string{
			"usage": "gpu", autoscaler.LabelNodegroup: g.Name,
			corev1.LabelInstanceTypeStable: g.Type().Name, corev1.LabelTopologyZone: g.Zones[0].Name,
		},
	}.Object()
	node.CreationTimestamp = metav1.NewTime(hoursAgo(1))
	g.ASG.Instances = append(g.ASG.Instances, asgtypes.Instance{InstanceId: &id})
	g.ASG.DesiredCapacity, w.Nodes.Value = new(int32(len(g.ASG.Instances))), append(w.Nodes.Value, node)
	return node
}

// addPod adds a pod of a Job. With no node, the scheduler has found it unschedulable.
func (w *world) addPod(job string, node *corev1.Node, resources rig.Resources) *corev1.Pod {
	pod := rig.Pod("ml", fmt.Sprint(job, "-", len(w.Pods.Value)), resources)
	pod.CreationTimestamp = metav1.NewTime(now.Add(-5 * time.Minute))
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: job, Controller: new(true)}}
	if node != nil {
		pod.Spec.NodeName = node.Name
	} else {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		}}
	}
	w.Pods.Value = append(w.Pods.Value, pod)
	return pod
}

func (w *world) flag(flag string) {
	container := &w.autoscaler.Spec.Template.Spec.Containers[0]
	container.Args = append(container.Args, flag)
}

func mark(node *corev1.Node, taint string, ago time.Duration) {
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint, Value: strconv.FormatInt(now.Add(-ago).Unix(), 10)})
}

// prose checks the text's width, and returns it on one line.
func prose(t *testing.T, r *Report) string {
	t.Helper()
	for line := range strings.SplitSeq(r.Text(), "\n") {
		assert.LessOrEqual(t, len(line), text.Width, line)
	}
	return text.Clause(r.Text())
}
