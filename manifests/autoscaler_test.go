package manifests

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
)

func autoscalerPod(t *testing.T, values string, args ...string) corev1.PodTemplateSpec {
	t.Helper()
	return find[appsv1.Deployment](t, rig.Output(t, template(t, values, args...)), "Deployment", "nodewake-autoscaler").Spec.Template
}

func TestAutoscalerImageFollowsTheCluster(t *testing.T) {
	t.Parallel()
	const repository = "registry.k8s.io/autoscaling/cluster-autoscaler:"
	for version, want := range map[string]string{"v1.35.4-eks-1a2b3c4": "v1.35.2", "1.30.0": "v1.30.7"} {
		assert.Equal(t, repository+want, autoscalerPod(t, "autoscaler: {enabled: true}", "--kube-version", version).Spec.Containers[0].Image)
	}

	unknown := rig.Run(t, template(t, "autoscaler: {enabled: true}", "--kube-version=1.99.3"))
	assert.NotZero(t, unknown.ExitCode)
	assert.Contains(t, unknown.Stderr, "Kubernetes 1.99: set autoscaler.image.tag")
	named := autoscalerPod(t, "autoscaler: {enabled: true, image: {tag: v1.99.1}}", "--kube-version=1.99.3")
	assert.Equal(t, repository+"v1.99.1", named.Spec.Containers[0].Image)
	rig.Output(t, template(t, "", "--kube-version=1.99.3"))
}

func TestAutoscalerKeepsItsOwnNode(t *testing.T) {
	t.Parallel()
	assert.Equal(t, map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "team": "a"},
		autoscalerPod(t, "{autoscaler: {enabled: true}, podAnnotations: {team: a}}").Annotations)
}

func TestAutoscalerRightsFollowItsLease(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{"scaling": "scaling", "null": "kube-system"} {
		rendered := rig.Output(t, template(t, "autoscaler: {enabled: true, leaseNamespace: "+value+"}"))
		pod := find[appsv1.Deployment](t, rendered, "Deployment", "nodewake-autoscaler").Spec.Template
		assert.Contains(t, pod.Spec.Containers[0].Args, "--namespace="+want)
		assert.Equal(t, want, find[rbacv1.Role](t, rendered, "Role", "nodewake-autoscaler").Namespace)
	}
}

func TestAutoscalerBalancesByLabelOnlyOnRequest(t *testing.T) {
	t.Parallel()
	flags := func(values string) autoscaler.Flags {
		return autoscaler.ParseFlags(autoscalerPod(t, values).Spec.Containers[0].Args)
	}
	byDefault := flags("autoscaler: {enabled: true}")
	assert.NotContains(t, byDefault, "balancing-label")
	assert.NotContains(t, byDefault, "node-info-cache-expire-time")
	assert.Equal(t, autoscaler.BalancingIgnoredLabels, byDefault["balancing-ignore-label"], "doctor advises the chart's flags")

	byLabel := flags("autoscaler: {enabled: true, balancingLabel: nodewake.io/balance-group}")
	assert.Equal(t, []string{"nodewake.io/balance-group"}, byLabel["balancing-label"])
	assert.NotContains(t, byLabel, "balancing-ignore-label")
}

func TestAutoscalerHasTheFlagsThatTheConfigNeeds(t *testing.T) {
	t.Parallel()
	const idlePool = "pools: [{name: a, nodeSelector: {a: b}, idleTimeout: 1m}]"
	for _, tc := range []struct {
		values, extraArgs string
		wakes, idles      bool
	}{
		{wakes: true},
		{values: "config: {" + idlePool + "}", wakes: true, idles: true},
		{values: "config: {wake: {enabled: false}, " + idlePool + "}", idles: true},
		{values: "mode: audit, config: {" + idlePool + "}"},
		{values: "sync: {enabled: false}"},
		{extraArgs: "--new-pod-scale-up-delay=1m"},
		{extraArgs: "--new-pod-scale-up-delay=0s, --scan-interval=5s", wakes: true},
		{extraArgs: "--allowed-scheduler-names=default-scheduler", wakes: true},
	} {
		values := "{autoscaler: {enabled: true, extraArgs: [" + tc.extraArgs + "]}, " + tc.values + "}"
		flags := autoscaler.ParseFlags(autoscalerPod(t, values).Spec.Containers[0].Args)
		if tc.wakes {
			assert.Empty(t, steering.WakeGaps(flags, 30), values)
			assert.Equal(t, []string{steering.SchedulerName}, flags["bypassed-scheduler-names"], values)
		} else {
			assert.NotContains(t, flags, "bypassed-scheduler-names", values)
			assert.NotContains(t, flags, "frequent-loops-enabled", values)
		}
		if tc.idles {
			assert.Empty(t, steering.IdleGaps(flags, time.Minute), values)
		} else {
			assert.NotContains(t, fmt.Sprint(flags), "scale-down", values)
		}
	}
}
