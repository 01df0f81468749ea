package routing

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

// verification holds what the checks of one pin share.
type verification struct {
	pod     *corev1.Pod
	pin     *Additions
	inv     *inventory.Inventory
	volumes []fit.Volume
	// pinned is the pod with the pin and its volumes.
	pinned *fit.Pod
}

// Verify says how the pin's selector and tolerations could strand the pod, going by the inventory.
// The hazard is empty if they could not. The message is a clause whose subject is the pod.
func Verify(pod *corev1.Pod, pin *Additions, cluster *Cluster, inv *inventory.Inventory) (Hazard, string) {
	if claims := CountClaims(pod); claims > MaxClaims {
		return UnknownVolume, fmt.Sprintf("it mounts %d claims, which may be more than a node of the pool can attach", claims)
	}
	v := verification{pod: pod, pin: pin, inv: inv, volumes: cluster.PodVolumes(pod)}
	v.pinned = v.withPin(v.volumes...)
	for _, check := range [...]func() (Hazard, string){v.checkNodes, v.checkRelations, v.checkVolumes} {
		if hazard, message := check(); hazard != "" {
			// The message quotes the pod and becomes an annotation, and a pod whose annotations are too long is refused.
			return hazard, fmt.Sprintf("%.700s", message)
		}
	}
	return "", ""
}

func (v *verification) withPin(volumes ...fit.Volume) *fit.Pod {
	pinned := fit.NewPod(v.pod, volumes...)
	pinned.Add(v.pin.NodeSelector, v.pin.Tolerations)
	return pinned
}

// offer leaves out the new nodes that the pod's priority is too low to get.
func (v *verification) offer(entry *inventory.Entry, pod *fit.Pod) inventory.Offer {
	offer := entry.Offer(pod)
	if offer.Grows && entry.Kind != inventory.Ungrouped && v.inv.IsExpendable(v.pod) {
		offer.Grows = false
	}
	return offer
}

// checkNodes looks for an entry that would give the pod a node. Most pods may queue for one, but a system pod must not.
func (v *verification) checkNodes() (Hazard, string) {
	var asleep, full *inventory.Entry
	for i := range v.inv.Entries {
		entry := &v.inv.Entries[i]
		switch offer := v.offer(entry, v.pinned); {
		case !offer.Any():
		case !isSystem(v.pod), offer.Running && (offer.Grows || entry.HasRoom(v.pinned)):
			return "", ""
		case offer.Running:
			full = entry
		default:
			asleep = entry
		}
	}
	switch {
	case full != nil:
		return PoolFull, fmt.Sprintf("it is a system pod, and %s cannot grow and is not known to have room for it", full.Name)
	case asleep != nil:
		return NoReadyNode, fmt.Sprintf("it is a system pod, and %s, which could run it, has no ready node", asleep.Name)
	default:
		return v.whyNoNode()
	}
}

func (v *verification) whyNoNode() (Hazard, string) {
	var closest fit.Closest[string]
	for i := range v.inv.Entries {
		switch entry := &v.inv.Entries[i]; {
		case entry.Closed != "":
		case v.pinned.Fits(&entry.Node):
			return CannotWake, fmt.Sprintf("%s could run it, but %s", entry.Name, v.whyAsleep(entry))
		case Selects(v.pin.NodeSelector, entry.Node.Labels):
			closest.Consider(entry.Name, v.pinned.Misfits(&entry.Node))
		}
	}
	if closest.Misfits == nil {
		return NoFit, "no node group or node has the labels " + labels.Set(v.pin.NodeSelector).String()
	}
	return NoFit, fmt.Sprintf("no group of the pool can run it; on %s it %s", closest.Candidate, firstFew(closest.Misfits))
}

// whyAsleep explains an entry that the pod fits, and that still offers it no node.
func (v *verification) whyAsleep(entry *inventory.Entry) string {
	switch {
	case entry.Ready:
		return "it has no node in a zone that the pod can use, and the autoscaler cannot ask for one there"
	case entry.Stuck != "":
		return entry.StuckMessage
	case v.inv.IsExpendable(v.pod):
		return "it has no node, and the autoscaler adds none for a pod of so low a priority"
	default:
		return fmt.Sprintf("as the autoscaler sees that group, the pod %s", firstFew(v.pinned.Misfits(entry.ExpectedTemplate())))
	}
}

func firstFew(misfits fit.Misfits) fit.Misfits { return misfits[:min(len(misfits), 3)] }

// checkVolumes covers what the fit to a node does not: claims whose volume may yet come in a place that the pool lacks.
func (v *verification) checkVolumes() (Hazard, string) {
	for i, volume := range v.volumes {
		switch volume.Binding {
		case fit.Bound, fit.FollowsPod:
		case fit.ClaimMissing:
			return UnknownVolume, fmt.Sprintf("it mounts claim %s, which does not exist yet", volume.Claim)
		case fit.NoVolume, fit.Undecided:
			return UnknownVolume, fmt.Sprintf("it mounts claim %s, and where its volume will be is not known yet", volume.Claim)
		case fit.Immediate:
			if !v.servesEachOutcome(i) {
				return UnknownVolume, fmt.Sprintf("it mounts claim %s, whose volume may come in a zone that the pool lacks", volume.Claim)
			}
		}
	}
	return "", ""
}

// servesEachOutcome reports whether the pool can run the pod wherever one of its volumes turns out to be.
func (v *verification) servesEachOutcome(volume int) bool {
	volumes, outcomes := slices.Clone(v.volumes), v.volumes[volume].Outcomes
	if outcomes == nil {
		for zone := range v.inv.ReadyZones() {
			outcomes = append(outcomes, fit.InZones(zone))
		}
	}
	for _, outcome := range outcomes {
		volumes[volume].Affinity = outcome
		pod := v.withPin(volumes...)
		if !slices.ContainsFunc(v.inv.Entries, func(entry inventory.Entry) bool { return v.offer(&entry, pod).Any() }) {
			return false
		}
	}
	return true
}
