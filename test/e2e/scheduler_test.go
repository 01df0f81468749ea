package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodewake/nodewake/internal/explain"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

func sampleGroup(s sample.Source, name string) rig.NodeGroup {
	group := rig.NodeGroup{
		Name: name, Labels: map[string]string{}, DiskGiB: sample.Pick[int32](s, 20, 100),
		InstanceTypes: []string{sample.Pick(s, "m5.large", "m5.xlarge", "r5.4xlarge", "g5.xlarge", "g5.12xlarge", "p4d.24xlarge")},
		AMIType:       sample.Pick(s, ekstypes.AMITypesAl2023X8664Nvidia, ekstypes.AMITypesBottlerocketX8664Nvidia),
		Zones:         sample.Pick(s, []string{"us-east-1a"}, []string{"us-east-1b"}, []string{"us-east-1a", "us-east-1b"}),
	}
	for _, label := range sample.Labels {
		if !s.OneIn(6) {
			group.Labels[label.Key] = sample.Pick(s, label.Values...)
		}
	}
	if s.OneIn(2) {
		group.Taints = []corev1.Taint{s.Taint()}
	}
	return group
}

// The webhook routes each pod by the inventory, explain says which groups fit it, and then the real
// scheduler judges a copy of the pod against nodes of each group that nothing else runs on.
func TestFitsAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	const rounds, groupsPerRound, podsPerRound = 25, 4, 12
	source, cluster := sample.New(3), rig.NewCluster(t, rig.ClusterOptions{Scheduler: true})
	var fits, misfits, pinned, withheld int

	for round := range rounds {
		s := site{aws: newAWS(t), cluster: cluster, config: sample.Pools}
		for i := range groupsPerRound {
			require.NoError(t, s.aws.CreateNodeGroup(t.Context(), sampleGroup(source, fmt.Sprint("group-", i))))
		}
		trial := &trial{site: s, own: cluster.Namespace(t, nil), trials: cluster.Namespace(t, nil)}
		routed := trial.route(t, source, podsPerRound)
		placed := trial.schedule(t, routed)

		for i, explained := range trial.explain(t, routed) {
			pod, anywhere := routed[i], false
			for _, group := range explained.Groups {
				if group.Fits {
					fits, anywhere = fits+1, true
				} else {
					misfits++
				}
				assert.Equal(t, placed[pod.Name+"."+group.Name], group.Fits, "round %d, %s: %s\n%s", round, group.Name, group.Reason, pod)
			}
			if _, ok := pod.Annotations[routing.NotPinnedAnnotation]; ok {
				withheld++
			} else if trial.pinnedByUs[pod.Name] {
				pinned++
				assert.True(t, anywhere, "round %d: pinned and stranded: %s", round, pod)
			}
		}
	}
	t.Logf("%d fits and %d misfits; %d pods pinned and %d not", fits, misfits, pinned, withheld)
	assert.Greater(t, min(fits, misfits), 100)
	assert.Greater(t, min(pinned, withheld), 15)
}

type trial struct {
	site

	// own is nodewake's namespace, and trials that of the pods that the scheduler judges.
	own, trials string
	pinnedByUs  map[string]bool
}

// route returns sample pods as the API server would store them.
func (tr *trial) route(t *testing.T, source sample.Source, count int) []*corev1.Pod {
	tr.sync(t, "--namespace", tr.own)
	namespace := tr.cluster.Namespace(t, nil)
	defer tr.serve(t, namespace, "--namespace", tr.own).Kill()
	var routed []*corev1.Pod
	tr.pinnedByUs = map[string]bool{}
	for i := range count {
		pod := source.Pod(namespace, fmt.Sprint("pod-", i))
		stored := tr.preview(t, pod)
		tr.pinnedByUs[pod.Name] = !maps.Equal(pod.Spec.NodeSelector, stored.Spec.NodeSelector)
		routed = append(routed, stored)
	}
	return routed
}

func (tr *trial) explain(t *testing.T, pods []*corev1.Pod) explain.Report {
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	for _, pod := range pods {
		list.Items = append(list.Items, runtime.RawExtension{Object: pod})
	}
	input, err := json.Marshal(list)
	require.NoError(t, err)
	report, _ := site{aws: tr.aws, config: "pools: []"}.explain(t, string(input))
	require.Len(t, report, len(pods))
	return report
}

// schedule tries each pod on each group, and reports by "pod.group" whether it was placed.
func (tr *trial) schedule(t *testing.T, pods []*corev1.Pod) map[string]bool {
	core := tr.cluster.Client.CoreV1()
	cm, err := core.ConfigMaps(tr.own).Get(t.Context(), inventory.Name, metav1.GetOptions{})
	require.NoError(t, err)
	inv, err := inventory.Decode(cm)
	require.NoError(t, err)
	var copies []*corev1.Pod
	for _, entry := range inv.Entries {
		for _, pod := range pods {
			name := pod.Name + "." + entry.Name
			tr.addNodes(t, entry.Node, name)
			spec := pod.Spec.DeepCopy()
			spec.NodeSelector = map[string]string{"trial": name}
			maps.Copy(spec.NodeSelector, pod.Spec.NodeSelector)
			copies = append(copies, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: tr.trials, Name: name}, Spec: *spec})
		}
	}
	tr.awaitNodesSeen(t)
	for _, pod := range copies {
		tr.create(t, pod)
	}

	placed := map[string]bool{}
	rig.Eventually(t, func(t *assert.CollectT) {
		judged, err := core.Pods(tr.trials).List(context.Background(), metav1.ListOptions{LabelSelector: "!sentinel"})
		require.NoError(t, err)
		for _, pod := range judged.Items {
			require.True(t, slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }))
			placed[pod.Name] = pod.Spec.NodeName != ""
		}
	})
	require.NoError(t, core.Pods(tr.trials).DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	require.NoError(t, core.Nodes().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	return placed
}

// addNodes registers the model as a node in each of its zones.
func (tr *trial) addNodes(t *testing.T, model fit.Node, trial string) {
	zoned := []fit.Node{model}
	if len(model.Zones) > 0 {
		zoned = nil
		for _, zone := range model.Zones {
			zoned = append(zoned, model.InZone(zone))
		}
	}
	for _, n := range zoned {
		node := rig.Node{Labels: maps.Clone(n.Labels), Taints: n.Taints, Capacity: rig.Resources{}}
		node.Labels["trial"] = trial
		for name, quantity := range n.Allocatable {
			node.Capacity[name] = quantity.String()
		}
		_, err := tr.cluster.AddNode(t.Context(), node)
		require.NoError(t, err)
	}
}

// awaitNodesSeen relies on the scheduler seeing nodes in order: once it has used a last one, it knows them all.
func (tr *trial) awaitNodesSeen(t *testing.T) {
	last := map[string]string{"sentinel": tr.trials}
	_, err := tr.cluster.AddNode(t.Context(), rig.Node{Labels: last})
	require.NoError(t, err)
	pod := rig.Pod(tr.trials, "sentinel", nil)
	pod.Labels, pod.Spec.NodeSelector = last, last
	_, err = tr.cluster.AwaitScheduled(t.Context(), tr.create(t, pod))
	require.NoError(t, err)
}
