package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/daemon"
	"github.com/nodewake/nodewake/internal/health"
)

// The budget of calls to AWS. The account's rate limit is shared with the autoscaler.
const (
	callsPerSecond = 5
	callBurst      = 50
	// reservedCalls are kept for the groups themselves, and for activities that are wanted every few seconds.
	reservedCalls = 20
)

const (
	pollPause   = 200 * time.Millisecond
	pollTimeout = 5 * time.Second
	// The pause after a failure doubles from firstBackoff to maxBackoff.
	firstBackoff, maxBackoff = time.Second, 30 * time.Second
	// deniedPause is the time between two tries while the role lacks a permission.
	deniedPause = time.Minute
	// failureGrace is how long reads may fail before that is reported.
	failureGrace = 10 * time.Second
)

// Interest asks for a group to be polled.
type Interest struct {
	ASG string
	// Every is the time between two reads of the group, and ActivitiesEvery the same for its scaling activities.
	// With 0 the activities are not read.
	Every, ActivitiesEvery time.Duration
}

// poller reads Auto Scaling groups and their activities within the budget.
type poller struct {
	clients *cloud.Clients
	polled  func()
	trigger daemon.Trigger
	budget  *rate.Limiter

	mu        sync.Mutex
	interests []Interest
	// readings is by the name of the Auto Scaling group. The map is replaced, never changed.
	readings map[string]Reading
	failure  pollFailure
}

// pollFailure is a run of failed polls.
type pollFailure struct {
	err            error
	since, retryAt time.Time
	pause          time.Duration
}

func newPoller(clients *cloud.Clients, polled func()) *poller {
	return &poller{
		clients: clients, polled: polled, trigger: daemon.NewTrigger(),
		budget: rate.NewLimiter(callsPerSecond, callBurst), readings: map[string]Reading{},
	}
}

func (p *poller) follow(interests []Interest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interests = interests
	p.trigger.Fire()
}

func (p *poller) latest() map[string]Reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.readings
}

func (p *poller) err(now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cloud.IsDenied(p.failure.err) || now.Sub(p.failure.since) > failureGrace {
		return p.failure.err
	}
	return nil
}

// poll reads what is due, and says when to look again.
func (p *poller) poll(ctx context.Context) time.Duration {
	p.mu.Lock()
	interests, readings, failure := p.interests, maps.Clone(p.readings), p.failure
	p.mu.Unlock()
	now := time.Now()
	if now.Before(failure.retryAt) {
		return failure.retryAt.Sub(now)
	}
	// Old activities rule nothing out, and would only make each snapshot slower.
	maps.DeleteFunc(readings, func(_ string, r Reading) bool { return now.Sub(r.At) > health.FailureMemory })

	activities, groups := p.due(interests, readings, failure.err != nil, now)
	if len(groups) > 0 {
		failure = failure.after(p.read(ctx, activities, groups, readings), now)
		defer p.polled()
	} else if len(interests) == 0 && !cloud.IsDenied(failure.err) {
		failure = pollFailure{} // No call will show that AWS is back.
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readings, p.failure = readings, failure
	if len(interests) == 0 {
		return health.FailureMemory
	}
	return pollPause
}

// due picks the groups whose activities are to be read, and the groups to read after them. It takes the calls from the budget.
func (p *poller) due(interests []Interest, readings map[string]Reading, failing bool, now time.Time) (activities, groups []string) {
	// The groups come in batches, so one that is nearly due costs nothing more.
	needed := slices.ContainsFunc(interests, func(i Interest) bool { return now.Sub(readings[i.ASG].At) >= i.Every })
	batches := (len(interests) + cloud.MaxASGsPerCall - 1) / cloud.MaxASGsPerCall
	spare := int(p.budget.TokensAt(now)) - batches
	if !needed || spare < 0 {
		return nil, nil
	}
	interests = slices.SortedStableFunc(slices.Values(interests), func(a, b Interest) int {
		return cmp.Or(cmp.Compare(a.ActivitiesEvery, b.ActivitiesEvery), readings[a.ASG].ActivitiesAt.Compare(readings[b.ASG].ActivitiesAt))
	})
	for _, interest := range interests {
		last, left := readings[interest.ASG], spare-len(activities)
		wanted := interest.ActivitiesEvery > 0 && now.Sub(last.ActivitiesAt) >= interest.ActivitiesEvery-pollPause
		affordable := left > reservedCalls || left > 0 && interest.ActivitiesEvery < time.Minute
		if failing {
			// One call shows whether AWS answers again.
			wanted, affordable = true, len(activities) == 0 && left > 0
		}
		if wanted && affordable {
			activities = append(activities, interest.ASG)
		}
		if wanted && affordable || now.Sub(last.At) >= interest.Every/2 {
			groups = append(groups, interest.ASG)
		}
	}
	p.budget.AllowN(now, len(activities)+(len(groups)+cloud.MaxASGsPerCall-1)/cloud.MaxASGsPerCall)
	return activities, groups
}

// read updates readings, and stops at the first failure.
func (p *poller) read(ctx context.Context, activities, groups []string, readings map[string]Reading) error {
	ctx, stop := context.WithTimeout(ctx, pollTimeout)
	defer stop()
	fresh, err := p.readActivities(ctx, activities)
	if err != nil {
		return err
	}
	for names := range slices.Chunk(groups, cloud.MaxASGsPerCall) {
		start := time.Now()
		asgs, err := p.clients.ASGs(ctx, names)
		if err != nil {
			return err
		}
		for _, name := range names {
			reading, found := fresh[name]
			if !found {
				reading = readings[name]
			}
			reading.ASG, reading.At = asgs[name], start
			readings[name] = reading
		}
	}
	return nil
}

func (p *poller) readActivities(ctx context.Context, asgs []string) (map[string]Reading, error) {
	fresh := map[string]Reading{}
	var mu sync.Mutex
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	cloud.Each(asgs, func(name string) {
		start := time.Now()
		activities, err := p.clients.LatestActivities(ctx, name)
		// A ValidationError means that the group has been deleted.
		if err != nil && !cloud.HasCode(err, "ValidationError") {
			fail(err)
		}
		mu.Lock()
		defer mu.Unlock()
		fresh[name] = Reading{Activities: activities, ActivitiesAt: start}
	})
	return fresh, context.Cause(ctx)
}

// after returns the state that follows a poll which began at start.
func (f pollFailure) after(err error, start time.Time) pollFailure {
	if err == nil {
		return pollFailure{}
	}
	f.err, f.since, f.pause = err, cmp.Or(f.since, start), min(max(2*f.pause, firstBackoff), maxBackoff)
	if cloud.IsDenied(err) {
		f.pause = deniedPause
	}
	f.retryAt = time.Now().Add(f.pause)
	return f
}
