package status

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/text"
)

// unknown stands for a figure that could not be read.
const unknown = "?"

func (r *Report) writeGroups(b *strings.Builder) {
	t, shown := table{header: []string{"GROUP", "TYPE", "ZONE", "NODES", "DEVICES", "HEALTH"}}, r.groupsToShow()
	for _, s := range r.sections(shown) {
		t.paragraph("", s.title+": "+s.total.String())
		for _, g := range s.rows {
			t.row(g.Name, typeCell(g), firstOf(g.Zones), figure(g.Nodes)+"/"+figure(g.Max), devicesCell(g), healthCell(g))
			r.noteHealth(&t, g)
			r.noteUse(&t, g)
			r.noteIdle(&t, g)
		}
		if len(s.above) > 0 {
			t.paragraph(rowIndent+"Listed above: ", r.some(s.above))
		}
	}
	if rest := slices.DeleteFunc(slices.Clone(r.Groups), shown.Has); len(rest) > 0 {
		summary, faults := totalsOf(rest).String(), map[string]int{}
		for _, g := range rest {
			if g.Health.State == Unhealthy {
				faults[healthCell(g)]++
			}
		}
		if len(faults) > 0 {
			summary += ". Health: " + tally(faults)
		}
		t.paragraph("Not shown: ", summary+". Use --pool NAME or --all.")
	}
	t.write(b)
}

func figure(value *int) string {
	if value == nil {
		return unknown
	}
	return strconv.Itoa(*value)
}

// firstOf writes the first name, and how many more there are.
func firstOf(names []string) string {
	switch len(names) {
	case 0:
		return unknown
	case 1:
		return names[0]
	default:
		return fmt.Sprintf("%s+%d", names[0], len(names)-1)
	}
}

func typeCell(g *Group) string {
	if g.CapacityType == config.Spot {
		return firstOf(g.InstanceTypes) + " spot"
	}
	return firstOf(g.InstanceTypes)
}

func devicesCell(g *Group) string {
	switch devices := sum(g.Devices); {
	case devices.Total > 0:
		return fmt.Sprintf("%d/%d", devices.InUse, devices.Total)
	case g.useUnknown:
		return unknown
	default:
		return "-"
	}
}

func healthCell(g *Group) string {
	if h := g.Health; len(h.Problems) > 0 {
		return string(h.Problems[0].Reason)
	}
	return string(g.Health.State)
}

func (r *Report) noteHealth(t *table, g *Group) {
	h := g.Health
	if h.Message != "" {
		t.paragraph(noteIndent+"cause: ", h.Message)
	}
	explained := h.LastFailure == nil
	for _, p := range h.Problems {
		explained = explained || p == *h.LastFailure
		switch {
		case !isFault(p): // The row already shows that the group is full.
		case p.SeenOn == "":
			t.paragraph(noteIndent+"cause: ", p.Message)
		case p.SeenOn == g.Name:
			t.paragraph(noteIndent+"cause: ", fmt.Sprintf("a launch failed %s ago: %s", r.age(p.Time), r.brief(p.Message)))
		default:
			t.paragraph(noteIndent+"cause: ", fmt.Sprintf("a launch of %s failed %s ago: %s", p.SeenOn, r.age(p.Time), r.brief(p.Message)))
		}
	}
	if p := h.LastFailure; !explained {
		t.paragraph(noteIndent+"last launch: ", fmt.Sprintf("failed %s ago: %s", r.age(p.Time), r.brief(p.Message)))
	}
	for _, issue := range h.Issues {
		t.paragraph(noteIndent+"EKS: ", r.brief(issue))
	}
}

// brief cuts AWS's words after the sentences that fill about two lines. The rest is general advice.
func (r *Report) brief(message string) string {
	const enough = 100
	if r.unfolded || len(message) <= enough {
		return message
	}
	rest, _, _ := strings.Cut(message[enough:], ". ")
	return message[:enough] + rest
}

var stageWords = map[health.Stage]string{
	health.Joining: "joining", health.NotReady: "not ready", health.AwaitingDevice: "with no device yet",
}

func (r *Report) noteUse(t *table, g *Group) {
	stages := map[string]int{}
	if g.Unlaunched > 0 {
		stages["not launched yet"] = g.Unlaunched
	}
	for _, instance := range g.Starting {
		stages[stageWords[instance.Stage]]++
	}
	if len(stages) > 0 {
		t.paragraph(noteIndent+"starting: ", tally(stages))
	}
	users := describeUses(g.UsedBy)
	if len(users) > 0 && r.folded() {
		t.paragraph(noteIndent+"used by: ", text.Some(users, 1))
	} else if len(users) > 0 {
		t.paragraph(noteIndent+"used by: ", r.some(users))
	}
	if g.WaitingPods > 0 && !r.folded() {
		t.paragraph(noteIndent+"fits: ", text.Count(g.WaitingPods, "waiting pod"))
	}
}

func describeUses(uses []Use) []string {
	described := make([]string, len(uses))
	for i, use := range uses {
		amount := text.Count(use.Pods, "pod")
		if use.Devices > 0 {
			amount = text.Count(int(use.Devices), "device")
		}
		described[i] = fmt.Sprintf("%s (%s)", use.Workload, amount)
	}
	return described
}

// noteIdle has one note for the nodes that are in the same state.
func (r *Report) noteIdle(t *table, g *Group) {
	var states []string
	nodes, pods := map[string][]string{}, map[string][]string{}
	for _, idle := range g.Idle {
		state := r.describeIdle(idle)
		if nodes[state] == nil {
			states = append(states, state)
		}
		nodes[state] = append(nodes[state], idle.Node)
		for _, keeper := range idle.KeptBy {
			pods[state] = append(pods[state], keeper.Pods...)
		}
	}
	slices.SortStableFunc(states, func(a, b string) int { return len(nodes[b]) - len(nodes[a]) })
	left := len(g.Idle)
	for _, state := range states[:r.limit(len(states), maxNames)] {
		note := text.Some(nodes[state], r.limit(len(nodes[state]), 1)) + ": " + state
		if len(pods[state]) > 0 {
			note += " (" + r.some(pods[state]) + ")"
		}
		t.paragraph(noteIndent+"idle: ", note)
		left -= len(nodes[state])
	}
	if left > 0 {
		t.paragraph(noteIndent+"idle: ", fmt.Sprintf("%d more. Use --all.", left))
	}
}

func (r *Report) describeIdle(idle IdleNode) string {
	switch {
	case idle.State == Removing:
		return "being removed"
	case idle.State == Kept:
		var keepers []string
		for _, keeper := range idle.KeptBy {
			keepers = append(keepers, keeper.Message)
		}
		return "kept by " + strings.Join(keepers, ", and by ")
	case idle.State == Unmarked:
		timeout := time.Duration(*idle.TimeoutSeconds) * time.Second
		return "goes " + duration.HumanDuration(timeout) + " after the autoscaler finds it unneeded"
	case idle.State == IdleUnknown:
		return "when it goes is unknown"
	case idle.GoesAt.IsZero():
		return "unneeded for " + r.age(idle.UnneededSince) + "; its timeout is unknown"
	case idle.GoesAt.After(r.Time):
		return "goes in " + duration.ShortHumanDuration(idle.GoesAt.Sub(r.Time))
	default:
		return "was due to go " + duration.ShortHumanDuration(r.Time.Sub(idle.GoesAt)) + " ago; the autoscaler may be pausing after a scale-up"
	}
}
