// Package provision creates and retires a pool's node groups, by zone and size.
package provision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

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
}

// Decide plans one pass, and moves the state on as if the plan were carried out.
func Decide(snapshot *cluster.Snapshot, options Options, state *State) *Plan {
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
	waiting := p.waitingByPool()

	pools := map[string]*PoolState{}
	for _, l := range p.Provisioned {
		name := l.Config.Name
		pools[name] = cmp.Or(state.Pools[name], &PoolState{})
		report := p.decidePool(l, pools[name], waiting[name])
		p.plan.Pools, p.plan.MaxVCPUs = append(p.plan.Pools, report), p.plan.MaxVCPUs+report.MaxVCPUs
	}
	state.Pools = pools
	for _, pool := range slices.Sorted(maps.Keys(p.owned)) {
		if pools[pool] == nil {
			p.reconcileOrphans(p.owned[pool])
		}
	}
	p.holdFailed()
	p.holdOverQuota()
	return p.plan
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
		acting[action.Group] = true
		if failure := p.state.Failures[action.Group]; failure.Request == action.request && p.Now.Before(failure.Until) {
			action.backedOff = true
			action.Held = fmt.Sprintf("backed off until %s after: %s", failure.Until.Format(time.RFC3339), failure.Error)
		}
	}
	maps.DeleteFunc(p.state.Failures, func(name string, _ Failure) bool {
		return !acting[name] && (p.groups[name] == nil || p.groups[name].Is(ekstypes.NodegroupStatusActive))
	})
}

// quotaLeft is how many more groups the cluster may have.
func (p *planner) quotaLeft() (int, string) {
	if full := p.state.Full; p.Now.Before(full.Until) && full.Groups < p.Quota {
		return full.Groups - len(p.Groups), full.String()
	}
	return p.Quota - len(p.Groups), fmt.Sprintf("the quota of %d node groups is used up: raise it in Service Quotas and --node-group-quota", p.Quota)
}

// holdOverQuota puts the creations in order of need, after all else, and holds back those that there is no room for.
func (p *planner) holdOverQuota() {
	slices.SortStableFunc(p.plan.Actions, func(a, b *Action) int { return cmp.Compare(a.rank, b.rank) })
	quotaLeft, why := p.quotaLeft()
	for _, action := range p.plan.Actions {
		if action.Verb != Create || action.Held != "" {
			continue
		}
		if quotaLeft--; quotaLeft < 0 {
			action.Held = why
		}
	}
}
