package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/internal/text"
)

// Text renders the report for a terminal of 80 columns.
func (r *Report) Text() string {
	var parts []string
	for _, write := range []func(*strings.Builder){r.writeSummary, r.writeGroups, r.writeWaiting, r.writeHistory, r.writeGaps} {
		var b strings.Builder
		write(&b)
		if b.Len() > 0 {
			parts = append(parts, b.String())
		}
	}
	return strings.Join(parts, "\n")
}

var autoscalerSentences = map[inventory.AutoscalerState]string{
	inventory.AutoscalerRunning:      "The autoscaler is running.",
	inventory.AutoscalerHalted:       "The autoscaler has stopped scaling, because too many nodes are unready.",
	inventory.AutoscalerScaledToZero: "The autoscaler is scaled to zero.",
	inventory.AutoscalerUnavailable:  "The autoscaler has no available pod.",
	inventory.AutoscalerNotFound:     "No autoscaler was found in the cluster.",
	inventory.AutoscalerUnread:       "The autoscaler's state is unknown.",
}

func (r *Report) writeSummary(b *strings.Builder) {
	summary := r.Total.String()
	if pods := countPods(r.Waiting); pods > 0 {
		summary += ", " + text.Count(pods, "pod") + " waiting"
	}
	if r.Cluster != "" {
		summary = "Cluster " + r.Cluster + ": " + summary
	}
	text.Hang(b, "", summary+".")
	steers := "nodewake does not steer: " + text.Clause(r.Steering.Message) + "."
	if r.Steering.Steers() {
		steers = "nodewake steers it."
	} else if r.Steering.Reason == steering.Unknown {
		steers = "Whether nodewake steers is unknown."
	}
	text.Hang(b, "", autoscalerSentences[r.Autoscaler]+" "+steers)
	if r.folded() {
		r.writeLargest(b)
	}
}

// writeLargest covers all groups, where the table shows only some.
func (r *Report) writeLargest(b *strings.Builder) {
	var pools []string
	for _, pool := range slices.SortedStableFunc(slices.Values(r.Pools), func(x, y Pool) int { return y.Total.Nodes - x.Total.Nodes }) {
		if pool.Total.Awake > 0 {
			pools = append(pools, fmt.Sprintf("%s (%s)", pool.Name, text.Count(pool.Total.Nodes, "node")))
		}
	}
	if len(pools) > 0 {
		text.Hang(b, "Pools awake: ", text.Some(pools, maxPools))
	}
	uses := usesByWorkload{}
	for _, g := range r.Groups {
		for _, use := range g.UsedBy {
			uses.add(use)
		}
	}
	if len(uses) > 0 {
		text.Hang(b, "Used by: ", r.some(describeUses(uses.largestFirst())))
	}
}

// String leaves out the figures that are 0.
func (t Totals) String() string {
	clauses := []string{fmt.Sprintf("%d of %s awake", t.Awake, text.Count(t.Groups, "group"))}
	if t.Unhealthy > 0 {
		clauses = append(clauses, fmt.Sprintf("%d unhealthy", t.Unhealthy))
	}
	if t.IdleNodes > 0 {
		clauses = append(clauses, fmt.Sprintf("%s (%d idle)", text.Count(t.Nodes, "node"), t.IdleNodes))
	} else if t.Nodes > 0 {
		clauses = append(clauses, text.Count(t.Nodes, "node"))
	}
	if devices := sum(t.Devices); devices.Total > 0 {
		clauses = append(clauses, fmt.Sprintf("%d/%d devices in use", devices.InUse, devices.Total))
	}
	return strings.Join(clauses, ", ")
}

func countPods(waiting []Waiting) (pods int) {
	for _, w := range waiting {
		pods += len(w.Pods)
	}
	return pods
}

func (r *Report) writeWaiting(b *strings.Builder) {
	if len(r.Waiting) == 0 {
		return
	}
	b.WriteString("Waiting pods\n")
	shown := r.limit(len(r.Waiting), maxWaiting)
	for _, w := range r.Waiting[:shown] {
		heading := fmt.Sprintf("%s: %s for %s", w.Workload, text.Count(len(w.Pods), "pod"), r.age(w.Since))
		if w.Pool != "" {
			heading += ", in pool " + w.Pool
		}
		text.Hang(b, rowIndent, heading)
		text.Hang(b, noteIndent+string(w.Verdict.State)+": ", w.Verdict.Message)
	}
	if rest := r.Waiting[shown:]; len(rest) > 0 {
		byState := map[string]int{}
		for _, w := range rest {
			byState[string(w.Verdict.State)] += len(w.Pods)
		}
		text.Hang(b, rowIndent, fmt.Sprintf("Not shown: %s (%s). Use --all.", text.Count(countPods(rest), "pod"), tally(byState)))
	}
	first := r.Waiting[0]
	text.Hang(b, rowIndent+"More: ", text.Command{"nodewake", "explain", "-n", first.Namespace, first.Pods[0]}.String())
}

// writeGaps says what the report does not cover.
func (r *Report) writeGaps(b *strings.Builder) {
	if empty := r.emptyPools(); len(empty) > 0 {
		text.Hang(b, "Pools with no group: ", r.some(empty))
	}
	for _, omission := range r.LeftOut {
		text.Hang(b, "Note: ", omission.String())
	}
	shown := r.limit(len(r.Unread), maxUnread)
	for _, u := range r.Unread[:shown] {
		text.Hang(b, "Not read: ", r.describeUnread(u))
	}
	if rest := len(r.Unread) - shown; rest > 0 {
		text.Hang(b, "Not read: ", fmt.Sprintf("%d more. Use --all.", rest))
	}
}

func (r *Report) emptyPools() []string {
	if slices.ContainsFunc(r.Unread, func(u Unread) bool { return u.Subject == NodeGroups }) {
		return nil
	}
	var names []string
	for _, pool := range r.Pools {
		if len(pool.Groups) == 0 {
			names = append(names, pool.Name)
		}
	}
	return names
}

func (r *Report) describeUnread(u Unread) string {
	var what string
	switch {
	case u.Subject == Kubernetes:
		what = "Kubernetes, so steering, devices, idle nodes or waiting pods may be missing"
	case u.Subject == ScalingActivities:
		what = "the scaling activities of " + r.some(u.Groups) + ", so their launches are unknown"
	case u.Subject == PlannedSizes:
		what = "the sizes that the provisioner could add, so waiting pods are judged without them"
	case len(u.Groups) > 0:
		what = "some or all that AWS knows of " + r.some(u.Groups)
	default:
		what = "AWS, so launches and history are unknown, and groups may be missing"
	}
	return what + ": " + u.Error + "."
}

func (r *Report) some(names []string) string { return text.Some(names, r.limit(len(names), maxNames)) }

func (r *Report) age(of time.Time) string { return text.Age(of, r.Time) }

// tally writes counts as "3 Blocked, 1 Wakes", from the highest.
func tally[K ~string](counts map[K]int) string {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b K) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	clauses := make([]string, len(keys))
	for i, key := range keys {
		clauses[i] = fmt.Sprintf("%d %s", counts[key], key)
	}
	return strings.Join(clauses, ", ")
}
