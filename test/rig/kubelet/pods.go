package kubelet

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// syncPod starts or removes a pod of the node. Errors are ignored, because the next round tries again.
func (m *machine) syncPod(ctx context.Context, pod *corev1.Pod) {
	pods := m.client.CoreV1().Pods(pod.Namespace)
	switch {
	case m.removed.Load() || m.hasStopped(pod):
		_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case m.ready.Load() && pod.Status.Phase == corev1.PodPending:
		_, _ = pods.UpdateStatus(ctx, running(pod), metav1.UpdateOptions{})
	}
}

func (m *machine) hasStopped(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp == nil {
		return false
	}
	// The timestamp is the end of the grace period.
	grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
	return time.Since(pod.DeletionTimestamp.Add(-grace)) >= min(m.boot.PodsStopAfter, grace)
}

func running(pending *corev1.Pod) *corev1.Pod {
	pod, now := pending.DeepCopy(), metav1.Now()
	pod.Status.Phase, pod.Status.StartTime, pod.Status.ContainerStatuses = corev1.PodRunning, &now, nil
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }) {
			pod.Status.Conditions = append(pod.Status.Conditions,
				corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
		}
	}
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	return pod
}
