package wake

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
)

const (
	tick      = 500 * time.Millisecond
	preferAB  = "prefer: [{groups: [a]}, {groups: [b]}]"
	ownSpace  = "nodewake"
	gpuDriver = "gpu.nvidia.com"
)

var oneGPU = rig.Resources{"cpu": "1", accelerator.NvidiaGPU: "1"}

// world is a cluster and an account in memory, with a clock of their own. Nothing acts in it but nodewake and the test.
type world struct {
	testing.TB
	cluster.Facts

	input      Input
	memory     Memory
	base       *cluster.Snapshot
	activities map[string][]asgtypes.Activity
	// unread keeps nodewake from getting news from AWS.
	unread bool
	serial int

	plan   Plan
	events []string
}

// newWorld has the pool gpu, with these further settings, and an empty group with one GPU a node for each name.
func newWorld(t testing.TB, settings string, groups ...string) *world {
	t.Helper()
	cfg, err := config.Parse(fmt.Appendf(nil, "pools: [{name: gpu, match: [{namespaces: [ml]}], nodeSelector: {usage: gpu}, %s}]", settings))
	require.NoError(t, err)
	w := &world{TB: t, input: Input{State: steering.State{Reason: steering.Steering}}, activities: map[string][]asgtypes.Activity{}}
	w.Config, w.OwnNamespace, w.Now = cfg, ownSpace, time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	w.Parts = cluster.AllGroups | cluster.Nodes | cluster.DaemonSets | cluster.Autoscaler | cluster.AllPods | cluster.PodReferences
	w.Nodes.Value = []*corev1.Node{}
	w.addDaemonSet("nvidia-device-plugin")
	for _, name := range groups {
		w.addGroup(name, 1)
	}
	return w
}

func (w *world) addDaemonSet(name string) *corev1.PodSpec {
	daemonSet := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
	daemonSet.Spec.Template.Spec.Containers = []corev1.Container{{Name: name}}
	w.DaemonSets.Value = append(w.DaemonSets.Value, daemonSet)
	return &daemonSet.Spec.Template.Spec
}

// addGroup gives each group a type of its own, so that one failure rules out no other group.
func (w *world) addGroup(name string, gpus int64) *cloud.Group {
	g := &cloud.Group{
		Name: name, Cluster: "prod", Region: "us-east-1", Zones: []fit.Zone{{Name: "us-east-1a"}},
		Types: []*cloud.InstanceType{{
			Name: "g5." + name, Architecture: "amd64", VCPUs: 8 * gpus, MemoryMiB: 32768 * gpus, Interfaces: 4, AddressesPerInterface: 15,
			WholeGPUs: gpus, Accelerators: map[corev1.ResourceName]int64{accelerator.NvidiaGPU: gpus},
		}},
		Nodegroup: &ekstypes.Nodegroup{AmiType: ekstypes.AMITypesAl2023X8664Nvidia, Labels: map[string]string{"usage": "gpu"}},
		ASG:       &asgtypes.AutoScalingGroup{AutoScalingGroupName: &name, DesiredCapacity: new(int32(0)), MaxSize: new(int32(100))},
		Tags: map[string]string{
			"eks:cluster-name": "prod", "eks:nodegroup-name": name,
			"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/prod": "owned",
		},
	}
	w.NodeGroups.Value = append(w.NodeGroups.Value, g)
	return g
}

func (w *world) group(name string) *cloud.Group {
	return w.NodeGroups.Value[slices.IndexFunc(w.NodeGroups.Value, func(g *cloud.Group) bool { return g.Name == name })]
}

// addPod adds an unschedulable pod of the pool, with the webhook's first hold.
func (w *world) addPod(name string, edits ...func(*corev1.Pod)) *corev1.Pod {
	pod := rig.Pod("ml", name, oneGPU)
	pod.UID, pod.CreationTimestamp = types.UID(name), metav1.NewTime(w.Now.Truncate(time.Second))
	pod.Spec.NodeSelector, pod.Annotations = map[string]string{"usage": "gpu"}, steering.WithFirstHold(nil)
	markUnschedulable(pod)
	for _, edit := range edits {
		edit(pod)
	}
	w.Pods.Value = append(w.Pods.Value, pod)
	return pod
}

func markUnschedulable(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
}

func (w *world) removePod(pod *corev1.Pod) {
	w.Pods.Value = slices.DeleteFunc(w.Pods.Value, func(p *corev1.Pod) bool { return p == pod })
}

// request raises a group's desired size, as the autoscaler does.
func (w *world) request(group string, nodes int32) { *w.group(group).ASG.DesiredCapacity += nodes }

func (w *world) fail(group string, failure rig.LaunchFailure) {
	w.addActivity(group, asgtypes.Activity{
		Description: new("Launching a new EC2 instance"), StatusCode: asgtypes.ScalingActivityStatusCodeFailed, StatusMessage: &failure.Text,
	})
}

