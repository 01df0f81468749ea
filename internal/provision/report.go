package provision

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/text"
)

// PoolReport is one pool's sizes.
type PoolReport struct {
	Name   string       `json:"name"`
	From   string       `json:"from,omitempty"`
	Family string       `json:"family,omitempty"`
	Sizes  []SizeReport `json:"sizes"`
	// MaxVCPUs is what the pool has with every group of every size at its maximum.
	MaxVCPUs int64 `json:"maxVCPUs"`
	// Error says why the pool is refused. Its groups are then left as they are.
	Error string `json:"error,omitempty"`
}

// SizeReport is one size of a pool.
type SizeReport struct {
	InstanceType string                        `json:"instanceType"`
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

func (pl *pool) report(l *catalog.Pool) PoolReport {
	report := PoolReport{Name: l.Config.Name, From: l.From.Name, Family: l.Family, MaxVCPUs: l.MaxVCPUs()}
	for _, r := range pl.sizes {
		size := SizeReport{InstanceType: r.Name, VCPUs: r.VCPUs, MemoryMiB: r.MemoryMiB, Accelerators: r.Accelerators, Present: r.kept}
		for _, d := range r.groups {
			if size.Groups = append(size.Groups, d.spec.Name); d.current != nil {
				size.Nodes += d.current.desired()
			}
		}
		report.Sizes = append(report.Sizes, size)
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
	told := map[string]bool{}
	for _, pool := range p.Pools {
		told[pool.Name] = true
		pool.write(&b)
		p.writeFindings(&b, pool.Name)
	}
	for _, name := range p.poolsNamed() {
		if !told[name] {
			fmt.Fprintf(&b, "Pool %s is no longer provisioned\n", name)
			p.writeFindings(&b, name)
		}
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

func (p *Plan) poolsNamed() []string {
	names := map[string]bool{}
	for _, a := range p.Actions {
		names[a.Pool] = true
	}
	for _, note := range p.Notes {
		names[note.Pool] = true
	}
	return slices.Sorted(maps.Keys(names))
}

func (r *PoolReport) write(b *strings.Builder) {
	if r.Error != "" {
		fmt.Fprintf(b, "Pool %s is refused\n", r.Name)
		text.Hang(b, "  error: ", r.Error)
		return
	}
	fmt.Fprintf(b, "Pool %s: %s, copied from %s, at most %d vCPUs\n", r.Name, r.Family, r.From, r.MaxVCPUs)
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  SIZE\tVCPUS\tMEMORY\tDEVICES\tGROUPS\tNODES\tSTATE")
	for _, size := range r.Sizes {
		state, devices := "when needed", "-"
		if size.Present {
			state = "present"
		}
		if len(size.Accelerators) > 0 {
			devices = fmt.Sprint(slices.Min(slices.Collect(maps.Values(size.Accelerators))))
		}
		fmt.Fprintf(table, "  %s\t%d\t%gGi\t%s\t%d\t%d\t%s\n",
			size.InstanceType, size.VCPUs, float64(size.MemoryMiB)/1024, devices, len(size.Groups), size.Nodes, state)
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
			text.Hang(b, "         dropped: ", errOvertaken.Error())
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
