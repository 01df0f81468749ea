package rig

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// Activity is an entry for a group's scaling history. The zero value is a launch that has just succeeded.
type Activity struct {
	// Start is now by default, and End is Start. Until End the activity is under way.
	Start, End time.Time
	// Zone is the group's first zone by default.
	Zone       string
	InstanceID string
	Failure    LaunchFailure
	// Termination makes it the end of an instance instead of a launch.
	Termination bool
}

// RecordActivity adds to a group's history, in any order of time. It changes no instance.
func (a *AWS) RecordActivity(group string, activities ...Activity) error {
	return a.editASG(group, func(asg *asgState) {
		for _, entry := range activities {
			a.addActivity(asg, entry)
		}
	})
}

// RecordLaunch adds a launch, as of now, to a group's history. With a failure message it is a failed one.
func (a *AWS) RecordLaunch(group, failure string) error {
	return a.editASG(group, func(asg *asgState) {
		a.addActivity(asg, Activity{Failure: LaunchFailure{Text: failure}}).message = failure
	})
}

type activity struct {
	Activity
	id, asg, subnet, message string
}

// addActivity needs a.mu to be held.
func (a *AWS) addActivity(asg *asgState, entry Activity) *activity {
	entry.Start, entry.Zone = cmp.Or(entry.Start, time.Now()), cmp.Or(entry.Zone, asg.zones[0])
	entry.End = cmp.Or(entry.End, entry.Start)
	added := &activity{Activity: entry, id: string(uuid.NewUUID()), asg: asg.name, subnet: a.Subnets[entry.Zone]}
	if entry.Failure != (LaunchFailure{}) {
		added.message = entry.Failure.message(asg, entry.Zone, added.subnet)
	} else if entry.InstanceID == "" {
		added.InstanceID = "i-0123456789abcdef0"
	}
	asg.activities = append(asg.activities, added)
	return added
}

func (e *activity) status(now time.Time) asgtypes.ScalingActivityStatusCode {
	switch {
	case now.Before(e.End) && e.Termination:
		return asgtypes.ScalingActivityStatusCodeInProgress
	case now.Before(e.End):
		return asgtypes.ScalingActivityStatusCodePreInService
	case e.message != "":
		return e.Failure.status()
	default:
		return asgtypes.ScalingActivityStatusCodeSuccessful
	}
}

// element spells the activity as AWS does: the start has milliseconds, and the end has whole seconds.
func (e *activity) element(name string, now time.Time) *element {
	description, cause := "Launching a new EC2 instance", "started"
	if e.Termination {
		description, cause = "Terminating EC2 instance", "taken out of service"
	}
	if e.InstanceID != "" {
		description += ": " + e.InstanceID
	}
	described := branch(name,
		leaf("ActivityId", e.id), leaf("AutoScalingGroupName", e.asg), leaf("Description", description),
		leaf("Cause", fmt.Sprintf("At %s an instance was %s in response to a difference between desired and actual capacity.",
			e.Start.UTC().Format(time.RFC3339), cause)),
		leaf("StartTime", e.Start.UTC().Format("2006-01-02T15:04:05.000Z")),
		leaf("StatusCode", string(e.status(now))), leaf("Progress", "30"),
		leaf("Details", fmt.Sprintf(`{"Subnet ID":%q,"Availability Zone":%q}`, e.subnet, e.Zone)))
	if now.Before(e.End) {
		return described
	}
	described.put(leaf("Progress", "100"))
	described.put(leaf("EndTime", e.End.UTC().Format(time.RFC3339)))
	if e.message != "" {
		described.put(leaf("StatusMessage", e.message))
		described.put(leaf("Description", description+".  Status Reason: "+e.message))
	}
	return described
}

func (e *activity) matches(filter filter, now time.Time) bool {
	return slices.ContainsFunc(filter.values, func(value string) bool {
		bound, _ := time.Parse(time.RFC3339, value)
		switch filter.name {
		case "StartTimeLowerBound":
			return !e.Start.Before(bound)
		case "StartTimeUpperBound":
			return !e.Start.After(bound)
		default:
			return filter.name == "Status" && value == string(e.status(now))
		}
	})
}

// describeActivities lists the activities that are under way first, and then the others from the newest.
func (a *AWS) describeActivities(r *request) reply {
	pageSize, err := strconv.Atoi(cmp.Or(r.Params.Get("MaxRecords"), "100"))
	if err != nil || pageSize < 1 || pageSize > 100 {
		return r.invalid("MaxRecords must be from 1 to 100")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(r.ASGs) > 0 && a.asgs[r.ASGs[0]] == nil {
		return r.invalid("AutoScalingGroup name not found - %s", r.ASGs[0])
	}
	now, filters := time.Now(), r.filters()
	var found []*activity
	for name, asg := range a.asgs {
		if len(r.ASGs) > 0 && r.ASGs[0] != name {
			continue
		}
		for _, entry := range slices.Backward(asg.activities) {
			if !slices.ContainsFunc(filters, func(f filter) bool { return !entry.matches(f, now) }) {
				found = append(found, entry)
			}
		}
	}
	slices.SortStableFunc(found, func(x, y *activity) int {
		switch xEnded, yEnded := !now.Before(x.End), !now.Before(y.End); {
		case xEnded == yEnded:
			return y.Start.Compare(x.Start)
		case xEnded:
			return 1
		default:
			return -1
		}
	})

	page, result := paginate(r, found, pageSize)
	activities := branch("Activities")
	for _, entry := range page {
		activities.Children = append(activities.Children, entry.element("member", now))
	}
	return r.result(append(result, activities)...)
}
