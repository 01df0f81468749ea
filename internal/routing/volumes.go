package routing

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/nodewake/nodewake/internal/fit"
)

// MaxClaims is how many volumes a pod may mount before a node's limit, which nodewake does not know, comes into question.
const MaxClaims = 16

// CountClaims counts the volumes of a pod that come from a claim.
func CountClaims(pod *corev1.Pod) (claims int) {
	for i := range pod.Spec.Volumes {
		if source := &pod.Spec.Volumes[i]; source.PersistentVolumeClaim != nil || source.Ephemeral != nil {
			claims++
		}
	}
	return claims
}

// Prepare readies a pod, with what is known of the places of its volumes, for checks against nodes.
func (c *Cluster) Prepare(pod *corev1.Pod) *fit.Pod { return fit.NewPod(pod, c.PodVolumes(pod)...) }

// BoundVolumes returns the volumes that the pod's claims are bound to.
func (c *Cluster) BoundVolumes(pod *corev1.Pod) []fit.Volume {
	return slices.DeleteFunc(c.PodVolumes(pod), func(v fit.Volume) bool { return v.Binding != fit.Bound })
}

// PodVolumes says where each of the pod's claims lets it run. It returns nothing if the cluster's claims are not known.
func (c *Cluster) PodVolumes(pod *corev1.Pod) []fit.Volume {
	if c.VolumeClaims == nil {
		return nil
	}
	var volumes []fit.Volume
	for i := range pod.Spec.Volumes {
		switch source := &pod.Spec.Volumes[i]; {
		case source.PersistentVolumeClaim != nil:
			volumes = append(volumes, c.namedClaim(pod, source.PersistentVolumeClaim.ClaimName))
		case source.Ephemeral != nil:
			volumes = append(volumes, c.ephemeralClaim(pod, source))
		}
	}
	return volumes
}

func (c *Cluster) namedClaim(pod *corev1.Pod, name string) fit.Volume {
	if claim := c.VolumeClaims(pod.Namespace, name); claim != nil {
		return c.ClaimVolume(claim)
	}
	// A StatefulSet makes a claim just before its pod, so the cache may lack it. That does not matter if every class is free of limits.
	if strings.HasSuffix(name, "-"+pod.Name) && c.StorageClasses != nil {
		limits := func(class *storagev1.StorageClass) bool {
			return !fit.UnboundVolume(&corev1.PersistentVolumeClaim{}, class, nil).Anywhere()
		}
		if classes := c.StorageClasses(); len(classes) > 0 && !slices.ContainsFunc(classes, limits) {
			return fit.Volume{Claim: name, Binding: fit.FollowsPod}
		}
	}
	return fit.Volume{Claim: name, Binding: fit.ClaimMissing}
}

// ephemeralClaim goes by the template until Kubernetes has made the claim, which it does after the pod.
func (c *Cluster) ephemeralClaim(pod *corev1.Pod, source *corev1.Volume) fit.Volume {
	name, template := pod.Name+"-"+source.Name, cmp.Or(source.Ephemeral.VolumeClaimTemplate, &corev1.PersistentVolumeClaimTemplate{})
	claim := c.VolumeClaims(pod.Namespace, name)
	if claim == nil {
		claim = &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		claim.Namespace, claim.Name = pod.Namespace, name
	}
	return c.ClaimVolume(claim)
}

// ClaimVolume says where a claim lets a pod run. The claim need not exist yet.
func (c *Cluster) ClaimVolume(claim *corev1.PersistentVolumeClaim) fit.Volume {
	if claim.Spec.VolumeName != "" {
		if volume := c.Volumes.Find("", claim.Spec.VolumeName); volume != nil {
			return fit.BoundVolume(claim.Name, volume)
		}
	}
	if claim.Spec.VolumeName != "" || c.StorageClasses == nil {
		return fit.Volume{Claim: claim.Name, Binding: fit.Undecided}
	}
	class := classOf(claim, c.StorageClasses())
	if class != nil && !volumehelper.PersistentVolumeClaimHasClass(claim) {
		defaulted := *claim
		defaulted.Spec.StorageClassName = &class.Name
		claim = &defaulted
	}
	return fit.UnboundVolume(claim, class, c.UnboundVolumes(volumehelper.GetPersistentVolumeClaimClass(claim)))
}

// classOf returns the class that the claim names or, as Kubernetes does, the newest default class.
func classOf(claim *corev1.PersistentVolumeClaim, classes []*storagev1.StorageClass) *storagev1.StorageClass {
	var found *storagev1.StorageClass
	for _, class := range classes {
		if volumehelper.PersistentVolumeClaimHasClass(claim) {
			if class.Name == volumehelper.GetPersistentVolumeClaimClass(claim) {
				return class
			}
			continue
		}
		isDefault := class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if isDefault && (found == nil || isNewer(class, found)) {
			found = class
		}
	}
	return found
}

func isNewer(a, b *storagev1.StorageClass) bool {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name)) > 0
}

// UnboundClass returns a volume's storage class, and whether a claim could still get the volume.
func UnboundClass(volume *corev1.PersistentVolume) (class string, unbound bool) {
	phase := volume.Status.Phase
	return volumehelper.GetPersistentVolumeClass(volume), phase == corev1.VolumeAvailable || phase == corev1.VolumePending
}
