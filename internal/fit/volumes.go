package fit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// maxMatchingVolumes bounds the work for one claim.
const maxMatchingVolumes = 64

// regionalDrivers make volumes that a node in any zone can mount.
var regionalDrivers = []string{
	"efs.csi.aws.com", "fsx.csi.aws.com", "fsx.openzfs.csi.aws.com", "filecache.csi.aws.com", "s3.csi.aws.com",
	"nfs.csi.k8s.io", "smb.csi.k8s.io",
}

// Binding says how a claim gets its volume.
type Binding string

// The bindings.
const (
	// Bound means that the claim has its volume.
	Bound Binding = "Bound"
	// FollowsPod means that the volume is chosen or made to suit the pod's node.
	FollowsPod Binding = "FollowsPod"
	// Immediate means that the volume is chosen or made with no regard for the pod.
	Immediate Binding = "Immediate"
	// ClaimMissing means that there is no such claim yet.
	ClaimMissing Binding = "ClaimMissing"
	// NoVolume means that no volume matches the claim, and that no storage class would make one.
	NoVolume Binding = "NoVolume"
	// Undecided means that the claim is getting a volume whose place is not known.
	Undecided Binding = "Undecided"
)

// Volume says where a pod must run to mount one of its claims.
type Volume struct {
	Claim   string
	Binding Binding
	// Affinity is what the node must meet. It is nil if any node will do, or if that is not yet known.
	Affinity *corev1.NodeSelector
	// Outcomes lists each affinity that the volume of an Immediate claim may turn out to have.
	// If there are none, the volume may be made in any zone that has a node.
	Outcomes []*corev1.NodeSelector
}

// Anywhere reports whether the claim is known to leave the pod free to run on any node.
func (v Volume) Anywhere() bool {
	return v.Affinity == nil && (v.Binding == Bound || v.Binding == FollowsPod)
}

// BoundVolume describes a claim that has its volume.
func BoundVolume(claim string, volume *corev1.PersistentVolume) Volume {
	return Volume{Claim: claim, Binding: Bound, Affinity: volumeAffinity(volume)}
}

// UnboundVolume describes a claim that has no volume yet.
// It takes the claim's storage class, which is nil if there is none, and the unbound volumes of that class.
func UnboundVolume(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, unbound []*corev1.PersistentVolume) Volume {
	var outcomes []*corev1.NodeSelector
	for _, volume := range unbound {
		// Given one volume at a time, this is the test that Kubernetes applies to each. It fails only for a malformed selector.
		match, _ := volumehelper.FindMatchingVolume(claim, []*corev1.PersistentVolume{volume}, nil, nil, false, true)
		if match == nil || !volumehelper.CheckAccessModes(claim, volume) {
			continue
		}
		if volume.Spec.ClaimRef != nil {
			return BoundVolume(claim.Name, volume)
		}
		outcomes = append(outcomes, volumeAffinity(volume))
	}

	delayed := class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	// A provisioner refuses a claim that has a selector.
	provisions := class != nil && class.Provisioner != volumehelper.NotSupportedProvisioner && claim.Spec.Selector == nil
	switch {
	case volumehelper.IsDelayBindingProvisioning(claim), len(outcomes) > maxMatchingVolumes:
		return Volume{Claim: claim.Name, Binding: Undecided}
	case provisions && (delayed || len(outcomes) == 0):
		made := allowedTopologies(class)
		if len(made) == 0 && !delayed && !slices.Contains(regionalDrivers, class.Provisioner) {
			return Volume{Claim: claim.Name, Binding: Immediate}
		}
		if len(made) == 0 {
			return Volume{Claim: claim.Name, Binding: FollowsPod}
		}
		outcomes = append(outcomes, made...)
	case len(outcomes) == 0:
		return Volume{Claim: claim.Name, Binding: NoVolume}
	}
	if delayed {
		return Volume{Claim: claim.Name, Binding: FollowsPod, Affinity: anyOf(outcomes)}
	}
	return Volume{Claim: claim.Name, Binding: Immediate, Affinity: anyOf(outcomes), Outcomes: outcomes}
}

// anyOf returns the affinity that a node meets if it meets one of these. As in the arguments, nil stands for every node.
func anyOf(affinities []*corev1.NodeSelector) *corev1.NodeSelector {
	union := &corev1.NodeSelector{}
	for _, affinity := range affinities {
		if affinity == nil {
			return nil
		}
		union.NodeSelectorTerms = append(union.NodeSelectorTerms, affinity.NodeSelectorTerms...)
	}
	return union
}

// allowedTopologies returns one affinity for each zone, or other place, in which the class may make a volume.
func allowedTopologies(class *storagev1.StorageClass) []*corev1.NodeSelector {
	var places []*corev1.NodeSelector
	for _, term := range class.AllowedTopologies {
		var requirements []corev1.NodeSelectorRequirement
		for _, r := range term.MatchLabelExpressions {
			requirements = append(requirements, labelIn(r.Key, r.Values...))
		}
		at := slices.IndexFunc(requirements, func(r corev1.NodeSelectorRequirement) bool { return IsZoneLabel(r.Key) })
		if at < 0 {
			places = append(places, allOf(requirements...))
			continue
		}
		for _, zone := range requirements[at].Values {
			inZone := slices.Clone(requirements)
			inZone[at].Values = []string{zone}
			places = append(places, allOf(inZone...))
		}
	}
	return places
}

// volumeAffinity also reads the zone label by which volumes were placed before they had node affinity.
func volumeAffinity(volume *corev1.PersistentVolume) *corev1.NodeSelector {
	if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		return affinity.Required
	}
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
		if zones := volume.Labels[key]; zones != "" {
			return InZones(strings.Split(zones, "__")...)
		}
	}
	return nil
}

// InZones returns the affinity to nodes in any of the zones.
func InZones(zones ...string) *corev1.NodeSelector {
	return allOf(labelIn(corev1.LabelTopologyZone, zones...))
}

func labelIn(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func allOf(requirements ...corev1.NodeSelectorRequirement) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}}}
}
