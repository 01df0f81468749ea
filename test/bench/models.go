package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

// models are objects that have been through the API server, and so have its defaults and managedFields.
type models struct {
	namespace *corev1.Namespace
	node      *corev1.Node
	pods      []*corev1.Pod
	claim     *corev1.PersistentVolumeClaim
	volume    *corev1.PersistentVolume
}

func newModels(ctx context.Context, cluster *rig.Cluster) (*models, error) {
	m, core, source := &models{}, cluster.Client.CoreV1(), sample.New(*seed)
	create, dryRun := metav1.CreateOptions{}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	meta := metav1.ObjectMeta{Name: releaseName}
	access, disk := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, rig.Resources{"storage": "100Gi"}.List()
	var errs [4]error
	m.namespace, errs[0] = core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, create)
	m.node, errs[1] = core.Nodes().Create(ctx, busyNode(source), dryRun)
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: access, StorageClassName: new("gp3"), Resources: corev1.VolumeResourceRequirements{Requests: disk},
	}}
	m.claim, errs[2] = core.PersistentVolumeClaims(releaseName).Create(ctx, claim, dryRun)
	m.volume, errs[3] = core.PersistentVolumes().Create(ctx, &corev1.PersistentVolume{ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{
		AccessModes: access, StorageClassName: "gp3", Capacity: disk,
		PersistentVolumeSource: corev1.PersistentVolumeSource{
			CSI: &corev1.CSIPersistentVolumeSource{Driver: "ebs.csi.aws.com", VolumeHandle: "vol-0123456789abcdef0"},
		},
	}}, dryRun)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	for _, size := range []int{3000, 4000, 5000, 6000, 7000, 9000, 12000} {
		pod := source.Job(releaseName, size)
		pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: rig.Resources{"cpu": "500m", "memory": "1Gi"}.List()}
		pod, err := running(ctx, cluster, pod)
		if err != nil {
			return nil, err
		}
		m.pods = append(m.pods, pod)
	}
	for _, name := range []string{"aws-node", "kube-proxy", "ebs-csi-node", "node-exporter", "log-shipper"} {
		labels, spec := map[string]string{"app": name}, rig.Pod("", "", rig.Resources{"cpu": "50m", "memory": "64Mi"}).Spec
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		daemonSet := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		}}
		if _, err := cluster.Client.AppsV1().DaemonSets(releaseName).Create(ctx, daemonSet, create); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// busyNode has the conditions and the images that make up most of a real node's bytes.
func busyNode(source sample.Source) *corev1.Node {
	node := rig.Node{Capacity: rig.Resources{"cpu": "16", "memory": "62Gi", "ephemeral-storage": "100Gi"}}.Object()
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionFalse, Reason: "KubeletHasNo" + string(kind),
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		})
	}
	for i := range 25 {
		name := fmt.Sprint("example.invalid/platform/service-", i)
		digest := fmt.Sprintf("%s@sha256:%016x%016x%016x%016x", name, source.Uint64(), source.Uint64(), source.Uint64(), source.Uint64())
		image := corev1.ContainerImage{Names: []string{digest, name + ":1.4"}, SizeBytes: source.Int64N(1 << 30)}
		node.Status.Images = append(node.Status.Images, image)
	}
	return node
}

// running returns the pod as it is once a kubelet has reported on it, and leaves none behind.
func running(ctx context.Context, cluster *rig.Cluster, pod *corev1.Pod) (*corev1.Pod, error) {
	pod, err := cluster.CreatePod(ctx, pod)
	if err != nil {
		return nil, err
	}
	now, status, pods := metav1.Now(), &pod.Status, cluster.Client.CoreV1().Pods(pod.Namespace)
	status.Phase, status.StartTime, status.HostIP, status.PodIP = corev1.PodRunning, &now, "10.1.2.3", "10.1.2.4"
	for _, kind := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, c := range pod.Spec.Containers {
		digest := strings.Repeat("0123456789abcdef", 4)
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: c.Image + "@sha256:" + digest, ContainerID: "containerd://" + digest,
			Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}, Resources: &c.Resources,
		})
	}
	if pod, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"}); err != nil {
		return nil, err
	}
	return pod, pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})
}

