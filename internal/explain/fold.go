package explain

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"sort"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/routing"
)

// likeSets sorts the subjects into sets of like pods, each from its oldest pod. A subject that cannot be folded is a set of one.
// selected holds the label keys that a verdict can depend on.
func likeSets(subjects []Subject, selected sets.Set[string]) [][]Subject {
	var all [][]Subject
	byKey := map[string]int{}
	for _, subject := range subjects {
		if !subject.foldable {
			all = append(all, []Subject{subject})
			continue
		}
		key := foldKey(subject, selected)
		if _, known := byKey[key]; !known {
			byKey[key], all = len(all), append(all, nil)
		}
		all[byKey[key]] = append(all[byKey[key]], subject)
	}
	for _, set := range all {
		slices.SortStableFunc(set, func(a, b Subject) int { return a.Pod.CreationTimestamp.Compare(b.Pod.CreationTimestamp.Time) })
	}
	return all
}

// foldKey is the same for pods that have the same needs and are in the same state.
func foldKey(subject Subject, selected sets.Set[string]) string {
	pod := subject.Pod
	key := struct {
		Namespace, Workload, Role, OwnerKind, OwnClaims string
		Labels                                          map[string]string
		Annotations, Waiting, Conditions                []string
		Spec                                            corev1.PodSpec
		Phase                                           corev1.PodPhase
		Terminating, Nominated                          bool
	}{
		Namespace: pod.Namespace, Workload: subject.Workload, Role: subject.Role, Spec: pod.Spec, Phase: pod.Status.Phase,
		Labels: maps.Clone(pod.Labels), Annotations: slices.Sorted(maps.Keys(pod.Annotations)),
		Terminating: pod.DeletionTimestamp != nil, Nominated: pod.Status.NominatedNodeName != "",
	}
	maps.DeleteFunc(key.Labels, func(name, _ string) bool { return !selected.Has(name) && !strings.HasPrefix(name, "nodewake.io/") })
	if len(key.Labels) == 0 {
		key.Labels = nil
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		key.OwnerKind = owner.Kind
	}
	if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil }) {
		key.OwnClaims = pod.Name
	}
	for _, condition := range pod.Status.Conditions {
		key.Conditions = append(key.Conditions, string(condition.Type)+string(condition.Status)+condition.Reason)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			key.Waiting = append(key.Waiting, waiting.Reason)
		}
	}
	// Pods that run are alike on any node.
	if pod.Status.Phase == corev1.PodRunning {
		key.Spec.NodeName = ""
	}
	// Some controllers name each container after its pod.
	key.Spec.Containers = slices.Clone(pod.Spec.Containers)
	for i := range key.Spec.Containers {
		key.Spec.Containers[i].Name = ""
	}
	// A pod always encodes.
	encoded, _ := json.Marshal(key)
	return string(encoded)
}

// selectedLabels returns the keys of the labels by which a pool or a pod chooses pods. Others, such as a pod's index, do not matter.
func selectedLabels(cfg *config.Config, pods []*corev1.Pod, terms []fit.Term) sets.Set[string] {
	keys := sets.New(routing.AppLabel, routing.FargateLabel)
	add := func(selector *metav1.LabelSelector, more ...string) {
		selector = cmp.Or(selector, &metav1.LabelSelector{})
		keys.Insert(more...).Insert(slices.Collect(maps.Keys(selector.MatchLabels))...)
		for _, expression := range selector.MatchExpressions {
			keys.Insert(expression.Key)
		}
	}
	for _, pool := range cfg.Pools {
		for _, match := range pool.Match {
			if match.PodSelector != nil {
				add(&match.PodSelector.LabelSelector)
			}
		}
	}
	for _, term := range terms {
		add(term.LabelSelector)
	}
	for _, pod := range pods {
		relations := fit.RelationsOf(&pod.Spec)
		for _, term := range slices.Concat(relations.Affinity, relations.AntiAffinity) {
			add(term.LabelSelector)
		}
		for _, spread := range relations.Spread {
			add(spread.LabelSelector, spread.MatchLabelKeys...)
		}
	}
	return keys
}

// explainLike explains a set of like pods once for each run of pods that get the same verdict.
// Verdicts differ by age: a node may be on its way for the oldest pods and not for the others. So a binary search finds each run.
func explainLike(set []Subject, explain func(Subject) Explanation) []Explanation {
	var runs []Explanation
	for len(set) > 0 {
		first := explain(set[0])
		differs := func(i int) bool {
			other := explain(set[i]).Verdict
			return other.State != first.Verdict.State || other.Reason != first.Verdict.Reason
		}
		length := len(set)
		if length > 1 && differs(length-1) {
			length = 1 + sort.Search(length-2, func(i int) bool { return differs(i + 1) })
		}
		for _, like := range set[1:length] {
			first.LikePods = append(first.LikePods, like.Pod.Name)
		}
		runs, set = append(runs, first), set[length:]
	}
	return runs
}

// fold sorts the subjects into sets of like pods.
func (e Explainer) fold(subjects []Subject) [][]Subject {
	pods := slices.Clone(e.Snapshot.Pods.Value)
	for _, subject := range subjects {
		pods = append(pods, subject.Pod)
	}
	var terms []fit.Term
	if e.Inventory != nil {
		terms = e.Inventory.AntiAffinities
	}
	return likeSets(subjects, selectedLabels(e.Config, pods, terms))
}
