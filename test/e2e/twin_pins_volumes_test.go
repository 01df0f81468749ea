package e2e

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/test/rig"
)

const ebsDriver = "ebs.csi.aws.com"

// addClaim creates an unbound claim and its storage class, both named after the pod.
func (tw *pinTwins) addClaim(t *testing.T, c pinCase, pod *corev1.Pod) {
	ctx, core, named := t.Context(), tw.cluster.Client.CoreV1(), metav1.ObjectMeta{Name: pod.Name}
	size, modes := rig.Resources{"storage": "1Gi"}.List(), []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	class := &storagev1.StorageClass{ObjectMeta: named, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	if c.volumeZone == "" {
		zones := []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: zoneNames(c.classZones)}}
		class.Provisioner, class.AllowedTopologies = ebsDriver, []corev1.TopologySelectorTerm{{MatchLabelExpressions: zones}}
	} else {
		class.Provisioner = volumehelper.NotSupportedProvisioner
		_, err := core.PersistentVolumes().Create(ctx, &corev1.PersistentVolume{ObjectMeta: named, Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class.Name, Capacity: size, AccessModes: modes,
			NodeAffinity:           &corev1.VolumeNodeAffinity{Required: fit.InZones(zoneNames(c.volumeZone)...)},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/data"}},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	_, err := tw.cluster.Client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = core.PersistentVolumeClaims(pod.Namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: named,
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class.Name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
}

// provisionVolumes does a CSI driver's job: it makes a volume in the zone of the node that the scheduler chose for a claim.
// Until then the pod holds its node only in the scheduler's memory. The autoscaler sees that node's host ports as free,
// and so adds no node for the next replica.
func (tw *pinTwins) provisionVolumes(ctx context.Context, t require.TestingT) {
	core := tw.cluster.Client.CoreV1()
	claims, err := core.PersistentVolumeClaims("").List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	for _, claim := range claims.Items {
		if claim.Spec.VolumeName != "" || !volumehelper.IsDelayBindingProvisioning(&claim) {
			continue
		}
		node, err := core.Nodes().Get(ctx, claim.Annotations[volumehelper.AnnSelectedNode], metav1.GetOptions{})
		require.NoError(t, err)
		source := &corev1.CSIPersistentVolumeSource{Driver: ebsDriver, VolumeHandle: claim.Name}
		_, err = core.PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: claim.Name},
			Spec: corev1.PersistentVolumeSpec{
				StorageClassName: *claim.Spec.StorageClassName, Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes,
				ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
				NodeAffinity:           &corev1.VolumeNodeAffinity{Required: fit.InZones(node.Labels[corev1.LabelTopologyZone])},
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: source},
			},
		}, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			require.NoError(t, err)
		}
	}
}
