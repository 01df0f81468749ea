package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// Labels returns the labels of the pool's groups of one instance type and capacity type.
func (p *Pool) Labels(t *cloud.InstanceType, capacityType ekstypes.CapacityTypes) map[string]string {
	labels := map[string]string{config.BalanceLabel: Name(p.Config.Name, t.Name, p.capacitySuffix(capacityType))}
	if t.Accelerators[accelerator.NvidiaGPU] > 0 && t.WholeGPUs > 0 && offersWholeGPUs(p.Config) {
		labels[autoscaler.LabelAccelerator] = accelerator.LabelValue(accelerator.NvidiaGPU, t.GPUModel)
	}
	maps.Copy(labels, p.Config.GroupLabels())
	return labels
}

// offersWholeGPUs is false where nodes may offer GPUs only as slices or claims. With the accelerator label,
// the autoscaler would wait for ever for such a node to become ready.
func offersWholeGPUs(pool *config.Pool) bool {
	if accelerator.AsksForMIG(pool.GroupLabels()) {
		return false
	}
	return !slices.ContainsFunc(pool.Match, func(m config.Match) bool {
		sliced := slices.ContainsFunc(m.Resources, func(g config.Glob) bool { return strings.HasPrefix(string(g), "nvidia.com/") })
		return m.DeviceClasses != nil || sliced && !m.Resources.Match(string(accelerator.NvidiaGPU))
	})
}

// taints returns the taints of the pool's groups. Where any value of the GPU taint would do, a new pool gets "present",
// the only one that NVIDIA's chart lets its feature discovery tolerate. A pool whose groups have "true" keeps that.
func (p *Pool) taints(groups []*cloud.Group) []corev1.Taint {
	isDefault := func(t corev1.Taint) bool {
		return t.Key == string(accelerator.NvidiaGPU) && t.Value == config.AnyTaintValue
	}
	selector := labels.ValidatedSetSelector(p.Config.GroupLabels())
	exported := slices.DeleteFunc(slices.Clone(groups), func(g *cloud.Group) bool {
		return !isExported(g) || !selector.Matches(labels.Set(g.Nodegroup.Labels))
	})
	inUse := slices.ContainsFunc(slices.Concat(p.owned, exported), func(g *cloud.Group) bool {
		return slices.ContainsFunc(g.DeclaredTaints(), isDefault)
	})
	stated := slices.ContainsFunc(p.Config.Tolerations, func(t corev1.Toleration) bool {
		return isDefault(corev1.Taint{Key: t.Key, Value: t.Value})
	})
	taints := p.Config.GroupTaints()
	for i, taint := range taints {
		if isDefault(taint) && !inUse && !stated {
			taints[i].Value = "present"
		}
	}
	return taints
}

// contradicted names a label of the selector that a group cannot set and its nodes do not have.
func contradicted(selector, node map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if node[key] != selector[key] {
			return fmt.Errorf("the nodeSelector wants %s=%s, but the pool's %s nodes would have %q",
				key, selector[key], node[corev1.LabelInstanceTypeStable], node[key])
		}
	}
	return nil
}
