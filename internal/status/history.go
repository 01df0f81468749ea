package status

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nodewake/nodewake/internal/health"
)

// History is what a group did in the report's period.
type History struct {
	// From is the start of the period, or the group's creation if that came later.
	From        time.Time `json:"from"`
	NodeHours   float64   `json:"nodeHours"`
	HoursAtZero float64   `json:"hoursAtZero"`
	// PercentAtZero is the share of the time since From. It is rounded, but only to 0 or 100 if that is exact.
	PercentAtZero int `json:"percentAtZero"`
	// Launches counts those that succeeded.
	Launches       int                   `json:"launches"`
	FailedLaunches int                   `json:"failedLaunches"`
	Failures       map[health.Reason]int `json:"failures,omitempty"`
	// UncountedInstances have left the group with no activity that says when. The figures leave them out.
	UncountedInstances int `json:"uncountedInstances,omitempty"`
}

// historyOf works back from the instances that the group has now, so it needs no activity from before the period.
func historyOf(asg *asgtypes.AutoScalingGroup, activities []asgtypes.Activity, from, now time.Time) *History {
	// A group is at least as old as its activities.
	created := aws.ToTime(asg.CreatedTime)
	for i := range activities {
		created = earlier(created, aws.ToTime(activities[i].StartTime))
	}
	h := &History{From: earlier(later(from, created), now).UTC()}
	for _, launch := range health.Launches(activities) {
		switch {
		case launch.Start.Before(h.From):
		case launch.Succeeded:
			h.Launches++
		case launch.Reason != "":
			h.FailedLaunches++
			if h.Failures == nil {
				h.Failures = map[health.Reason]int{}
			}
			h.Failures[launch.Reason]++
		}
	}

	var stays []stay
	stays, h.UncountedInstances = staysIn(asg, activities, h.From, now)
	slices.SortFunc(stays, func(a, b stay) int { return a.start.Compare(b.start) })
	var atZero time.Duration
	awakeUntil := h.From
	for _, s := range stays {
		if start, end := later(s.start, h.From), earlier(s.end, now); start.Before(end) {
			h.NodeHours += end.Sub(start).Hours()
			atZero += max(start.Sub(awakeUntil), 0)
			awakeUntil = later(awakeUntil, end)
		}
	}
	atZero += now.Sub(awakeUntil)
	h.NodeHours, h.HoursAtZero, h.PercentAtZero = hundredths(h.NodeHours), hundredths(atZero.Hours()), percent(atZero, now.Sub(h.From))
	return h
}

// stay is the time that an instance spent in a group.
type stay struct{ start, end time.Time }

// readSkew allows for an instance that was launched after the group was read, and before its activities were.
const readSkew = 5 * time.Minute

func staysIn(asg *asgtypes.AutoScalingGroup, activities []asgtypes.Activity, from, now time.Time) (stays []stay, uncounted int) {
	moves, present := movesByInstance(activities, now), map[string]bool{}
	for _, instance := range asg.Instances {
		id := aws.ToString(instance.InstanceId)
		present[id] = true
		if moves[id] == nil {
			stays = append(stays, stay{from, now})
		}
	}
	for id, own := range moves {
		// An instance whose first move is to leave came before the oldest activity.
		joined, inside := from, own[0].kind == leaves
		for _, m := range own {
			switch {
			case m.kind == joins && !inside:
				joined, inside = m.at, true
			case m.kind != joins && inside:
				stays, inside = append(stays, stay{joined, m.at}), false
			}
		}
		if inside && (present[id] || now.Sub(joined) < readSkew) {
			stays = append(stays, stay{joined, now})
		} else if inside && joined.After(from) {
			uncounted++
		}
	}
	return stays, uncounted
}

type moveKind int

const (
	joins moveKind = iota
	leaves
	// parked is a move into or out of a warm pool. The instance may never have been in the group itself.
	parked
)

// move is an instance joining or leaving its group.
type move struct {
	kind moveKind
	at   time.Time
}

// An activity names its action and its instance only in its description, such as "Terminating EC2 instance: i-0abc".
var description = regexp.MustCompile(`^(Launching|Attaching|Terminating|Detaching) ([^:.]*): (i-[0-9a-f]+)`)

// movesByInstance has each instance's moves in order of time. An instance counts from the start of its launch to the end of its removal.
func movesByInstance(activities []asgtypes.Activity, now time.Time) map[string][]move {
	moves := map[string][]move{}
	for i := range activities {
		a := &activities[i]
		match := description.FindStringSubmatch(aws.ToString(a.Description))
		if match == nil {
			continue
		}
		action, object, id := match[1], match[2], match[3]
		arrives := action == "Launching" || action == "Attaching"
		failed := a.StatusCode == asgtypes.ScalingActivityStatusCodeFailed || a.StatusCode == asgtypes.ScalingActivityStatusCodeCancelled
		start := aws.ToTime(a.StartTime)
		end := later(start, cmp.Or(aws.ToTime(a.EndTime), now))
		switch {
		case strings.HasSuffix(object, "into warm pool"), !arrives && strings.HasSuffix(object, "from warm pool"):
			moves[id] = append(moves[id], move{parked, start})
		case arrives && failed:
			moves[id] = append(moves[id], move{joins, start}, move{leaves, end})
		case arrives:
			moves[id] = append(moves[id], move{joins, start})
		case !failed:
			moves[id] = append(moves[id], move{leaves, end})
		}
	}
	for _, own := range moves {
		slices.SortFunc(own, func(a, b move) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.kind, b.kind)) })
	}
	return moves
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func hundredths(value float64) float64 { return math.Round(100*value) / 100 }

func percent(part, whole time.Duration) int {
	switch part {
	case whole:
		return 100
	case 0:
		return 0
	default:
		return min(max(int(math.Round(100*part.Seconds()/whole.Seconds())), 1), 99)
	}
}
