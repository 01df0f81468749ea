package status

import (
	"cmp"
	"slices"
	"time"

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

// waiting also counts, for each group, the pods that fit it. Blocked pods come first, and then the oldest.
func (b *builder) waiting(groups []*Group) []Waiting {
	s, all := b.Snapshot, []Waiting{}
	if len(s.Waiting) == 0 {
		return all
	}
	byName := map[string]*Group{}
	for _, g := range groups {
		byName[g.Name] = g
	}
	type likeness struct {
		workload Workload
		pool     string
		state    verdict.State
		reason   verdict.Reason
	}
	judge, index := verdict.New(s), map[likeness]int{}
	if b.Published != nil {
		judge.Inventory = b.Published
	}
	for _, waiting := range s.Waiting {
		pod := waiting.Object
		pool := pod.Annotations[routing.RoutedAnnotation]
		if pool == "" {
			if chosen := routing.Route(s.Config, pod, &s.Routing, s.Now).Pool; chosen != nil {
				pool = chosen.Name
			}
		}
		if !b.includes(pool) {
			continue
		}
		result := judge.Pod(pod)
		for _, candidate := range result.Groups {
			if g := byName[candidate.Name]; g != nil && candidate.Fits {
				g.WaitingPods++
			}
		}
		key := likeness{workloadOf(pod), pool, result.State, result.Reason}
		if _, seen := index[key]; !seen {
			index[key] = len(all)
			all = append(all, Waiting{Workload: key.workload, Pool: pool, Since: pod.CreationTimestamp.UTC(), Verdict: result.Verdict})
		}
		all[index[key]].Pods = append(all[index[key]].Pods, pod.Name)
	}
	rank := func(w Waiting) int {
		return slices.Index([]verdict.State{verdict.Unknown, verdict.Blocked}, w.Verdict.State)
	}
	slices.SortStableFunc(all, func(x, y Waiting) int { return cmp.Compare(rank(y), rank(x)) })
	return all
}
