package nodemodel

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
)

// Change says what has changed about a group since its values were learned.
type Change struct {
	InstanceType, Launch, Labels bool
	// DeviceConfig is set if one of the labels that the function DeviceConfig returns has changed.
	DeviceConfig bool
}

// describesSharing matches the labels of GPU feature discovery, as KEY=VALUE, that depend on how GPUs are split or shared.
var describesSharing = regexp.MustCompile(`/mig-|-MIG-|-SHARED|/gpu\.(replicas|sharing-strategy|count)=`)

// DropOutdated removes the learned values that may be wrong after the change.
func (m *Model) DropOutdated(change Change) {
	explained := m.labelsExplainFewerGPUs()
	maps.DeleteFunc(m.Learned, func(key autoscaler.Key, value string) bool {
		name := corev1.ResourceName(key.Name)
		switch {
		case change.InstanceType, change.Launch && DependsOnLaunch(key):
			return true
		case change.DeviceConfig && accelerator.VendorOf(name) != nil:
			return key.Kind == autoscaler.Resource || describesSharing.MatchString(key.Name+"="+value)
		case key.Kind != autoscaler.Resource, name == accelerator.NvidiaGPU && explained:
			return false
		default:
			// A low value could keep the group from getting the node that would show the effect of the change.
			learned, _ := m.Learned.quantity(name)
			return (change.Launch || change.Labels) && learned.Cmp(m.expected(name)) <= 0
		}
	})
}

// DropImplausible removes the learned values that look as if they came from one odd node.
// It is for values with no history: those that are known only from their tags, and that anyone may have edited.
func (m *Model) DropImplausible() {
	// Real nodes have some 5% less memory and disk than is derived for them.
	const leastPlausibleShare = 0.8
	explained := m.labelsExplainFewerGPUs()
	hasHugePages := slices.ContainsFunc(slices.Collect(maps.Keys(m.Learned)), func(key autoscaler.Key) bool {
		return key.Kind == autoscaler.Resource && strings.HasPrefix(key.Name, corev1.ResourceHugePagesPrefix)
	})
	maps.DeleteFunc(m.Learned, func(key autoscaler.Key, _ string) bool {
		name := corev1.ResourceName(key.Name)
		learned, _ := m.Learned.quantity(name)
		expected := m.expected(name)
		switch {
		case key.Kind != autoscaler.Resource || learned.Cmp(expected) >= 0 || name == corev1.ResourcePods:
			return false
		case DependsOnLaunch(key):
			// Huge pages are taken out of memory.
			return name == corev1.ResourceMemory && hasHugePages ||
				learned.AsApproximateFloat64() < leastPlausibleShare*expected.AsApproximateFloat64()
		default:
			return name != accelerator.NeuronCore && (name != accelerator.NvidiaGPU || !explained)
		}
	})
}
