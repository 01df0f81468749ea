package status

import (
	"slices"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/inventory"
)

// HealthState says whether a group could deliver another node.
type HealthState string

// The states.
const (
	Healthy HealthState = "Healthy"
	// Full is a group whose only problem is that it is at its maximum.
	Full      HealthState = "Full"
	Unhealthy HealthState = "Unhealthy"
	// Closed is a group that is being created or deleted, or that has a maximum of 0.
	Closed HealthState = "Closed"
	// HealthUnknown means that no problem was found, but not all the evidence could be read.
	HealthUnknown HealthState = "Unknown"
)

// Health is a group's state, with its causes.
type Health struct {
	State HealthState `json:"state"`
	// Message says why the group is Closed.
	Message string `json:"message,omitempty"`
	// Problems rule the group out now. The most telling is first.
	Problems []health.Problem `json:"problems,omitempty"`
	// LastFailure is the group's last failed launch, however old, unless a later one succeeded.
	LastFailure *health.Problem `json:"lastFailure,omitempty"`
	// Issues are what EKS finds wrong with the group.
	Issues []string `json:"issues,omitempty"`
}

func (b *builder) healthOf(g *cluster.Group) Health {
	h := Health{State: Healthy, Problems: g.Health.Problems, LastFailure: g.Health.LastFailure, Issues: g.HealthIssues()}
	switch {
	case g.Err != nil:
		h.State = HealthUnknown
	case !g.IsOpen():
		h.State, h.Message, h.Problems = Closed, g.Closed(), nil
	case slices.ContainsFunc(h.Problems, isFault):
		h.State = Unhealthy
	case len(h.Problems) > 0:
		h.State = Full
	// Only its node shows whether an instance has started well.
	case b.Snapshot.Activities[g.Name].Err != nil, b.Snapshot.Instances == nil && len(g.ASG.Instances) > 0:
		h.State = HealthUnknown
	}
	return h
}

func isFault(p health.Problem) bool { return p.Reason != health.AtMaximum }

// publishedHealth goes by the syncer's inventory. The syncer follows only some groups' launches, so no problem does not mean healthy.
func (b *builder) publishedHealth(entry *inventory.Entry) Health {
	h := Health{State: HealthUnknown, Problems: slices.Clone(entry.Health.Problems), LastFailure: entry.Health.LastFailure}
	for i, problem := range h.Problems {
		if problem.Message == "" && entry.Health.Newest != nil {
			h.Problems[i] = entry.Health.Newest.Problem(b.Snapshot.Now)
		}
	}
	switch entry.Stuck {
	case inventory.NotDiscovered:
		h.Problems = append(h.Problems, health.Problem{Reason: health.NotDiscovered, Message: entry.StuckMessage})
	case inventory.AtMaximum:
		h.State, h.Problems = Full, append(h.Problems, health.Problem{Reason: health.AtMaximum, Message: entry.StuckMessage})
	}
	if slices.ContainsFunc(h.Problems, isFault) {
		h.State = Unhealthy
	}
	return h
}