func (s size) namespaceName(i int) string { return fmt.Sprint(s.poolName(i), "-", i%s.namespaces) }

func (m *models) namespaceOf(s size, i int) *corev1.Namespace {
	namespace := m.namespace.DeepCopy()
	namespace.Name = s.namespaceName(i)
	namespace.Labels = map[string]string{
		corev1.LabelMetadataName: namespace.Name, "team": s.poolName(i), "pod-security.kubernetes.io/warn": "baseline",
	}
	return namespace
}

func (i instance) nodeName() string { return i.ID + ".ec2.internal" }

func (m *models) nodeOf(i instance) *corev1.Node {
	node := m.node.DeepCopy()
	node.Name, node.Spec.ProviderID, node.Spec.Taints = i.nodeName(), i.ProviderID(), i.group.Taints
	node.CreationTimestamp = metav1.NewTime(time.Now().Add(-time.Hour))
	maps.Copy(node.Labels, i.group.Labels)
	maps.Copy(node.Labels, map[string]string{
		corev1.LabelHostname: node.Name, corev1.LabelInstanceTypeStable: i.Type, corev1.LabelInstanceType: i.Type,
		corev1.LabelTopologyZone: i.Zone, corev1.LabelFailureDomainBetaZone: i.Zone, "topology.ebs.csi.aws.com/zone": i.Zone,
		corev1.LabelTopologyRegion: rig.Region, corev1.LabelFailureDomainBetaRegion: rig.Region,
		"eks.amazonaws.com/nodegroup": i.group.Name, "eks.amazonaws.com/capacityType": "ON_DEMAND",
		"eks.amazonaws.com/nodegroup-image": "ami-0123456789abcdef0",
	})
	if i.group.Labels["usage"] == "gpu" {
		gpus := rig.Resources{"nvidia.com/gpu": "1"}.List()
		maps.Copy(node.Status.Capacity, gpus)
		maps.Copy(node.Status.Allocatable, gpus)
	}
	return node
}

func podName(i int) string { return fmt.Sprint("app-", i) }

// podOf returns a pod that has been routed to its namespace's pool. Ten share an owner, and one in 101 still waits for a node.
func (m *models) podOf(s size, i int, node instance) *corev1.Pod {
	owner := i%s.namespaces + i/(10*s.namespaces)*s.namespaces
	pod, pool := m.pods[owner%len(m.pods)].DeepCopy(), s.poolName(i)
	pod.Name, pod.Namespace, pod.Spec.NodeName = podName(i), s.namespaceName(i), node.nodeName()
	pod.OwnerReferences[0].Name = podName(owner)
	pod.Labels = map[string]string{"app.kubernetes.io/name": podName(owner), "team": pool, "pod-template-hash": fmt.Sprintf("%010x", owner)}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "nodewake.io/routed-to", pool)
	pod.Spec.NodeSelector = map[string]string{"usage": pool}
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "dedicated", Value: pool, Effect: corev1.TaintEffectNoSchedule})
	if i%101 == 0 {
		unschedulable := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
		pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{unschedulable}}
	}
	return pod
}

// volumeOf gives the pod a bound volume in a zone.
func (m *models) volumeOf(pod *corev1.Pod, zone string) (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	claim, volume := m.claim.DeepCopy(), m.volume.DeepCopy()
	claim.Name, claim.Namespace, volume.Name = "data-"+pod.Name, pod.Namespace, "pvc-"+pod.Name
	claim.Spec.VolumeName, claim.Status.Phase, volume.Status.Phase = volume.Name, corev1.ClaimBound, corev1.VolumeBound
	volume.Spec.ClaimRef = &corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}},
		},
	}}}}
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	return claim, volume
}
