package cluster

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nodewake/nodewake/internal/cloud"
)

// pollFor plays a minute of polls, and counts the calls and each group's reads of its activities.
func pollFor(interests []Interest) (calls int, activityReads map[string]int) {
	p, readings, activityReads := newPoller(nil, nil), map[string]Reading{}, map[string]int{}
	start := time.Now()
	for now := start; now.Sub(start) < time.Minute; now = now.Add(pollPause) {
		activities, groups := p.due(interests, readings, false, now)
		calls += len(activities) + (len(groups)+cloud.MaxASGsPerCall-1)/cloud.MaxASGsPerCall
		for _, name := range activities {
			activityReads[name]++
			readings[name] = Reading{ActivitiesAt: now}
		}
		for _, name := range groups {
			readings[name] = Reading{At: now, ActivitiesAt: readings[name].ActivitiesAt}
		}
	}
	return calls, activityReads
}

func interestsIn(groups int, activitiesEvery time.Duration) (interests []Interest) {
	for i := range groups {
		interests = append(interests, Interest{ASG: fmt.Sprint("asg-", i), Every: time.Second, ActivitiesEvery: activitiesEvery})
	}
	return interests
}

func TestOneLaunchCostsTwoCallsASecond(t *testing.T) {
	calls, _ := pollFor(interestsIn(1, time.Second))
	assert.Equal(t, 120, calls)
}

func TestManyLaunchesShareTheBudget(t *testing.T) {
	calls, reads := pollFor(interestsIn(100, time.Second))
	assert.LessOrEqual(t, calls, callBurst+60*callsPerSecond)
	assert.Len(t, reads, 100, "every group has its turn")
}

func TestALaunchIsWatchedCloselyAmongManyIdleGroups(t *testing.T) {
	launching := Interest{ASG: "launching", Every: time.Second, ActivitiesEvery: time.Second}
	calls, reads := pollFor(append(interestsIn(299, time.Minute), launching))
	assert.LessOrEqual(t, calls, callBurst+60*callsPerSecond)
	assert.Equal(t, 60, reads["launching"])
}

func TestThePauseAfterFailuresDoubles(t *testing.T) {
	var failure pollFailure
	var pauses []float64
	for range 7 {
		failure = failure.after(errors.New("throttled"), time.Now())
		pauses = append(pauses, failure.pause.Seconds())
	}
	assert.Equal(t, []float64{1, 2, 4, 8, 16, 30, 30}, pauses)
	assert.Zero(t, failure.after(nil, time.Now()))
}
