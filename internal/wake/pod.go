package wake

import (
	"cmp"
	"time"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/steering"
)

const (
	// batchPause is how long a pool must have had no new pod before its new pods are decided. The autoscaler
	// chooses better sizes when it sees a workload's pods together.
	batchPause = 250 * time.Millisecond
	// batchLimit is the longest that a new pod waits for others, or for its groups to be read.
	batchLimit = 2 * time.Second
	// handOver is how long before the end of a user's own delay the hold takes over.
	handOver = 5 * time.Second
)

// pod is a waiting pod, with what this decision has found out about it.
type pod struct {
	*cluster.WaitingPod
	podMemory

	// previous is the pod's memory as the last decision left it.
	previous podMemory
	// config is nil for a pod that belongs to no pool. Such a pod is steered only because of others in its cohort.
	config *config.Pool
	hold   steering.Hold
	// ownObstacle is what the pod's own fields show.
	ownObstacle steering.Obstacle
	// shape is nil for a pod that takes no part in this decision.
	*shape
	// obstacle says why no stand-in can speak for the pod. It is empty if one can.
	obstacle string
	// namesClaim is set if the obstacle has the name of a claim in it.
	namesClaim bool
	// holdable is false for a pod whose annotations nodewake must leave alone.
	holdable bool

	room *room
	// targets are the best-ranked healthy groups, and trouble is the newest problem of a group that ranks as well or better.
	targets []*group
	trouble *health.Problem
	// blocker is the pod that keeps this one's cohort from being steered.
	blocker *pod

	action action
	// standInGroups is not empty if the pod is to have a stand-in.
	standInGroups []string
}

// action is what happens to a pod's hold.
type action int

const (
	release action = iota
	// leave neither renews nor removes a hold.
	leave
	hold
)

func (p *pod) age(now time.Time) time.Duration { return now.Sub(p.Object.CreationTimestamp.Time) }

// holdLeft is how much longer the pod may be held.
func (p *pod) holdLeft() time.Duration { return p.config.StartLimit() - p.heldFor }

func (p *pod) hasPreference() bool { return p.config != nil && len(p.config.Preferences()) > 0 }

// readPods gives a step to each pod that takes no part in the decision, and a shape to each of the others.
func (d *decision) readPods() {
	var active []*pod
	lastArrival, inPools, young := map[string]time.Time{}, false, 0
	for _, waiting := range d.Snapshot.Waiting {
		p := d.newPod(waiting)
		d.pods = append(d.pods, p)
		if d.setAside(p) {
			continue
		}
		active = append(active, p)
		p.firstSeen = cmp.Or(p.firstSeen, d.now)
		if p.firstSeen.After(lastArrival[p.pool]) {
			lastArrival[p.pool] = p.firstSeen
		}
		inPools = inPools || p.config != nil
		if p.config != nil && p.age(d.now) < steering.HoldLength {
			young++
		}
	}
	d.plan.Flooded = young > MaxPods
	if !inPools {
		return
	}
	users := countClaimUsers(active)
	for _, p := range active {
		d.examine(p, users)
		if d.postpones(p, lastArrival[p.pool]) {
			p.step, p.action = Deciding, leave
		}
	}
}

// postpones reports whether a new pod waits a moment for others of its pool, or for news from AWS.
func (d *decision) postpones(p *pod, lastArrival time.Time) bool {
	isNew := (p.previous.step == "" || p.previous.step == Deciding) && len(d.standIns[p.Object.UID]) == 0
	// The webhook's hold keeps the autoscaler from acting meanwhile.
	hasTime := p.hold.Active(d.now.Add(batchLimit)) && d.now.Sub(p.firstSeen) < batchLimit
	return isNew && hasTime && len(p.groups) > 0 && (d.now.Sub(lastArrival) < batchPause || !p.readSince(d.now.Add(-maxReadAge)))
}

func (d *decision) newPod(waiting *cluster.WaitingPod) *pod {
	object := waiting.Object
	previous, known := d.before.pods[object.UID]
	p := &pod{WaitingPod: waiting, podMemory: previous, previous: previous}
	p.hold, p.ownObstacle = steering.HoldOf(object), steering.ObstacleOf(object)
	p.step, p.stepGroups, p.pool = "", nil, ""

	route := routing.Route(d.Snapshot.Config, object, &d.Snapshot.Routing, d.now)
	if route.Outcome != routing.Untouched {
		p.config, p.pool = route.Pool, route.Pool.Name
	}
	optsOut := route.Pool == nil && route.Rule.LabelOn != ""
	p.holdable = !optsOut && p.ownObstacle != steering.OtherScheduler && !d.Unholdable.Has(object.UID)

	// After a restart, a pod with a hold is taken to have been held since its creation.
	since, until := object.CreationTimestamp.Time, p.hold.Until
	if known {
		since, until = d.before.last, previous.heldUntil
	}
	if p.hold.UserUntil.After(since) {
		since = p.hold.UserUntil
	}
	if until.After(since) {
		p.heldFor += max(min(d.now.Sub(since), until.Sub(since)), 0)
	}
	p.heldUntil = p.hold.Until
	if delayed := d.now.Before(p.hold.UserUntil); !p.hold.Active(d.now) && !delayed {
		p.exposedAt = d.now
	}
	return p
}

// setAside deals with the pods for which the autoscaler would start no node now.
func (d *decision) setAside(p *pod) bool {
	switch {
	case d.Snapshot.Autoscaler.Flags.IsExpendable(p.Object), p.ownObstacle == steering.ProvisioningRequest:
		p.step = PassedOver
	case autoscaler.Unschedulable(p.Object) == nil:
		p.action = leave
	case d.now.Before(p.hold.UserUntil):
		p.step, p.action = AwaitingOwnDelay, leave
		if p.holdable && p.hasPreference() && p.ownObstacle == "" && p.hold.UserUntil.Sub(d.now) < handOver {
			p.action = hold
		}
	default:
		return false
	}
	return true
}

// examine finds the groups that the pod fits, and whether a stand-in can carry its needs.
func (d *decision) examine(p *pod, users claimUsers) {
	volumes := d.Snapshot.Routing.PodVolumes(p.Object)
	claimed, claimObstacle := d.claimedDevices(p.Object, users)
	p.shape = d.shapeOf(p, volumes, claimed)
	switch {
	case p.ownObstacle != "":
		p.obstacle = p.ownObstacle.Message()
	case !p.holdable:
		p.obstacle = "it may not be held"
	case claimObstacle != "":
		p.obstacle, p.namesClaim = claimObstacle, true
	default:
		p.obstacle = p.shape.obstacle
	}
	for _, volume := range volumes {
		if steering.VolumeIsObstacle(volume) {
			p.obstacle, p.namesClaim = "its volume claim "+volume.Claim+" is not bound yet, and limits where it can run", true
		}
	}
}
