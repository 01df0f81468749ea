package autoscaler

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
)

// Totals is what a cluster's nodes add up to.
type Totals struct {
	nodes, cores, memory int64
	// gpus goes by the value of the accelerator label.
	gpus map[string]int64
}

// Add counts one node.
func (t *Totals) Add(labels map[string]string, capacity corev1.ResourceList) {
	if t.gpus == nil {
		t.gpus = map[string]int64{}
	}
	gpus := capacity[accelerator.NvidiaGPU]
	t.nodes++
	t.cores += capacity.Cpu().Value()
	t.memory += capacity.Memory().Value()
	t.gpus[labels[LabelAccelerator]] += gpus.Value()
}

// HasLimits reports whether a flag limits the size of the whole cluster.
func (f Flags) HasLimits() bool {
	return len(f["max-nodes-total"])+len(f["cores-total"])+len(f["memory-total"])+len(f["gpu-total"]) > 0
}

// LimitReached returns the flag, with its value, that forbids one more such node. It is empty if there is none.
func (f Flags) LimitReached(used Totals, labels map[string]string, capacity corev1.ResourceList) string {
	const gibibyte = 1 << 30
	for _, limit := range []struct {
		flag  string
		after int64
	}{
		{"max-nodes-total", used.nodes + 1},
		{"cores-total", used.cores + capacity.Cpu().Value()},
		{"memory-total", (used.memory + capacity.Memory().Value() + gibibyte - 1) / gibibyte},
	} {
		// Only the number of nodes has no limit at 0.
		value := f.Last(limit.flag)
		if most, ok := maximumOf(value); ok && value != "0" && limit.after > most {
			return "--" + limit.flag + "=" + value
		}
	}
	gpus, model := capacity[accelerator.NvidiaGPU], labels[LabelAccelerator]
	for _, value := range f["gpu-total"] {
		if most, ok := maximumOf(value); ok && strings.HasPrefix(value, model+":") && used.gpus[model]+gpus.Value() > most {
			return "--gpu-total=" + value
		}
	}
	return ""
}

// maximumOf reads the last number of a value such as 0:64.
func maximumOf(value string) (int64, bool) {
	most, err := strconv.ParseInt(value[strings.LastIndexByte(value, ':')+1:], 10, 64)
	return most, err == nil
}

// GroupLimitReached is LimitReached for --nodes=MIN:MAX:NAME, which takes the place of the group's own maximum.
func (f Flags) GroupLimitReached(asg string, size int) string {
	for _, value := range f["nodes"] {
		sizes, named := strings.CutSuffix(value, ":"+asg)
		if most, ok := maximumOf(sizes); named && ok && int64(size) >= most {
			return "--nodes=" + value
		}
	}
	return ""
}
