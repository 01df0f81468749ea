// Package provision creates and retires a pool's node groups, by zone and size.
package provision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/cluster"
)

// Options are the caller's choices.
type Options struct {
	// Paced is set when the state outlasts the process. Only then do sizes follow anything but pods that fit nowhere.
	Paced bool
	// Prune deletes the empty groups of pools that have left the config.
	Prune bool
	// Quota is how many managed node groups the cluster may have.
	Quota int
}

// Plan is what one pass does and finds. Its JSON form is public.
type Plan struct {
	Pools   []PoolReport `json:"pools"`
	Actions []*Action    `json:"actions"`
	Notes   []Note       `json:"notes"`
	// MaxVCPUs is the most that the pools can grow to.
	MaxVCPUs int64 `json:"maxVCPUs"`
	// Applied is false for a dry run, and in audit mode.
	Applied bool `json:"applied"`
}

// Note is something that a person should know, and that no action settles.
type Note struct {
	Pool string `json:"pool"`
	// Subject is a node group, a pod or a size.
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Problem is set if the pool lacks something that the config asks for.
	Problem bool `json:"problem,omitempty"`

	// volatile is set if the message may change while the finding stays the same.
	volatile bool
}

// planner builds one plan.
type planner struct {
	*cluster.Snapshot
	Options

	plan   *Plan
	state  *State
	groups map[string]*group
	// owned holds the provisioner's groups by pool.
	owned map[string][]*group
	// pools holds those that are not refused.
	pools []*pool
}

// decide plans one pass, and moves the state on as if the plan were carried out.
func decide(snapshot *cluster.Snapshot, options Options, state *State) *planner {
	p := &planner{
		Snapshot: snapshot, Options: options, state: state, plan: &Plan{Pools: []PoolReport{}, Actions: []*Action{}, Notes: []Note{}},
		groups: map[string]*group{}, owned: map[string][]*group{},
	}
	for _, existing := range p.Groups {
		g := newGroup(existing)
		p.groups[g.Name] = g
		if g.pool != "" {
			p.owned[g.pool] = append(p.owned[g.pool], g)
		}
	}
	waiting, stored := p.waitingByPool(), map[string]*PoolState{}
	var all []*pool
	for _, listed := range p.Provisioned {
		pl := p.newPool(listed, cmp.Or(state.Pools[listed.Config.Name], &PoolState{}))
		all = append(all, pl)
		stored[pl.name] = pl.stored
		if pl.err == nil {
			p.pools = append(p.pools, pl)
			pl.chooseSizes(waiting[pl.name])
		}
	}
	state.Pools = stored

	// Only the actions tell how much room the quota lacks. If groups must give way for it, the actions are planned again.
	notes := len(p.plan.Notes)
	p.reconcileAll()
	if p.makeRoom() {
		p.plan.Actions, p.plan.Notes = p.plan.Actions[:0], p.plan.Notes[:notes]
		p.reconcileAll()
	}
	p.holdFailed()
	p.limitCreations()
	for _, pl := range all {
		report := pl.report()
		p.plan.Pools = append(p.plan.Pools, report)
		p.plan.MaxVCPUs += report.MaxVCPUs
	}
	return p
}

func (p *planner) reconcileAll() {
	for _, pl := range p.pools {
		pl.reconcile()
	}
	for _, name := range slices.Sorted(maps.Keys(p.owned)) {
		if p.state.Pools[name] == nil {
			p.reconcileOrphans(p.owned[name])
		}
	}
	p.sortActions()
}

func (p *planner) pool(name string) *pool {
	return p.pools[slices.IndexFunc(p.pools, func(pl *pool) bool { return pl.name == name })]
}

func (p *planner) note(pool, subject, format string, args ...any) {
	p.plan.Notes = append(p.plan.Notes, Note{Pool: pool, Subject: subject, Message: fmt.Sprintf(format, args...)})
}

func (p *planner) problem(pool, subject, format string, args ...any) {
	p.plan.Notes = append(p.plan.Notes, Note{Pool: pool, Subject: subject, Message: fmt.Sprintf(format, args...), Problem: true})
}

// holdFailed holds back what has just failed, and forgets the failures of groups that are well or gone for good.
func (p *planner) holdFailed() {
	acting := map[string]bool{}
	for _, action := range p.plan.Actions {
		acting[action.Group] = acting[action.Group] || action.Verb != Tag
		if failure := p.state.Failures[action.Group]; failure.Request == action.request && p.Now.Before(failure.Until) {
			action.backedOff = true
			action.Held = fmt.Sprintf("backed off until %s after: %s", failure.Until.Format(time.RFC3339), failure.Error)
		}
	}
	settled := func(name string) bool { return !acting[name] && (p.groups[name] == nil || p.groups[name].changeable()) }
	maps.DeleteFunc(p.state.Failures, func(name string, _ Failure) bool { return settled(name) })
	maps.DeleteFunc(p.state.Attempts, func(name string, _ Attempts) bool { return settled(name) })
}
