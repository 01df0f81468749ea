package status

import (
	"fmt"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/test/sample"
)

const (
	launching   = "Launching a new EC2 instance"
	terminating = "Terminating EC2 instance"
	noSpot      = "There is no Spot capacity available that matches your request."
)

func hoursAgo(hours float64) time.Time { return now.Add(-time.Duration(hours * float64(time.Hour))) }

func succeeded(action, instance string, start, end time.Time) asgtypes.Activity {
	return asgtypes.Activity{
		Description: new(action + ": " + instance), StartTime: &start, EndTime: &end, StatusCode: asgtypes.ScalingActivityStatusCodeSuccessful,
	}
}

func failed(description, message string, start, end time.Time) asgtypes.Activity {
	return asgtypes.Activity{
		Description: new(description + ".  Status Reason: " + message), StatusMessage: &message,
		StartTime: &start, EndTime: &end, StatusCode: asgtypes.ScalingActivityStatusCodeFailed,
	}
}

func asgWith(created time.Time, instances ...string) *asgtypes.AutoScalingGroup {
	asg := &asgtypes.AutoScalingGroup{CreatedTime: &created}
	for _, id := range instances {
		asg.Instances = append(asg.Instances, asgtypes.Instance{InstanceId: &id})
	}
	return asg
}

func TestTheHistoryOfTenHours(t *testing.T) {
	at := func(action, instance string, hours float64) asgtypes.Activity {
		return succeeded(action, instance, hoursAgo(hours), hoursAgo(hours))
	}
	underWay := at(terminating, "i-a", 1)
	underWay.EndTime, underWay.StatusCode = nil, asgtypes.ScalingActivityStatusCodeMidLifecycleAction
	type activities = []asgtypes.Activity
	for name, c := range map[string]struct {
		present    []string
		activities activities
		want       History
	}{
		"always at zero":                    {want: History{HoursAtZero: 10, PercentAtZero: 100}},
		"nodes older than all the activity": {present: []string{"i-a", "i-b"}, want: History{NodeHours: 20}},
		"overlapping nodes": {
			present: []string{"i-b"}, activities: activities{at(terminating, "i-a", 2), at(launching, "i-b", 3), at(launching, "i-a", 4)},
			want: History{NodeHours: 5, HoursAtZero: 6, PercentAtZero: 60, Launches: 2},
		},
		"a node whose launch is no longer listed": {
			activities: activities{at(terminating, "i-a", 7)}, want: History{NodeHours: 3, HoursAtZero: 7, PercentAtZero: 70},
		},
		"a termination that spans the start": {
			activities: activities{succeeded(terminating, "i-a", hoursAgo(11), hoursAgo(9))},
			want:       History{NodeHours: 1, HoursAtZero: 9, PercentAtZero: 90},
		},
		"a termination under way": {present: []string{"i-a"}, activities: activities{underWay}, want: History{NodeHours: 10}},
		"a termination that failed": {
			present: []string{"i-a"}, activities: activities{failed(terminating+": i-a", "protected", hoursAgo(5), hoursAgo(5))},
			want: History{NodeHours: 10},
		},
		"a failed launch whose instance is then terminated": {
			activities: activities{at(terminating, "i-a", 0.5), failed(launching+": i-a", "Client.InternalError", hoursAgo(2), hoursAgo(1))},
			want: History{
				NodeHours: 1, HoursAtZero: 9, PercentAtZero: 90, FailedLaunches: 1, Failures: map[health.Reason]int{health.LaunchFailed: 1},
			},
		},
		"failures inside and before the period": {
			activities: activities{failed(launching, noSpot, hoursAgo(1), hoursAgo(1)), failed(launching, noSpot, hoursAgo(11), hoursAgo(11))},
			want:       History{HoursAtZero: 10, PercentAtZero: 100, FailedLaunches: 1, Failures: map[health.Reason]int{health.NoCapacity: 1}},
		},
		"detached and attached again": {
			present:    []string{"i-a"},
			activities: activities{at("Attaching an existing EC2 instance", "i-a", 2), at("Detaching EC2 instance", "i-a", 6)},
			want:       History{NodeHours: 6, HoursAtZero: 4, PercentAtZero: 40},
		},
		"time in a warm pool": {
			present: []string{"i-a"},
			activities: activities{
				at(terminating+" from warm pool", "i-b", 1), at(launching+" from warm pool", "i-a", 2), at(launching+" into warm pool", "i-a", 12),
			},
			want: History{NodeHours: 2, HoursAtZero: 8, PercentAtZero: 80, Launches: 1},
		},
		"a node that left with no activity": {
			activities: activities{at(launching, "i-a", 3)}, want: History{HoursAtZero: 10, PercentAtZero: 100, Launches: 1, UncountedInstances: 1},
		},
		"a launch since the group was read": {
			activities: activities{at(launching, "i-a", 0.02)}, want: History{NodeHours: 0.02, HoursAtZero: 9.98, PercentAtZero: 99, Launches: 1},
		},
	} {
		c.want.From = hoursAgo(10)
		assert.Equal(t, &c.want, historyOf(asgWith(hoursAgo(100), c.present...), c.activities, hoursAgo(10), now), name)
	}
}

