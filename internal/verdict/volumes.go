package verdict

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/routing"
)

// checkVolumes finds a claim that keeps the pod off every node. Where a volume lets it run is part of the fit to a node.
func (q *inquiry) checkVolumes(volumes []fit.Volume) *finding {
	claims := routing.CountClaims(q.object)
	if claims > len(volumes) {
		q.doubt(found(NotChecked, "the pod's volume claims could not be read"))
	}
	if claims > routing.MaxClaims {
		q.doubt(found(NotChecked, "the pod mounts %d claims, which may be more than a node can attach", claims))
	}
	if q.schedulerSaid("did not have enough free storage") {
		q.doubt(found(NotChecked, "its storage driver reports too little capacity, which a new node may lack as well"))
	}
	for _, volume := range volumes {
		if f := q.checkVolume(volume); f != nil {
			return f
		}
	}
	return nil
}

func (q *inquiry) checkVolume(volume fit.Volume) *finding {
	name, namespace := volume.Claim, q.object.Namespace
	claim := q.Routing.VolumeClaims(namespace, name)
	stored := claim != nil && claim.ResourceVersion != ""
	unread := q.Snapshot.ReferenceErr(cluster.VolumeReferences) != nil
	unbound := func(problem string) *finding {
		return found(ClaimUnbound, "the pod mounts the claim %s, %s", name, problem).
			withFix("check the claim's storage class and its provisioner: kubectl describe pvc -n %s %s", namespace, name)
	}
	switch {
	case volume.Binding == fit.ClaimMissing && q.Snapshot.ReferenceErr(cluster.ClaimReferences) != nil:
		q.doubt(found(NotChecked, "the claim %s could not be read", name))
	case volume.Binding == fit.ClaimMissing && !q.exists && strings.HasSuffix(name, "-"+q.object.Name+"-0"):
		// A StatefulSet creates this claim for its first replica.
	case volume.Binding == fit.ClaimMissing:
		return found(ClaimMissing, "the pod mounts the claim %s, which does not exist", name).
			withFix("create the PersistentVolumeClaim %s in the namespace %s", name, namespace)
	case stored && claim.DeletionTimestamp != nil:
		return found(ClaimMissing, "the pod mounts the claim %s, which is being deleted", name).
			withFix("delete the pods that use the claim, and create it again once it is gone")
	case stored && claim.Spec.VolumeName == "" && q.bindsImmediately(claim, unread):
		return unbound("which must have its volume before the pod can get a node, and has none yet")
	case unread && volume.Binding != fit.Bound:
		q.doubt(found(NotChecked, "the zone of the claim %s is not known, since volumes or storage classes could not be read", name))
	case volume.Binding == fit.NoVolume:
		return unbound("for which there is no volume, and no storage class that would make one")
	case volume.Binding == fit.Undecided && stored && claim.Spec.VolumeName != "":
		return unbound("whose volume " + claim.Spec.VolumeName + " does not exist")
	case volume.Binding == fit.Undecided, volume.Binding == fit.Immediate && len(volume.Outcomes) != 1:
		q.doubt(found(NotChecked, "the volume of the claim %s may be made in a zone where the pod cannot get a node", name).
			withFix("use a storage class with volumeBindingMode: WaitForFirstConsumer"))
	}
	if stored && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
		return q.checkSoleUser(name)
	}
	return nil
}

// bindsImmediately goes by the scheduler's own words if the storage classes could not be read.
func (q *inquiry) bindsImmediately(claim *corev1.PersistentVolumeClaim, classesUnread bool) bool {
	if classesUnread || q.Routing.StorageClasses == nil {
		return q.schedulerSaid("unbound immediate PersistentVolumeClaims")
	}
	return !slices.ContainsFunc(q.Routing.StorageClasses(), func(class *storagev1.StorageClass) bool {
		return class.Name == volumehelper.GetPersistentVolumeClaimClass(claim) &&
			ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	})
}

func (q *inquiry) schedulerSaid(words string) bool {
	return q.exists && strings.Contains(cmp.Or(autoscaler.Unschedulable(q.object), &corev1.PodCondition{}).Message, words)
}

func (q *inquiry) checkSoleUser(claim string) *finding {
	if !q.canRead(cluster.AllPods) {
		q.doubt(found(NotChecked, "only one pod may use the claim %s, and the other pods could not be read", claim))
		return nil
	}
	mounts := func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim
	}
	for _, other := range q.Snapshot.Pods.Value {
		rival := other.Spec.NodeName != "" && other.Namespace == q.object.Namespace && !q.replaces(other)
		if rival && slices.ContainsFunc(other.Spec.Volumes, mounts) {
			return found(ClaimInUse, "the pod mounts the claim %s, which is ReadWriteOncePod and in use by the pod %s", claim, other.Name).
				withFix("stop the pod %s, or give this pod a claim of its own", other.Name)
		}
	}
	return nil
}
