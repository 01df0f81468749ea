package verdict

import (
	"cmp"
	"slices"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

// candidate is one entry of the inventory, judged for the pod.
type candidate struct {
	entry       *inventory.Entry
	fits, wakes bool
	// misfits keep the pod off a real node, whatever other pods do.
	misfits fit.Misfits
	// problem says why the entry does not fit or does not wake. It is nil if the cause lies with the pod alone.
	problem *finding
	// nearMiss is set if the entry does not fit, for a cause that says more than a plain misfit.
	nearMiss bool
	// uncertain is set if the problem may not hold.
	uncertain bool
	// doubt is why an entry that fits and wakes may still not serve the pod.
	doubt *finding
	// steered is set if the entry wakes only because a syncer steers.
	steered bool
}

func (q *inquiry) judgeEntries() {
	if q.Inventory == nil {
		return
	}
	// Putting each misfit into words is most of the work, and the verdict quotes one only if no group fits.
	q.judgeEntriesWhere(func(entry *inventory.Entry) bool { return !q.OnlyFitting || q.pod.Fits(&entry.Node) })
	if q.OnlyFitting && !q.someGroupFits() {
		q.judgeEntriesWhere(func(*inventory.Entry) bool { return true })
	}
	for _, c := range q.groups {
		q.result.Groups = append(q.result.Groups, q.describe(c))
	}
}

func (q *inquiry) someGroupFits() bool {
	return slices.ContainsFunc(q.groups, func(c *candidate) bool { return c.fits && c.entry.Kind == inventory.Group })
}

func (q *inquiry) judgeEntriesWhere(wanted func(*inventory.Entry) bool) {
	q.groups = nil
	var planned *inventory.Entry
	for i := range q.Inventory.Entries {
		switch entry := &q.Inventory.Entries[i]; {
		case !wanted(entry):
			continue
		case entry.Kind == inventory.Group:
			q.groups = append(q.groups, q.judgeGroup(entry))
		case !q.fitsEmpty(&entry.Node):
			continue
		case entry.Kind == inventory.Planned:
			planned = cmp.Or(planned, entry)
		case !slices.Contains(q.result.OtherNodes, entry.Name):
			q.result.OtherNodes = append(q.result.OtherNodes, entry.Name)
		}
	}
	if planned != nil && !q.someGroupFits() {
		q.groups = append(q.groups, judgePlanned(planned))
	}
}

// fitsEmpty reports whether the pod, with its DRA claims, fits a node that runs only DaemonSets.
func (q *inquiry) fitsEmpty(node *fit.Node) bool {
	return q.pod.Fits(node) && q.devices.shortfall(node) == nil
}

func (q *inquiry) describe(c *candidate) Group {
	g := Group{Name: c.entry.Name, Fits: c.fits, Wakes: c.wakes, Planned: c.entry.Kind == inventory.Planned}
	if f := cmp.Or(c.problem, q.unschedulable, q.passedOver, c.doubt); f != nil {
		g.Cause, g.Reason = f.reason, f.message
		if f.fix != "" && (c.fits || c.wakes || c.nearMiss) {
			g.Reason += ". To fix: " + f.fix
		}
	}
	return g
}

func judgePlanned(entry *inventory.Entry) *candidate {
	problem := found(Provisioned, "does not exist yet: nodewake provision adds this size, %s, once the pod is pending", entry.Node.Describe())
	if entry.Closed != "" {
		problem = found(NoProvisioner, "%s, but %s", problem.message, entry.ClosedMessage)
	}
	return &candidate{entry: entry, fits: true, problem: problem}
}

func (q *inquiry) judgeGroup(entry *inventory.Entry) *candidate {
	c := &candidate{entry: entry}
	switch {
	case entry.Closed == inventory.Unreadable:
		c.problem = found(GroupsUnread, "%s", entry.ClosedMessage)
		return c
	case entry.Closed != "" || entry.Template == nil:
		c.problem = found(GroupUnavailable, "%s", entry.ClosedMessage)
		return c
	}
	unfit := q.checkFit(c)
	c.fits = unfit == nil
	unexpected := q.checkExpected(c)
	if !c.fits && unexpected != nil {
		c.problem = unfit
		return c
	}
	obstacle := cmp.Or(q.checkHealth(c), unexpected, q.checkSettings(entry), q.checkDevicesWake(c))
	c.wakes = obstacle == nil && q.unschedulable == nil && q.passedOver == nil
	switch {
	case c.fits:
		c.problem = obstacle
	case c.wakes && len(c.misfits) > 0:
		c.nearMiss = true
		c.problem = found(WrongTags, "%s. The autoscaler would add a node in vain", c.misfits).withFix("%s", q.tagFix(entry, c.misfits[0], false))
	default:
		c.problem = unfit
	}
	return c
}

// checkFit says why a real node of the group could not run the pod, as a clause whose subject is the pod.
func (q *inquiry) checkFit(c *candidate) *finding {
	entry := c.entry
	c.misfits = q.pod.Misfits(&entry.Node)
	if len(c.misfits) > 0 {
		unseen := q.checkUnseen(entry, c.misfits)
		c.nearMiss = unseen != nil
		return cmp.Or(unseen, found(NoGroupFits, "%s", c.misfits))
	}
	if f := q.devices.shortfall(&entry.Node); f != nil {
		return f
	}
	zones, usable := entry.Node.InEachZone(), 0
	var problem *finding
	for i := range zones {
		if !q.pod.Suits(&zones[i]) {
			continue
		}
		if f := q.checkNeighbours(&zones[i]); f != nil {
			problem = cmp.Or(problem, f)
		} else {
			usable++
		}
	}
	if usable > 0 {
		problem = q.checkGaps(c)
	}
	if usable < len(zones) {
		c.doubt = found(WrongZone, "the new node may start in a zone that the pod cannot use").withFix(onePerZone)
	}
	c.nearMiss = problem != nil
	return problem
}

const onePerZone = "use one group for each zone"