func TestAGroupIsNotAtZeroBeforeItExists(t *testing.T) {
	launch := succeeded(launching, "i-a", hoursAgo(1), hoursAgo(1))
	assert.Equal(t, &History{From: hoursAgo(4), NodeHours: 1, HoursAtZero: 3, PercentAtZero: 75, Launches: 1},
		historyOf(asgWith(hoursAgo(4), "i-a"), []asgtypes.Activity{launch}, hoursAgo(10), now))
}

// The test draws instances' lives, counts them minute by minute, and shows historyOf only the activities that Gather would read.
func TestAHistoryAgreesWithACountOfEachMinute(t *testing.T) {
	const span = 3000
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	for seed := range uint64(300) {
		s := sample.New(seed)
		period := 1 + s.IntN(span)
		var activities []asgtypes.Activity
		var present []string
		var launches, failures int
		record := func(a asgtypes.Activity) (inPeriod int) {
			if !a.StartTime.Before(ago(period).Add(-lookBack)) {
				activities = append(activities, a)
			}
			if a.StartTime.Before(ago(period)) {
				return 0
			}
			return 1
		}
		running := make([]int, span+1)
		for i := range s.IntN(12) {
			id, start := fmt.Sprintf("i-%017x", i), 1+s.IntN(span)
			if s.OneIn(4) {
				failures += record(failed(launching, noSpot, ago(start), ago(start)))
				continue
			}
			launches += record(succeeded(launching, id, ago(start), ago(start-1)))
			end := max(start-1-s.IntN(span/3), 0)
			if end == 0 {
				present = append(present, id)
			} else {
				record(succeeded(terminating, id, ago(min(end+s.IntN(30), start)), ago(end)))
			}
			for minute := start; minute > end; minute-- {
				running[minute]++
			}
		}
		var nodeMinutes, minutesAtZero float64
		for _, nodes := range running[1 : period+1] {
			if nodeMinutes += float64(nodes); nodes == 0 {
				minutesAtZero++
			}
		}
		s.Shuffle(len(activities), func(i, j int) { activities[i], activities[j] = activities[j], activities[i] })

		h := historyOf(asgWith(ago(2*span), present...), activities, ago(period), now)
		require.InDelta(t, nodeMinutes/60, h.NodeHours, 0.0051, "seed %d", seed)
		require.InDelta(t, minutesAtZero/60, h.HoursAtZero, 0.0051, "seed %d", seed)
		require.InDelta(t, 100*minutesAtZero/float64(period), h.PercentAtZero, 1, "seed %d", seed)
		require.Equal(t, []int{launches, failures, 0}, []int{h.Launches, h.FailedLaunches, h.UncountedInstances}, "seed %d", seed)
	}
}

func TestParseSince(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"7d": 7 * day, "2w": 14 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "90m": 90 * time.Minute,
	} {
		got, err := ParseSince(value)
		require.NoError(t, err, value)
		assert.Equal(t, want, got, value)
	}
	for _, value := range []string{"", "7", "d", "0d", "-1d", "1..5d", "7 days", "1ms", "99999999999w", "2026-01-01"} {
		_, err := ParseSince(value)
		assert.ErrorContains(t, err, "such as", value)
	}
}
