package status

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/verdict"
)

// Waiting is the pods of one workload that have no node, and the same kind of verdict.
type Waiting struct {
	Workload

	Pool string `json:"pool,omitempty"`
	// Pods has the oldest first. Since and Verdict are that pod's.
	Pods    []string        `json:"pods"`
	Since   time.Time       `json:"since"`
	Verdict verdict.Verdict `json:"verdict"`
}

// waiting also counts, for each group, the pods that fit it. Blocked pods come first, then Unknown ones, then the oldest.
func (b *builder) waiting(groups []*Group) []Waiting {
	s, all := b.Snapshot, []Waiting{}
	if len(s.Waiting) == 0 {
		return all
	}
	byName := map[string]*Group{}
	for _, g := range groups {
		byName[g.Name] = g
	}
	type entryKey struct {
		workload Workload
		pool     string
		state    verdict.State
		reason   verdict.Reason
	}
	judge, index := verdict.New(s), map[entryKey]int{}
	judge.OnlyFitting = true
	if b.Published != nil {
		judge.Inventory = b.Published
	}
	for _, waiting := range s.Waiting {
		pod := waiting.Object
		pool := b.poolOf(pod)
		if !b.includes(pool) {
			continue
		}
		result := judge.Pod(pod)
		for _, candidate := range result.Groups {
			if g := byName[candidate.Name]; g != nil && candidate.Fits {
				g.WaitingPods++
			}
		}
		key := entryKey{workloadOf(pod), pool, result.State, result.Reason}
		if _, seen := index[key]; !seen {
			index[key] = len(all)
			all = append(all, Waiting{Workload: key.workload, Pool: pool, Since: pod.CreationTimestamp.UTC(), Verdict: result.Verdict})
		}
		all[index[key]].Pods = append(all[index[key]].Pods, pod.Name)
	}
	urgency := map[verdict.State]int{verdict.Blocked: 2, verdict.Unknown: 1}
	slices.SortStableFunc(all, func(x, y Waiting) int { return cmp.Compare(urgency[y.Verdict.State], urgency[x.Verdict.State]) })
	return all
}

// poolOf names the pool that the pod was routed to or, if it was not routed, the one that matches it now.
func (b *builder) poolOf(pod *corev1.Pod) string {
	if name := pod.Annotations[routing.RoutedAnnotation]; name != "" {
		return name
	}
	s := b.Snapshot
	if pool := routing.Route(s.Config, pod, &s.Routing, s.Now).Pool; pool != nil {
		return pool.Name
	}
	return ""
}
