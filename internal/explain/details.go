package explain

import (
	"fmt"
	"strings"

	"github.com/nodewake/nodewake/internal/text"
)

// title names the pod or the role.
func (x *Explanation) title() string {
	title := fmt.Sprintf("%s %s/%s", x.Kind, x.Namespace, x.Name)
	if len(x.LikePods) > 0 {
		title += fmt.Sprintf(" and %d like it", len(x.LikePods))
	}
	if x.Workload != "" {
		title += ", of " + x.Workload
	}
	if x.Role != "" {
		title += ", role " + x.Role
	}
	return title
}

func (d *Details) writeDetails(b *strings.Builder) {
	if len(d.LikePods) > 0 {
		writeField(b, "also", text.Some(d.LikePods, 3))
	}
	// One pod needs one node, which is not worth a line.
	r := d.Replicas
	several := r != nil && (r.Count != 1 || r.Max != 1)
	if several && r.Max > r.Count {
		writeField(b, "pods", fmt.Sprintf("%d at first, and up to %d", r.Count, r.Max))
	} else if several {
		writeField(b, "pods", fmt.Sprintf("%d at once", r.Count))
	}
	if d.Nodes != nil && (several || d.Role != "" || len(d.LikePods) > 0) {
		writeField(b, "nodes", d.describeNodes())
	}
	for _, note := range d.Notes {
		writeField(b, "note", note)
	}
}

func (d *Details) describeNodes() string {
	c := d.Nodes
	description := fmt.Sprintf("%d needed", c.Needed)
	if c.NeededAtMax > 0 {
		description = fmt.Sprintf("%d needed at first, and up to %d", c.Needed, c.NeededAtMax)
	}
	description += fmt.Sprintf(" (%s on a node of %s); ", text.Count(c.Groups[0].PodsPerNode, "pod"), c.Groups[0].Name)
	limit := fmt.Sprintf("%s may have %d", c.groupNames(), c.Maximum)
	switch {
	case c.Allowed == nil:
		return description + "it is not known whether that many can be had"
	case *c.Allowed && c.NeededAtMax > c.Maximum:
		return description + limit + ", which is enough only at first"
	case *c.Allowed:
		return description + limit + ", which is enough"
	case c.Needed <= c.Maximum:
		return description + limit + ", which is not enough beside the other roles"
	default:
		return description + limit + ", which is not enough, so some pods would wait"
	}
}