func (w *world) launch(group string) (instance string) {
	instance = fmt.Sprintf("i-%08d", w.serial)
	asg := w.group(group).ASG
	asg.Instances = append(asg.Instances, asgtypes.Instance{InstanceId: &instance})
	w.addActivity(group, asgtypes.Activity{Description: new("Launching a new EC2 instance: " + instance)})
	return instance
}

func (w *world) addActivity(group string, activity asgtypes.Activity) {
	w.serial++
	activity.ActivityId, activity.StartTime = new(fmt.Sprint(w.serial)), new(w.Now)
	w.activities[group] = slices.Insert(w.activities[group], 0, activity)
}

// join makes an instance a Ready node with its GPUs.
func (w *world) join(group, instance string) *corev1.Node {
	gpus := w.group(group).Type().WholeGPUs
	node := rig.Node{
		Name: instance, ProviderID: "aws:///us-east-1a/" + instance, ReadySince: w.Now,
		Labels:   map[string]string{"usage": "gpu", "eks.amazonaws.com/nodegroup": group},
		Capacity: rig.Resources{"cpu": fmt.Sprint(8 * gpus), accelerator.NvidiaGPU: fmt.Sprint(gpus)},
	}.Object()
	node.CreationTimestamp = metav1.NewTime(w.Now)
	w.Nodes.Value = append(w.Nodes.Value, node)
	return node
}

// addNode is request, launch and join in one.
func (w *world) addNode(group string) *corev1.Node {
	w.request(group, 1)
	return w.join(group, w.launch(group))
}

func removeGPUs(node *corev1.Node) {
	delete(node.Status.Capacity, accelerator.NvidiaGPU)
	delete(node.Status.Allocatable, accelerator.NvidiaGPU)
}

func (w *world) snapshot() *cluster.Snapshot {
	if w.base == nil {
		w.base = cluster.New(w.Facts)
	}
	readings := map[string]cluster.Reading{}
	for _, g := range w.NodeGroups.Value {
		if !w.unread {
			readings[g.Name] = cluster.Reading{ASG: g.ASG, Activities: w.activities[g.Name], At: w.Now}
		}
	}
	return w.base.Refreshed(w.Facts, readings)
}

// run lets time pass, and applies a decision at each tick.
func (w *world) run(length time.Duration) {
	for end := w.Now.Add(length); w.Now.Before(end); w.Now = w.Now.Add(tick) {
		w.decide()
	}
}

func (w *world) decide() {
	w.input.Snapshot = w.snapshot()
	w.plan, w.memory = Decide(w.input, w.memory)
	for _, standIn := range w.plan.Withdraw {
		w.removePod(standIn)
	}
	for _, hold := range w.plan.Hold {
		w.patch(hold.Pod, steering.HoldPatch(hold.Pod, hold.Until))
	}
	for _, standIn := range w.plan.Send {
		pod, err := steering.NewStandIn(standIn.Needs, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: ownSpace}})
		require.NoError(w, err)
		pod.Name = pod.GenerateName + standIn.Suffix
		markUnschedulable(pod)
		pod.Status.Conditions[0].LastTransitionTime = metav1.NewTime(w.Now)
		w.Pods.Value = append(slices.DeleteFunc(w.Pods.Value, func(p *corev1.Pod) bool { return p.Name == pod.Name }), pod)
	}
	for _, pod := range w.plan.Release {
		w.patch(pod, steering.ReleasePatch(pod))
	}
	for _, event := range w.plan.Events {
		w.events = append(w.events, event.Pod.Name+" "+event.Reason+": "+event.Message)
	}
}

func (w *world) patch(pod *corev1.Pod, patch []byte) {
	var merge struct {
		Metadata struct{ Annotations map[string]*string }
	}
	require.NoError(w, json.Unmarshal(patch, &merge))
	for key, value := range merge.Metadata.Annotations {
		if delete(pod.Annotations, key); value != nil {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, *value)
		}
	}
}

// standIns returns the groups of each stand-in, by the name of its pod.
func (w *world) standIns() map[string][]string {
	found := map[string][]string{}
	for _, standIn := range w.StandIns() {
		name := string(steering.StandsFor(standIn))
		require.NotContains(w, found, name, "a pod has two stand-ins")
		found[name] = fit.RequiredAffinity(&standIn.Spec).NodeSelectorTerms[0].MatchExpressions[0].Values
	}
	return found
}

// held lists the waiting pods that have a hold.
func (w *world) held() []string {
	names := []string{}
	for _, pod := range w.Pods.Value {
		if pod.Spec.NodeName == "" && steering.HoldOf(pod).Active(w.Now) {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (w *world) stepOf(pod string) Step { return w.memory.pods[types.UID(pod)].step }

func shuffle[T any](random *rand.Rand, items []T) {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}
