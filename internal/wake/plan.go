// Package wake decides when to hold a waiting pod and when to send a stand-in for it, and does so.
//
// Decide is a pure function of a snapshot and of what the last decision remembered. It works in five stages:
// it sorts the waiting pods (pod.go), joins those that compete for the same groups into cohorts (cohort.go),
// gives each pod the room that exists or is coming (room.go), picks a step for each pod (step.go),
// and then steers each cohort as a whole or not at all (steer.go). Loop applies the plan that results.
package wake

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/steering"
)

// MaxPods is the most pods that are steered at one time. So it caps both the holds and the stand-ins.
const MaxPods = 300

// Input is all that a decision depends on, besides its Memory.
type Input struct {
	Snapshot *cluster.Snapshot
	// State says whether the decision may steer. If not, it only lets go and reports.
	State steering.State
	// Unholdable are the pods whose hold the API server has refused lately.
	Unholdable sets.Set[types.UID]
}

// Plan is what to do now. Withdraw must be applied first, and Hold before Send, so that the autoscaler never sees one need twice.
type Plan struct {
	// Withdraw lists the stand-ins to delete.
	Withdraw []*corev1.Pod
	Hold     []Hold
	Send     []StandIn
	// Release is oldest first.
	Release []*corev1.Pod
	Events  []Event

	// Follow lists the groups to poll.
	Follow []cluster.Interest
	// Again is the longest time until the next decision.
	Again time.Duration
	// Flooded is set while new pods come faster than they can be steered, so that the webhook should stop holding them.
	Flooded bool
	// Retag is set when a group's idleTimeout tag must go before the next regular pass.
	Retag bool

	Report Report
}

// Hold sets or renews a pod's hold.
type Hold struct {
	Pod   *corev1.Pod
	Until time.Time
}

// StandIn is a stand-in to create, unless it exists, and to mark unschedulable.
type StandIn struct {
	// Suffix ends its name. It follows from the pod and the groups, so that a repeated call creates no second stand-in.
	Suffix string
	steering.Needs
}

// Report is what a decision has to tell the log and the metrics.
type Report struct {
	// Changes lists the pods of pools whose step or groups have changed.
	Changes []Change
	// Launches and Placements hold how long a pod waited for an instance, and for a node.
	Launches, Placements []Wait
	Failures             []Failure
	// Held and HealthyGroups are by pool.
	Held, HealthyGroups map[string]int
	StandIns            int
}

// Change is a pod's new step.
type Change struct {
	Pod, Pool string
	Step      Step
	Groups    []string
	// Fallback is set if the groups are asked in place of one that is unhealthy.
	Fallback bool
	// Abandoned is set if nodewake gives up on a pod that it had been looking after.
	Abandoned bool
}

// Wait is the time since the creation of a pod of a pool.
type Wait struct {
	Pool string
	Time time.Duration
}

// Failure is a failed launch that no earlier decision has reported.
type Failure struct {
	Group   string
	Reason  health.Reason
	Message string
}

// decision is the working state of one call of Decide.
type decision struct {
	Input

	now    time.Time
	before Memory
	groups []*group
	pods   []*pod
	shapes map[string]*shape
	// standIns holds those that exist, by the UID of their pod.
	standIns map[types.UID][]*corev1.Pod
	// drivers holds, for each group that was asked about, the device plugins and DRA drivers that can run on it.
	drivers  map[*group]*nodemodel.Plugins
	verdicts verdicts
	plan     Plan
}

// Decide returns what to do now, and the memory for the next decision. It changes neither argument.
func Decide(in Input, before Memory) (Plan, Memory) {
	d := &decision{
		Input: in, now: in.Snapshot.Now, before: before, shapes: map[string]*shape{}, drivers: map[*group]*nodemodel.Plugins{},
		standIns: map[types.UID][]*corev1.Pod{},
	}
	for _, standIn := range in.Snapshot.StandIns() {
		uid := steering.StandsFor(standIn)
		d.standIns[uid] = append(d.standIns[uid], standIn)
	}
	d.readGroups()
	d.readPods()
	cohorts := d.formCohorts()
	d.findRoom(cohorts)
	for _, c := range cohorts {
		for _, p := range c {
			d.chooseStep(p)
		}
		d.steer(c)
	}
	d.planHolds()
	d.planStandIns(cohorts)
	d.planEvents()
	d.planPolls()
	d.report()
	return d.plan, d.remember()
}
