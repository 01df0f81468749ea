package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/webhook/catchup"
)

func TestCatchUp(t *testing.T) {
	t.Parallel()
	// With no scheduler, pods stay unscheduled and only the test and nodewake write to them.
	cluster := rig.NewCluster(t, rig.ClusterOptions{})
	const caughtUp = "nodewake_pods_caught_up_total"
	gpu := rig.Resources{"nvidia.com/gpu": "1"}
	toleration := corev1.Toleration{Key: "dedicated", Value: "gpu", Effect: corev1.TaintEffectNoSchedule}
	reread := func(t require.TestingT, pod *corev1.Pod) *corev1.Pod {
		live, err := cluster.Client.CoreV1().Pods(pod.Namespace).Get(context.Background(), pod.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return live
	}

	t.Run("touches only pods that missed a review", func(t *testing.T) {
		s, namespace := newSelfRegistering(t, cluster, "mode: audit"+unverifiedGPUPool), cluster.Namespace(t, nil)
		leftAlone := []*corev1.Pod{s.create(t, rig.Pod(namespace, "before-the-install", gpu))}
		time.Sleep(time.Until(leftAlone[0].CreationTimestamp.Add(time.Second))) // Creation times are whole seconds.
		s.install(t)
		for name, change := range map[string]func(*corev1.Pod){
			"unrelated":   func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Limits = nil },
			"opted-out":   func(p *corev1.Pod) { p.Labels = map[string]string{"nodewake.io/pool": "none"} },
			"contradicts": func(p *corev1.Pod) { p.Spec.NodeSelector = map[string]string{"usage": "other"} },
			"scheduled":   func(p *corev1.Pod) { p.Spec.NodeName = "node" },
			"tolerant":    func(p *corev1.Pod) { p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}} },
		} {
			pod := rig.Pod(namespace, name, gpu)
			change(pod)
			leftAlone = append(leftAlone, s.create(t, pod))
		}
		missed := []*corev1.Pod{
			s.create(t, rig.Pod(namespace, "by-resource", gpu)),
			s.create(t, rig.Pod(cluster.Namespace(t, map[string]string{"nodewake.io/pool": "gpu"}), "by-namespace", nil)),
		}

		daemon := s.start(t)
		leftAlone = append(leftAlone, s.create(t, rig.Pod(namespace, "audited", gpu)))
		time.Sleep(time.Second) // Long enough for a sweep.
		for _, pod := range missed {
			assert.Equal(t, pod, reread(t, pod), "audit mode changes no pod")
		}

		s.reconfigure(t, unverifiedGPUPool)
		rig.Eventually(t, func(t *assert.CollectT) { assert.EqualValues(t, len(missed), total(t, caughtUp, daemon)) })
		for _, pod := range missed {
			live := reread(t, pod)
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
			assert.Equal(t, pod.Spec, live.Spec)
			assert.Equal(t, map[string]string{catchup.Annotation: "gpu"}, live.Annotations)
		}
		for _, pod := range leftAlone {
			assert.Equal(t, pod, reread(t, pod))
		}
	})

	t.Run("loses no edit and repeats no toleration", func(t *testing.T) {
		s, namespace := newSelfRegistering(t, cluster, unverifiedGPUPool).install(t), cluster.Namespace(t, nil)
		// None listens where the API server calls, so every pod misses its review.
		replicas := []*rig.Daemon{rig.Start(t, s.replica()), rig.Start(t, s.replica()), rig.Start(t, s.replica())}
		const count = 40
		var pods []*corev1.Pod
		for i := range count {
			pod := s.create(t, rig.Pod(namespace, fmt.Sprint("pod-", i), gpu))
			for edit := range 3 {
				own := corev1.Toleration{Key: fmt.Sprint("own-", edit), Operator: corev1.TolerationOpExists}
				patch := fmt.Sprintf(`[{"op": "add", "path": "/spec/tolerations/-", "value": {"key": %q, "operator": "Exists"}}]`, own.Key)
				_, err := cluster.Client.CoreV1().Pods(namespace).
					Patch(t.Context(), pod.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
				require.NoError(t, err)
				pod.Spec.Tolerations = append(pod.Spec.Tolerations, own)
			}
			pods = append(pods, pod)
		}

		rig.Eventually(t, func(t *assert.CollectT) { assert.EqualValues(t, count, total(t, caughtUp, replicas...)) })
		for _, pod := range pods {
			assert.ElementsMatch(t, append(slices.Clip(pod.Spec.Tolerations), toleration), reread(t, pod).Spec.Tolerations)
		}
		for _, replica := range replicas {
			assert.NotContains(t, replica.Logs(), "cannot add tolerations")
		}
	})
}
