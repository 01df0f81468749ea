// Package verdict says what will happen to a pod: it runs, its node is starting, a group would wake for it,
// something blocks it, or nodewake cannot tell. It decides from a snapshot or an inventory, and writes nothing.
package verdict

import (
	"fmt"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/text"
)

// State is the short answer. Its values are public.
type State string

// The states.
const (
	Running  State = "Running"
	Starting State = "Starting"
	Wakes    State = "Wakes"
	Blocked  State = "Blocked"
	Unknown  State = "Unknown"
)

// Verdict is the answer for one pod.
type Verdict struct {
	State  State  `json:"state"`
	Reason Reason `json:"reason"`
	// Message is one sentence.
	Message string `json:"message"`
	// Fix says what to do, if anything. It has no full stop, since it may end with a command or a name to copy.
	Fix string `json:"fix"`
}

// Group is what one group can do for a pod.
type Group struct {
	Name string `json:"name"`
	// Fits is set if a real node of the group could run the pod.
	Fits bool `json:"fits"`
	// Wakes is set if the autoscaler would add a node to the group for the pod, and the group can deliver one.
	Wakes bool `json:"wakes"`
	// Cause and Reason say why the group does not fit or wake, or what is uncertain. Reason ends with the fix, if there is one.
	Cause  Reason `json:"cause,omitempty"`
	Reason string `json:"reason"`
	// Planned is set for a size that the provisioner has yet to create.
	Planned bool `json:"planned,omitempty"`
}

// Result is a verdict with the answer of each group.
type Result struct {
	Verdict

	Groups []Group
	// Quoted names the groups whose reason the verdict gives.
	Quoted []string
	// OtherNodes names the kinds of live node outside any group that could run the pod.
	OtherNodes []string
	// Missing holds the parts that the snapshot was not asked for, and that could change the verdict.
	Missing cluster.Parts
}

// finding is one cause. Its message and fix are clauses with no full stop.
type finding struct {
	reason       Reason
	message, fix string
}

func found(reason Reason, format string, args ...any) *finding {
	return &finding{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (f *finding) withFix(format string, args ...any) *finding {
	f.fix = fmt.Sprintf(format, args...)
	return f
}

// after returns a copy whose message begins with the given words.
func (f *finding) after(words string) *finding {
	return &finding{reason: f.reason, message: words + f.message, fix: f.fix}
}

func (f *finding) verdict(state State) Verdict {
	return Verdict{State: state, Reason: f.reason, Message: text.Sentence(f.message), Fix: text.Capitalize(f.fix)}
}
