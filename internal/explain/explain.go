// Package explain says what will happen to a pod: its verdict, its pool, and which groups could run it and would wake for it.
package explain

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/verdict"
)

// Explanation is the answer for one pod.
type Explanation struct {
	Name      string          `json:"name"`
	Namespace string          `json:"namespace"`
	Kind      string          `json:"kind"`
	Verdict   verdict.Verdict `json:"verdict"`
	// Pool is the pool that matched, pinned or not.
	Pool    string          `json:"pool"`
	Rule    string          `json:"rule,omitempty"`
	Outcome routing.Outcome `json:"outcome"`
	// Reason says why the pod is untouched or not pinned.
	Reason string            `json:"reason,omitempty"`
	Adds   routing.Additions `json:"adds,omitzero"`
	Groups []verdict.Group   `json:"groups"`
	// OtherNodes names live nodes outside any group that could run the pod.
	OtherNodes []string `json:"otherNodes,omitempty"`
	// Node is where the pod runs, or has been told to.
	Node string `json:"node,omitempty"`
	// Stranded is set if the pod is blocked and has no node.
	Stranded bool `json:"stranded"`
	Details

	subject Subject
	// pod is routed, and prepared for checks against nodes.
	pod *fit.Pod
	// quoted names the groups whose reason the verdict gives.
	quoted []string
	// missing holds the parts of a snapshot that could change the verdict.
	missing cluster.Parts
}

// Explainer holds the facts that all pods are explained by.
type Explainer struct {
	Config  *config.Config
	Cluster routing.Cluster
	// Snapshot has what Kubernetes said. It is nil if there is no cluster to ask.
	Snapshot *cluster.Snapshot
	// Inventory is nil if nothing is known of the groups.
	Inventory *inventory.Inventory
	Now       time.Time

	// canReadMore ends a report at the first verdict that lacks a part, since all pods will be judged again with it.
	canReadMore bool
}

// Explain explains each role, and each set of like pods.
func (e Explainer) Explain(subjects []Subject) Report {
	if e.Inventory != nil {
		e.Cluster.Inventory = func() *inventory.Inventory { return e.Inventory }
	}
	if e.Snapshot == nil {
		e.Snapshot = cluster.New(cluster.Facts{Request: cluster.Request{Config: e.Config}, Now: e.Now})
	}
	judge := &verdict.Judge{Snapshot: e.Snapshot, Inventory: e.Inventory, Routing: e.Cluster}
	for _, subject := range subjects {
		if !subject.Live {
			judge.Peers = append(judge.Peers, fit.IdentityOf(subject.Pod))
		}
	}
	report := Report{}
	for _, set := range e.fold(subjects) {
		report = append(report, explainLike(set, func(subject Subject) Explanation { return e.explain(subject, judge) })...)
		if e.canReadMore && report[len(report)-1].missing != 0 {
			return report
		}
	}
	report.countNodes(e.Inventory)
	return report
}

func (e Explainer) explain(subject Subject, judge *verdict.Judge) Explanation {
	original := subject.Pod
	x := Explanation{
		Name: original.Name, Namespace: original.Namespace, Kind: subject.Kind, Node: original.Spec.NodeName,
		Details: subject.Details, subject: subject,
	}
	if subject.unread != "" {
		x.Outcome, x.Groups = routing.Untouched, []verdict.Group{}
		x.Verdict = verdict.Verdict{
			State: verdict.Unknown, Reason: verdict.NotChecked, Message: "It could not be judged: " + subject.unread + ".",
			Fix: "Add what is missing to the input, or run nodewake explain once the pod exists.",
		}
		return x
	}
	routed := e.route(&x)
	var result verdict.Result
	switch {
	case !subject.Live:
		result = judge.Template(routed)
	case len(routed.Spec.Tolerations) > len(original.Spec.Tolerations):
		result = judge.MissedPod(original, routed)
	default:
		result = judge.Pod(original)
	}
	x.Verdict, x.Groups, x.OtherNodes = result.Verdict, result.Groups, result.OtherNodes
	x.Stranded = result.State == verdict.Blocked && x.Node == ""
	x.pod, x.quoted, x.missing = e.Cluster.Prepare(routed), result.Quoted, result.Missing
	return x
}

// route fills in the pod's pool, and returns the pod with what the webhook would add.
func (e Explainer) route(x *Explanation) *corev1.Pod {
	pod := *x.subject.Pod
	if x.subject.Live {
		// The scheduler set this after the pod was routed.
		pod.Spec.NodeName = ""
	}
	decision := routing.Route(e.Config, &pod, &e.Cluster, e.Now)
	x.Rule, x.Outcome, x.Reason, x.Adds = decision.Rule.String(), decision.Outcome, decision.Reason, decision.Additions
	if decision.Pool != nil {
		x.Pool = decision.Pool.Name
	}
	if x.subject.Live {
		// Only tolerations can be added to a pod that exists. The webhook does that for a pod that it missed.
		decision.Additions = routing.Additions{Tolerations: decision.Tolerations}
	}
	return decision.Applied(x.subject.Pod)
}
