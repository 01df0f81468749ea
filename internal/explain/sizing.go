package explain

import (
	"fmt"
	"slices"

	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/internal/verdict"
)

// countNodes fills in how many nodes each role, and each set of like pods, needs.
func (r Report) countNodes(inv *inventory.Inventory) {
	if inv == nil {
		return
	}
	entries := map[string]*inventory.Entry{}
	for i := range inv.Entries {
		if entry := &inv.Entries[i]; entry.Kind != inventory.Ungrouped {
			entries[entry.Name] = entry
		}
	}
	for len(r) > 0 {
		// The roles of one workload follow each other.
		roles := 1
		for roles < len(r) && r[0].subject.source != nil && r[roles].subject.source == r[0].subject.source {
			roles++
		}
		r[:roles].countTogether(entries)
		r = r[roles:]
	}
}

func (r Report) countTogether(entries map[string]*inventory.Entry) {
	// required holds the roles that cannot wait for other pods to finish.
	var required []*Explanation
	// wanted has the pods that each of them asks for, and least the fewest that it can do with.
	var wanted, least []share
	for i := range r {
		x := &r[i]
		pods, atMax := 1+len(x.LikePods), 0
		if x.Replicas != nil {
			pods, atMax = x.Replicas.Count, x.Replicas.Max
		}
		if x.pod == nil || x.Node != "" || x.Replicas == nil && pods == 1 {
			continue
		}
		d := newDemand(x, entries)
		if len(d.groups) == 0 {
			continue
		}
		x.Nodes = d.count(pods, atMax)
		_, left := d.nodesFor(pods)
		x.Nodes.Allowed = d.allowed(left > 0)
		if x.Replicas != nil && x.Replicas.Min > 0 {
			required = append(required, x)
			wanted = append(wanted, share{d, pods})
			least = append(least, share{d, x.Replicas.Min})
		}
	}
	exceeded := exceedMaximums(wanted)
	if !slices.Contains(exceeded, true) {
		return
	}
	for i, tooFew := range exceedMaximums(least) {
		x := required[i]
		x.Nodes.Allowed = wanted[i].allowed(exceeded[i] || tooFew)
		if tooFew && !least[i].elsewhere && x.Verdict.State != verdict.Blocked {
			x.Verdict, x.Stranded, x.quoted = tooFewNodes(least[i], x.Nodes), true, nil
		}
	}
}

func (d *demand) allowed(exceeded bool) *bool {
	if exceeded && d.elsewhere {
		return nil
	}
	return new(!exceeded)
}

func tooFewNodes(s share, count *NodeCount) verdict.Verdict {
	needed, left := s.nodesFor(s.pods)
	v := verdict.Verdict{State: verdict.Blocked, Reason: verdict.TooFewNodes}
	v.Message = fmt.Sprintf("Running %s at once takes %s, but %s may have only %d",
		text.Count(s.pods, "pod"), text.Count(needed, "node"), count.groupNames(), count.Maximum)
	first := s.groups[0]
	if left == 0 {
		v.Message += ", and the workload's other roles need some of them."
		v.Fix = fmt.Sprintf("Raise the maximum size of group %s to hold all the roles, or run fewer replicas", first.Name)
		return v
	}
	v.Message += "."
	v.Fix = fmt.Sprintf("Raise the maximum size of group %s to at least %d, or run fewer replicas",
		first.Name, first.MaxNodes+divideUp(left, first.podsPerNode))
	return v
}

func (c *NodeCount) groupNames() string {
	if len(c.Groups) == 1 {
		return "group " + c.Groups[0].Name
	}
	names := make([]string, len(c.Groups))
	for i, group := range c.Groups {
		names[i] = group.Name
	}
	return "groups " + text.Some(names, 3)
}
