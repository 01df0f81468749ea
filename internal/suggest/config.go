package suggest

import (
	"fmt"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"go.yaml.in/yaml/v3"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
)

// Config returns a commented config for a cluster's groups. It fails if a group could not be read.
// The snapshot's autoscaler, if it has one, names further start-up taints.
func Config(clusterName string, s *cluster.Snapshot, leftOut []cluster.Omission) (string, error) {
	if err := s.NodeGroups.Err; err != nil {
		return "", err
	}
	var usable []*group
	for _, g := range s.Groups {
		if err := g.Unread(); err != nil {
			return "", fmt.Errorf("node group %q: %w", g.Name, err)
		}
		if g.IsOpen() && catalog.Closing(g.Group) == "" {
			usable = append(usable, newGroup(g.Plan.Model, s.Autoscaler.Flags))
		}
	}
	pools, rest := suggestPools(usable)

	var w writer
	w.comment("", "Made by nodewake init from the labels and taints of %s. Read it through, then check it with nodewake doctor --config FILE.",
		text.Count(len(usable), "node group"))
	w.line("apiVersion: %s", config.APIVersion)
	w.line("kind: %s", config.Kind)
	w.line("cluster: %s", scalar(clusterName))
	w.line("")
	w.comment("", "To see first what would happen, changing no placement and no tag:")
	w.line("# mode: audit")
	w.line("")
	for _, omission := range leftOut {
		w.comment("", "%s", omission)
		w.line("")
	}
	if s.Config.Sync.SelfManaged {
		w.line("sync:\n  selfManaged: true\n")
	}
	switch {
	case len(usable) == 0:
		w.comment("", "Found no group to make a pool from.")
		w.line("pools: []")
	case len(pools) == 0:
		w.comment("", "No group has accelerators or taints, or is marked for system pods, so no pod needs routing.")
		w.line("pools: []")
	default:
		w.comment("", "A pod gets the first pool that matches, unless the label %s, on it or on its namespace, names another. "+
			"It is pinned only if the pool could run it.", routing.PoolLabel)
		w.line("pools:")
	}
	for i := range pools {
		w.pool(&pools[i])
	}
	if len(pools) > 0 && len(rest) > 0 {
		w.comment("", "Any pod may run on %s, with no pool.", describe(rest))
	}
	return strings.TrimRight(w.String(), "\n") + "\n", nil
}

type writer struct{ strings.Builder }

func (w *writer) line(format string, args ...any) { fmt.Fprintf(w, format+"\n", args...) }

func (w *writer) comment(indent, format string, args ...any) {
	oneLine := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	for line := range strings.SplitSeq(wordwrap.WrapString(oneLine, uint(text.Width-len(indent+"# "))), "\n") {
		w.line("%s# %s", indent, line)
	}
}

func (w *writer) pool(p *pool) {
	if p.match == nil {
		w.comment("  ", "%s. Pods ask for it with the label %s: %s.", describe(p.groups), routing.PoolLabel, scalar(p.name))
	} else {
		w.comment("  ", "%s.", describe(p.groups))
	}
	w.line("  - name: %s", scalar(p.name))
	switch {
	case p.match == nil:
	case p.match.Resources != nil:
		w.line("    match:\n      - resources: [%q]", p.match.Resources[0])
	default:
		w.line("    match:\n      - namespaces: [%s]", p.match.Namespaces[0])
	}
	if p.selector == nil {
		w.comment("    ", "No lasting label marks only these nodes, so the pool pins nothing. To pin, give them one and name it here:")
		w.line("    # nodeSelector: {usage: %s}", scalar(p.name))
	} else {
		w.line("    nodeSelector:")
	}
	for _, key := range byPreference(p.selector) {
		w.line("      %s: %s", scalar(key), scalar(p.selector[key]))
	}
	if len(p.tolerations) > 0 {
		w.line("    tolerations:")
	}
	for _, t := range p.tolerations {
		w.line("      - key: %s\n        operator: %s", scalar(t.Key), t.Operator)
		if t.Value != "" {
			w.line("        value: %s", scalar(t.Value))
		}
		w.line("        effect: %s", t.Effect)
	}
	w.preferences(p.prefer)
	w.line("")
}

func (w *writer) preferences(order config.Preferences) {
	if len(order) == 0 {
		return
	}
	w.comment("    ", "The order in which groups are tried: spot first, then fewer accelerators. Groups that match no entry come last.")
	w.line("    prefer:")
	for _, entry := range order {
		var fields []string
		if entry.CapacityTypes != nil {
			fields = append(fields, "capacityTypes: "+list(entry.CapacityTypes))
		}
		if entry.InstanceTypes != nil {
			fields = append(fields, "instanceTypes: "+list(entry.InstanceTypes))
		}
		w.line("      - %s", strings.Join(fields, "\n        "))
	}
}

func list[T ~string](values []T) string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = scalar(string(value))
	}
	return "[" + strings.Join(words, ", ") + "]"
}

// scalar writes a name or a label's value so that YAML 1.1 and 1.2 both read it as text.
func scalar(value string) string {
	encoded, _ := yaml.Marshal(value) // Text always encodes.
	return strings.TrimSuffix(string(encoded), "\n")
}

func describe(groups []*group) string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.Name
		if g.Type() != nil {
			names[i] += " (" + g.Type().Name + ")"
		}
	}
	return text.Some(names, 8)
}
