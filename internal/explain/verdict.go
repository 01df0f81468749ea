package explain

import (
	"fmt"
	"slices"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

// Verdict is what one group can do for a pod.
type Verdict struct {
	Name string `json:"name"`
	// Fits is set if a real node could run the pod beside the cluster's DaemonSets.
	Fits bool `json:"fits"`
	// Wakes is set if the autoscaler would add a node to the group for the pod.
	Wakes bool `json:"wakes"`
	// Reason ends with what to do where Fits and Wakes differ.
	Reason string `json:"reason"`
	// Planned is set for a size that the provisioner has yet to create.
	Planned bool `json:"planned,omitempty"`
}

func judge(pod *fit.Pod, entry *inventory.Entry) Verdict {
	v := Verdict{Name: entry.Name, Reason: entry.ClosedMessage}
	if entry.Closed != "" || entry.Template == nil {
		return v
	}
	actual, believed := pod.Misfits(&entry.Node), pod.Misfits(entry.Template)
	v.Fits, v.Wakes = len(actual) == 0, len(believed) == 0 && entry.Stuck == ""
	switch {
	case v.Fits && v.Wakes:
		v.Reason = zoneRisk(pod, &entry.Node)
	case v.Fits && entry.Stuck != "":
		v.Reason = entry.StuckMessage
	case v.Fits:
		v.Reason = fmt.Sprintf("as the autoscaler sees it, the pod %s. To fix: %s", believed, remedy(pod, entry, believed[0], true))
	case v.Wakes:
		v.Reason = fmt.Sprintf("%s. The autoscaler would add a node in vain. To fix: %s", actual, remedy(pod, entry, actual[0], false))
	default:
		v.Reason = actual.String()
	}
	return v
}

func plannedVerdict(entry *inventory.Entry) Verdict {
	reason := fmt.Sprintf("does not exist yet: nodewake provision adds this size, %s, once the pod is pending", entry.Node.Describe())
	if entry.Closed != "" {
		reason += ", but " + entry.ClosedMessage
	}
	return Verdict{Name: entry.Name, Fits: true, Planned: true, Reason: reason}
}

const onePerZone = "use one group for each zone"

// zoneRisk warns of a group that fits the pod in only some of its zones.
func zoneRisk(pod *fit.Pod, node *fit.Node) string {
	if slices.ContainsFunc(node.Zones, func(zone fit.Zone) bool {
		placed := node.InZone(zone)
		return !pod.Suits(&placed)
	}) {
		return "the new node may start in a zone that the pod cannot use; " + onePerZone
	}
	return ""
}

// remedy says how to make the autoscaler's belief match the real node, which does or does not fit.
func remedy(pod *fit.Pod, entry *inventory.Entry, misfit fit.Misfit, fits bool) string {
	if entry.Synced != nil && pod.Fits(entry.Synced) == fits {
		return "run nodewake sync, which corrects the group's tags"
	}
	key := autoscaler.LabelKey(misfit.Label())
	switch misfit.Cause {
	case fit.Taint:
		key = autoscaler.Key{Kind: autoscaler.Taint, Name: misfit.Key}
	case fit.Resource:
		key = autoscaler.Key{Kind: autoscaler.Resource, Name: misfit.Key}
	}
	switch isTaint := key.Kind == autoscaler.Taint; {
	case len(entry.Node.Zones) > 0 && (misfit.Cause == fit.VolumeZone || fit.IsZoneLabel(key.Name)):
		return onePerZone + ", since the autoscaler goes by a group's first"
	case key.Name == "":
		return "compare the group's node-template tags with the pod's node affinity"
	case isTaint && autoscaler.IsKnownStartupTaint(key.Name, nil):
		return "give the autoscaler --startup-taint=" + key.Name
	case isTaint && fits:
		return fmt.Sprintf("delete the stale tag %s from the Auto Scaling group", key.Tag())
	default:
		return fmt.Sprintf("put the true value in the node group's tag %s, or delete a stale one from its Auto Scaling group", key.Tag())
	}
}
