// Package explain says which pool a pod gets, which groups could run it, and which would wake for it.
package explain

import (
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
)

// Explanation is the answer for one pod.
type Explanation struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	// Pool is the pool that matched, pinned or not.
	Pool    string          `json:"pool"`
	Rule    string          `json:"rule,omitempty"`
	Outcome routing.Outcome `json:"outcome"`
	// Reason says why the pod is untouched or not pinned.
	Reason string            `json:"reason,omitempty"`
	Adds   routing.Additions `json:"adds,omitzero"`
	Groups []Verdict         `json:"groups"`
	// OtherNodes names live nodes outside any group that could run the pod.
	OtherNodes []string `json:"otherNodes,omitempty"`
	// Node is where the pod runs, or has been told to.
	Node string `json:"node,omitempty"`
	// Stranded is set if the pod has nowhere to go.
	Stranded bool `json:"stranded"`

	live bool
}

// Explainer holds the facts that all pods are explained by.
type Explainer struct {
	Config  *config.Config
	Cluster routing.Cluster
	// Inventory is nil if nothing is known of the nodes. Only routing is then explained.
	Inventory *inventory.Inventory
	Now       time.Time
}

// Explain explains each pod.
func (e Explainer) Explain(subjects []Subject) Report {
	if e.Inventory != nil {
		e.Cluster.Inventory = func() *inventory.Inventory { return e.Inventory }
	}
	report := make(Report, len(subjects))
	for i, subject := range subjects {
		report[i] = e.explain(subject)
	}
	return report
}

func (e Explainer) explain(subject Subject) Explanation {
	pod := *subject.Pod
	x := Explanation{Name: pod.Name, Namespace: pod.Namespace, Kind: subject.Kind, Node: pod.Spec.NodeName, Groups: []Verdict{}, live: subject.Live}
	if subject.Live {
		// The scheduler set that, after routing.
		pod.Spec.NodeName = ""
	}
	decision := routing.Route(e.Config, &pod, &e.Cluster, e.Now)
	x.Rule, x.Outcome, x.Reason, x.Adds = decision.Rule.String(), decision.Outcome, decision.Reason, decision.Additions
	if decision.Pool != nil {
		x.Pool = decision.Pool.Name
	}
	if e.Inventory == nil || routing.OnFargate(&pod) {
		return x
	}
	if subject.Live {
		// All that can still be added to a pod, as the webhook does for one that it missed.
		decision.Additions = routing.Additions{Tolerations: decision.Tolerations}
	}
	x.place(e.Cluster.Prepare(decision.Applied(&pod)), e.Inventory.Entries)
	return x
}

func (x *Explanation) place(pod *fit.Pod, entries []inventory.Entry) {
	placed := x.Node != ""
	var planned *inventory.Entry
	for i := range entries {
		switch entry := &entries[i]; {
		case entry.Kind == inventory.Group:
			verdict := judge(pod, entry)
			x.Groups = append(x.Groups, verdict)
			placed = placed || verdict.Fits && (verdict.Wakes || entry.Ready)
		case !pod.Fits(&entry.Node):
		case entry.Kind == inventory.Planned && planned == nil:
			planned = entry
		case entry.Kind == inventory.Ungrouped && !slices.Contains(x.OtherNodes, entry.Name):
			x.OtherNodes, placed = append(x.OtherNodes, entry.Name), true
		}
	}
	if planned != nil && !slices.ContainsFunc(x.Groups, func(v Verdict) bool { return v.Fits }) {
		x.Groups, placed = append(x.Groups, plannedVerdict(planned)), placed || planned.Closed == ""
	}
	x.Stranded = !placed
}
