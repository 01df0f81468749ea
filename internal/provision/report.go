package provision

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/text"
)

// PoolReport is one pool's sizes.
type PoolReport struct {
	Name string `json:"name"`
	From string `json:"from,omitempty"`
	// Family is the first of Families. That list and CapacityTypes are in order, the best first.
	Family        string                   `json:"family,omitempty"`
	Families      []string                 `json:"families,omitempty"`
	CapacityTypes []ekstypes.CapacityTypes `json:"capacityTypes,omitempty"`
	Sizes         []SizeReport             `json:"sizes"`
	// MaxVCPUs is what the pool has with every group of every size at its maximum.
	MaxVCPUs int64 `json:"maxVCPUs"`
	// Error says why the pool is refused. Its groups are then left as they are.
	Error string `json:"error,omitempty"`
}

// SizeReport is one size of a pool.
type SizeReport struct {
	InstanceType string                        `json:"instanceType"`
	CapacityType ekstypes.CapacityTypes        `json:"capacityType"`
	VCPUs        int64                         `json:"vCPUs"`
	MemoryMiB    int64                         `json:"memoryMiB"`
	Accelerators map[corev1.ResourceName]int64 `json:"accelerators,omitempty"`
	// Groups names the groups that the size has when it is present.
	Groups []string `json:"groups"`
	// Present is set if the pool has the size once the plan is carried out.
	Present bool `json:"present"`
	// Nodes is how many the size's groups have been asked for.
	Nodes int32 `json:"nodes"`
}

func (pl *pool) report() PoolReport {
	if pl.err != nil {
		return PoolReport{Name: pl.name, Sizes: []SizeReport{}, Error: pl.err.Error()}
	}
	listed := pl.catalog
	report := PoolReport{
		Name: pl.name, From: listed.From.Name, MaxVCPUs: listed.MaxVCPUs(),
		Family: listed.Families[0], Families: listed.Families, CapacityTypes: listed.CapacityTypes,
	}
	for _, size := range pl.sizes {
		row := SizeReport{
			InstanceType: size.Name, CapacityType: size.CapacityType, Present: size.kept,
			VCPUs: size.VCPUs, MemoryMiB: size.MemoryMiB, Accelerators: size.Accelerators,
		}
		for _, d := range size.groups {
			name, existing := d.spec.Name, d.existing()
			if len(existing) > 0 {
				name = existing[0].Name
			}
			for _, g := range existing {
				row.Nodes += g.desired()
			}
			row.Groups = append(row.Groups, name)
		}
		report.Sizes = append(report.Sizes, row)
	}
	return report
}

// Problems counts what keeps the cluster from matching the config.
func (p *Plan) Problems() (count int) {
	add := func(problem bool) {
		if problem {
			count++
		}
	}
	for _, pool := range p.Pools {
		add(pool.Error != "")
	}
	for _, action := range p.Actions {
		add(action.Held != "" || action.Error != "")
	}
	for _, note := range p.Notes {
		add(note.Problem)
	}
	return count
}

// Text renders the plan pool by pool.
func (p *Plan) Text() string {
	var b strings.Builder
	orphaned := p.poolsWithFindings()
	for _, pool := range p.Pools {
		orphaned.Delete(pool.Name)
		pool.write(&b)
		p.writeFindings(&b, pool.Name)
	}
	for _, name := range sets.List(orphaned) {
		fmt.Fprintf(&b, "Pool %s is no longer provisioned\n", name)
		p.writeFindings(&b, name)
	}
	count, verb := 0, "Would make"
	for _, a := range p.Actions {
		if a.Done || !p.Applied && a.Held == "" {
			count++
		}
	}
	if p.Applied {
		verb = "Made"
	}
	fmt.Fprintf(&b, "%s %s. The pools allow at most %d vCPUs.\n", verb, text.Count(count, "change"), p.MaxVCPUs)
	if slices.ContainsFunc(p.Actions, func(a *Action) bool { return a.Verb == Close }) {
		b.WriteString("A later pass deletes the closed groups that are still empty.\n")
	}
	return b.String()
}

func (p *Plan) poolsWithFindings() sets.Set[string] {
	names := sets.New[string]()
	for _, a := range p.Actions {
		names.Insert(a.Pool)
	}
	for _, note := range p.Notes {
		names.Insert(note.Pool)
	}
	return names
}

func (r *PoolReport) write(b *strings.Builder) {
	if r.Error != "" {
		fmt.Fprintf(b, "Pool %s is refused\n", r.Name)
		text.Hang(b, "  error: ", r.Error)
		return
	}
	fmt.Fprintf(b, "Pool %s: %s, copied from %s, at most %d vCPUs\n", r.Name, strings.Join(r.Families, " then "), r.From, r.MaxVCPUs)
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  SIZE\tVCPUS\tMEMORY\tDEVICES\tGROUPS\tNODES\tSTATE")
	for _, size := range r.Sizes {
		name, state, devices := size.InstanceType, "when needed", "-"
		if len(r.CapacityTypes) > 1 {
			name += " " + string(size.CapacityType)
		}
		if size.Present {
			state = "present"
		}
		if len(size.Accelerators) > 0 {
			devices = fmt.Sprint(slices.Min(slices.Collect(maps.Values(size.Accelerators))))
		}
		fmt.Fprintf(table, "  %s\t%d\t%gGi\t%s\t%d\t%d\t%s\n",
			name, size.VCPUs, float64(size.MemoryMiB)/1024, devices, len(size.Groups), size.Nodes, state)
	}
	_ = table.Flush()
}

func (p *Plan) writeFindings(b *strings.Builder, pool string) {
	for _, a := range p.Actions {
		if a.Pool != pool {
			continue
		}
		text.Hang(b, fmt.Sprintf("  %-6s ", a.Verb), a.Group+": "+a.Reason)
		switch {
		case a.Error != "":
			text.Hang(b, "         failed: ", a.Error)
		case a.Held != "":
			text.Hang(b, "         held: ", a.Held)
		case a.Overtaken:
			text.Hang(b, "         dropped: ", "the group changed in the meantime, or EKS is still changing it")
		}
	}
	for _, note := range p.Notes {
		lead := "  note   "
		if note.Problem {
			lead = "  error  "
		}
		if note.Pool == pool {
			text.Hang(b, lead, note.Subject+": "+note.Message)
		}
	}
	b.WriteString("\n")
}
