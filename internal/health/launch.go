package health

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nodewake/nodewake/internal/text"
)

// Launch is one attempt by AWS to start an instance. One that is still under way has neither a Reason nor Succeeded.
type Launch struct {
	// ID is that of the scaling activity.
	ID string
	// End equals Start until the attempt has ended.
	Start, End time.Time
	// Succeeded is set as soon as the attempt has an instance.
	Succeeded bool
	// Reason and Message are set if it failed.
	Reason  Reason
	Message string
	// These are empty where AWS does not name them.
	Instance, Zone, Subnet string
}

// AWS gives the cause of a failure only as text, with or without EC2's error code. So each is known by its code and by its words.
var causes = []struct {
	reason  Reason
	phrases []string
}{
	{QuotaExceeded, []string{"vcpulimitexceeded", "current vcpu limit", "maxspotinstancecountexceeded", "max spot instance count",
		"more vcpu capacity than"}},
	{SubnetFull, []string{"insufficientfreeaddressesinsubnet", "not enough free addresses"}},
	{NoCapacity, []string{"insufficientinstancecapacity", "do not have sufficient", "no spot capacity", "unfulfillablecapacity",
		"unable to fulfill capacity", "not supported in your requested availability zone"}},
}

var (
	instanceID = regexp.MustCompile(`\bi-[0-9a-f]{8,17}\b`)
	subnetID   = regexp.MustCompile(`\bsubnet-[0-9a-f]+\b`)
	// The message also names zones that do have capacity, but not in brackets.
	failedZone = regexp.MustCompile(`Availability Zone[^(.]*\(([a-z0-9-]+)\)`)
	vCPULimit  = regexp.MustCompile(`vCPU limit of (\d+)`)
)

// Launches picks the launches out of scaling activities, and keeps their order.
func Launches(activities []asgtypes.Activity) []Launch {
	var launches []Launch
	for i := range activities {
		if a := &activities[i]; strings.HasPrefix(aws.ToString(a.Description), "Launching") {
			launches = append(launches, newLaunch(a))
		}
	}
	return launches
}

func newLaunch(a *asgtypes.Activity) Launch {
	var details struct {
		Zone   string `json:"Availability Zone"`
		Subnet string `json:"Subnet ID"`
	}
	_ = json.Unmarshal([]byte(aws.ToString(a.Details)), &details) // Details may be missing.
	l := Launch{ID: aws.ToString(a.ActivityId), Zone: details.Zone, Subnet: details.Subnet}
	l.Start, l.End = aws.ToTime(a.StartTime), aws.ToTime(a.EndTime)
	// AWS cuts the end time to whole seconds, which can put it before the start.
	if l.End.Before(l.Start) {
		l.End = l.Start
	}
	if a.StatusCode != asgtypes.ScalingActivityStatusCodeFailed && a.StatusCode != asgtypes.ScalingActivityStatusCodeCancelled {
		l.Instance = instanceID.FindString(aws.ToString(a.Description))
		l.Succeeded = l.Instance != "" || a.StatusCode == asgtypes.ScalingActivityStatusCodeSuccessful
		return l
	}
	message := aws.ToString(a.StatusMessage)
	l.Message = cmp.Or(text.Clause(strings.TrimSuffix(strings.TrimSpace(message), "Launching EC2 instance failed.")), "AWS gives no cause")
	l.Reason, l.Subnet = classify(message), cmp.Or(subnetID.FindString(message), l.Subnet)
	if match := failedZone.FindStringSubmatch(message); match != nil {
		l.Zone = match[1]
	}
	return l
}

func classify(message string) Reason {
	message = strings.ToLower(message)
	for _, cause := range causes {
		if slices.ContainsFunc(cause.phrases, func(phrase string) bool { return strings.Contains(message, phrase) }) {
			return cause.reason
		}
	}
	return LaunchFailed
}

// quotaLimit returns the vCPU quota that the message names.
func (l *Launch) quotaLimit() (vCPUs int64, named bool) {
	match := vCPULimit.FindStringSubmatch(l.Message)
	if match == nil {
		return 0, false
	}
	vCPUs, err := strconv.ParseInt(match[1], 10, 64)
	return vCPUs, err == nil
}

func (l *Launch) problem(group string) Problem {
	return Problem{Reason: l.Reason, Message: l.Message, Time: l.End, SeenOn: group}
}

// batchSpread is how far apart the launches for one request may start.
const batchSpread = 2 * time.Second

// follows reports whether the launch began after the other had failed. One request can get some
// of its instances and not the rest, and such a success says nothing about the failure beside it.
func (l *Launch) follows(failure *Launch) bool { return l.Start.Sub(failure.End) > batchSpread }

// standingFailures returns the failures that no later success has cleared, newest first.
func standingFailures(launches []Launch, stillShort bool) []Launch {
	var standing []Launch
	var success *Launch
	for i := range launches {
		switch l := &launches[i]; {
		case l.Succeeded:
			success = cmp.Or(success, l)
		case l.Reason != "" && (success == nil || stillShort && !success.follows(l)):
			standing = append(standing, *l)
		}
	}
	return standing
}
