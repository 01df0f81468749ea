package verdict

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
)

const (
	// actsWithin is how long a working autoscaler takes at most to ask for a node.
	actsWithin = 5 * time.Minute
	// republishedWithin is how old the inventory of a working syncer gets at most.
	republishedWithin = 15 * time.Minute
)

func (q *inquiry) conclude() Verdict {
	switch nominated := q.object.Status.NominatedNodeName; {
	case q.object.Spec.NodeName != "":
		return q.concludeAssigned()
	case routing.OnFargate(q.object):
		return found(OtherAutoscaler, "the pod runs on Fargate, which needs no node group").verdict(Unknown)
	case q.unschedulable != nil:
		return q.unschedulable.verdict(Blocked)
	case q.exists && nominated != "":
		return found(Scheduling, "the scheduler has chosen node %s for the pod, and makes room there", nominated).verdict(Starting)
	case q.Inventory == nil:
		return q.concludeWithoutGroups()
	}
	// A node that is on its way was asked for by other pods, so a template is judged by what it would wake itself.
	if q.exists && q.passedOver == nil {
		if v, ok := q.findComingNode(); ok {
			return v
		}
	}
	if v, ok := q.findWaking(); ok {
		return v
	}
	if v, ok := q.findRoom(); ok {
		return v
	}
	if !q.awaitsMark() {
		if v, ok := q.findComingNode(); ok {
			return v
		}
	}
	return q.concludeNoNode()
}

func (q *inquiry) concludeWithoutGroups() Verdict {
	settingsKnown := q.autoscaler.State != inventory.AutoscalerUnread
	if q.awaitsMark() || q.passedOver != nil && q.marked() && settingsKnown {
		return q.passedOver.verdict(Blocked)
	}
	f := found(GroupsUnread, "the node groups could not be read").
		withFix("name the cluster with --cluster, or ask for the right to list the ConfigMap %s in nodewake's namespace", inventory.Name)
	if q.passedOver != nil {
		f.message += "; by the autoscaler's usual settings, " + q.passedOver.message
	} else if q.marked() {
		f.message += "; the scheduler says: " + text.Clause(autoscaler.Unschedulable(q.object).Message)
	}
	return f.verdict(Unknown)
}

// groupsWhere returns the groups that pass the test.
func (q *inquiry) groupsWhere(test func(*candidate) bool) []*candidate {
	return slices.DeleteFunc(slices.Clone(q.groups), func(c *candidate) bool { return !test(c) })
}

// nameGroups gives a phrase such as "groups a and b", and notes that the verdict is about them.
func (q *inquiry) nameGroups(groups []*candidate) string {
	q.result.Quoted = nil
	for _, c := range groups {
		q.result.Quoted = append(q.result.Quoted, c.entry.Name)
	}
	switch names, last := q.result.Quoted, len(groups)-1; {
	case last == 0:
		return "group " + names[0]
	case last < 3:
		return "groups " + strings.Join(names[:last], ", ") + " and " + names[last]
	default:
		return "groups " + text.Some(names, 2)
	}
}

// findWaking returns false if nothing would add a node for the pod.
func (q *inquiry) findWaking() (Verdict, bool) {
	waking := q.groupsWhere(func(c *candidate) bool { return c.fits && c.wakes })
	sure := q.groupsWhere(func(c *candidate) bool { return c.fits && c.wakes && c.doubt == nil })
	planned := q.groupsWhere(func(c *candidate) bool { return c.entry.Kind == inventory.Planned && c.entry.Closed == "" })
	doubts := slices.Concat(q.generalDoubts(), q.doubts)
	var f *finding
	switch {
	case len(sure) > 0:
		f = found(GroupWakes, "the pod fits %s", q.nameGroups(sure))
		if sure[0].steered {
			f.reason = Steered
		}
	case len(waking) > 0:
		f = found(GroupWakes, "the pod fits %s", q.nameGroups(waking[:1]))
		doubts = append(doubts, waking[0].doubt)
	case len(planned) > 0 && q.passedOver == nil:
		f = found(Provisioned, "no group fits the pod yet, and nodewake provision would add one of %s", planned[0].entry.Node.Describe())
	default:
		return Verdict{}, false
	}
	if len(doubts) > 0 {
		return f.inDoubt(doubts...), true
	}
	// The wait counts from the scheduler's mark, or from the end of the pod's delay if that came later.
	if waited := min(q.now.Sub(q.scheduledAt()), -q.delay); q.marked() && waited > actsWithin {
		return f.inDoubt(found(Overdue, "it has waited for %s, and no node is on its way", duration.HumanDuration(waited)).
			withFix("%s", q.describePod())), true
	}
	if len(sure) > 0 {
		f.message += ", and the autoscaler would add a node for it"
	}
	if q.delay > 0 {
		f.message += " after a delay of " + duration.HumanDuration(q.delay)
	}
	return f.verdict(Wakes), true
}

// inDoubt gives Unknown, with the reason of the first doubt and the first fix that one of them has.
func (f *finding) inDoubt(doubts ...*finding) Verdict {
	var messages []string
	var fix string
	for _, doubt := range doubts {
		messages = append(messages, doubt.message)
		fix = cmp.Or(fix, doubt.fix)
	}
	return found(doubts[0].reason, "%s, but %s", f.message, strings.Join(messages, "; and ")).withFix("%s", fix).verdict(Unknown)
}

// generalDoubts are those that hold for every pod.
func (q *inquiry) generalDoubts() []*finding {
	var doubts []*finding
	switch q.autoscaler.State {
	case inventory.AutoscalerNotFound:
		doubts = append(doubts, found(AutoscalerNotFound, "no Cluster Autoscaler was found in the cluster, and without one no group wakes").
			withFix("install Cluster Autoscaler, unless it runs outside the cluster"))
	case inventory.AutoscalerUnread:
		doubts = append(doubts, found(AutoscalerNotFound, "it could not be checked that a Cluster Autoscaler runs"))
	}
	if q.Inventory.Autoscaler == nil {
		doubts = append(doubts, found(InventoryOutdated, "the inventory comes from an older syncer, and lacks the groups' health").
			withFix("upgrade the syncer, or name the cluster with --cluster"))
	} else if q.now.Sub(q.Inventory.Time) > republishedWithin {
		doubts = append(doubts, found(InventoryOutdated, "the inventory was written %s", q.ago(q.Inventory.Time)).
			withFix("check that nodewake sync runs, or name the cluster with --cluster"))
	}
	return doubts
}
