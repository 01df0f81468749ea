package wake

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/internal/text"
)

// The reasons of events.
const (
	ReasonWaking       = "Waking"
	ReasonLaunchFailed = "LaunchFailed"
	ReasonNodeStarting = "NodeStarting"
	ReasonAwaitingRoom = "AwaitingRoom"
	ReasonCannotWake   = "CannotWake"
	ReasonLeft         = "LeftToAutoscaler"
)

// maxToldPerPool bounds the pods of one pool that get events. The oldest come first.
const maxToldPerPool = 100

// Event is an event for a waiting pod.
type Event struct {
	Pod                   *corev1.Pod
	Type, Reason, Message string
}

func (d *decision) planEvents() {
	told := map[string]int{}
	for _, p := range d.pods {
		// What is said on old news from AWS may be wrong a moment later.
		if p.config == nil || p.shape == nil || p.step == Deciding || !p.readSince(d.now.Add(-2*pollSlow)) {
			continue
		}
		told[p.pool]++
		if told[p.pool] <= maxToldPerPool {
			d.tellTrouble(p)
			d.tellStep(p)
		}
	}
}

func eventKey(reason, subject string) string { return reason + " " + subject }

// tell adds an event, unless the pod has had one with the same reason and subject.
func (d *decision) tell(p *pod, eventType, reason, subject, message string) {
	if key := eventKey(reason, subject); !slices.Contains(p.told, key) {
		p.told = append(slices.Clip(p.told), key)
		d.plan.Events = append(d.plan.Events, Event{Pod: p.Object, Type: eventType, Reason: reason, Message: message})
	}
}

func (d *decision) tellTrouble(p *pod) {
	if p.trouble == nil || p.room != nil {
		return
	}
	next := "The autoscaler goes on at its own pace."
	if p.step == NoHealthyGroup {
		next = "No other healthy group fits the pod."
	} else if len(p.standInGroups) > 0 {
		next = "Trying " + describe(p.standInGroups) + " next."
	}
	d.tell(p, corev1.EventTypeWarning, ReasonLaunchFailed, p.trouble.SeenOn+" "+string(p.trouble.Reason),
		fmt.Sprintf("Node group %s could not deliver a node (%s): %s. %s", p.trouble.SeenOn, p.trouble.Reason, p.trouble.Message, next))
}

func (d *decision) tellStep(p *pod) {
	groups := strings.Join(p.stepGroups, " ")
	switch {
	case p.step == Asking && len(p.standInGroups) > 0:
		d.tell(p, corev1.EventTypeNormal, ReasonWaking, groups, "Asking the autoscaler for a node in "+describe(p.stepGroups)+".")
	case p.step == Asking && d.State.Reason == steering.StandInsRefused:
		d.tell(p, corev1.EventTypeWarning, ReasonLeft, string(d.State.Reason), leftBecause(d.State.Message))
	case p.step == AwaitingLaunch:
		d.tell(p, corev1.EventTypeNormal, ReasonWaking, groups, "AWS has been asked for a node in "+describe(p.stepGroups)+".")
	case p.step == AwaitingNode:
		d.tell(p, corev1.EventTypeNormal, ReasonNodeStarting, groups, "A node is starting in "+describe(p.stepGroups)+".")
	case p.step == AwaitingTermination && p.action == hold:
		d.tell(p, corev1.EventTypeNormal, ReasonAwaitingRoom, "",
			fmt.Sprintf("Terminating pods will free room on node %s, so no node is started for up to %s.", p.room.node.Name, terminationWait))
	case p.step == NoGroup || p.step == NoHealthyGroup:
		d.tellVerdict(p)
	case d.State.Steers() && p.step.givesUp() && p.wantedHelp():
		d.tell(p, corev1.EventTypeWarning, ReasonLeft, string(p.step), leftBecause(d.cause(p)))
	}
}

// wantedHelp reports whether being left alone makes a difference that the pod's owner should know of.
func (p *pod) wantedHelp() bool {
	switch p.step {
	case Unsteerable, TooMany:
		return p.room == nil && (p.hasPreference() || p.trouble != nil)
	case NotTaken:
		// A DRA driver may simply not have published the node's devices yet.
		return p.claimed.count == 0 && (p.hasPreference() || p.launched)
	default:
		return true
	}
}

func leftBecause(cause string) string {
	return "nodewake leaves the pod to the autoscaler, because " + cause + "."
}

func (d *decision) cause(p *pod) string {
	switch p.step {
	case Unsteerable:
		return p.obstacle
	case NotTaken:
		return "a node that should suit it has not taken it"
	case HeldTooLong:
		return fmt.Sprintf("it has been held for the whole startTimeout of %s", p.config.StartLimit())
	case Unanswered:
		return "the autoscaler did not act on a stand-in for " + describe(p.stepGroups)
	case LaunchStalled:
		return "AWS has not answered the request for a node in " + describe(p.stepGroups)
	case TooMany:
		return fmt.Sprintf("more than %d pods are waiting", MaxPods)
	default:
		// The other pod may belong to another tenant. So it is never named, and its claims only within its own namespace.
		cause := d.cause(p.blocker)
		if p.blocker.step == Unsteerable && p.blocker.namesClaim && p.blocker.Object.Namespace != p.Object.Namespace {
			cause = "a stand-in cannot carry one of its claims"
		}
		return "another pod waits for the same node groups, and cannot be steered: " + cause
	}
}

func describe(groups []string) string {
	if len(groups) == 1 {
		return "node group " + groups[0]
	}
	return "one of the node groups " + text.Some(groups, 5)
}
