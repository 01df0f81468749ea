package registrar

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
)

var quiet = slog.New(slog.DiscardHandler)

func configOf(t testing.TB, pools ...string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte("pools: [" + strings.Join(pools, ", ") + "]"))
	require.NoError(t, err)
	return cfg
}

// The vocabulary is small so that pods and pools often meet, and full of near misses.
var (
	namespaceLabels = map[string]map[string]string{
		"default": nil, "kube-system": nil, "nodewake": nil,
		"ml-a":     {"team": "ml"},
		"ml-b":     {"team": "ml", "tier": "batch"},
		"web":      {"team": "web", "tier": ""},
		"chosen":   {routing.PoolLabel: "p1", "team": "ml"},
		"out":      {routing.PoolLabel: config.NoPool, "team": "ml"},
		"mistyped": {routing.PoolLabel: "nowhere"},
		"blank":    {routing.PoolLabel: "", "team": "ml"},
	}
	namespaceNames = []string{
		"default", "default", "kube-system", "nodewake", "ml-a", "ml-a", "ml-b", "ml-b", "web", "web", "chosen", "out", "mistyped", "blank",
	}
	namespaceGlobs = []config.Glob{"kube-system", "ml-*", "ml", "*-b", "ml-[^b]", "w?b", "*", "ml.a"}
	resourceNames  = []corev1.ResourceName{"cpu", "memory", "nvidia.com/gpu", "nvidia.com/mig-1g.5gb", "nvidiaxcom/gpu", "amd.com/gpu"}
	resourceGlobs  = []config.Glob{"nvidia.com/*", "nvidia.com/gpu", "*/gpu", "nvidia.com/mig-[1-3]g.*", "nvidia.co?/gpu", "*gb", "cpu", "gpu"}
	classes        = []string{"fast", "slow", "true"}
	labelKeys      = []string{"team", "tier", "example.com/in"}
	labelValues    = []string{"ml", "web", "batch", ""}
)

type generator struct{ *rand.Rand }

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

func some[T any](g generator, from []T) []T {
	return []T{pick(g, from...), pick(g, from...)}[:1+g.IntN(2)]
}

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) selector() *config.Selector {
	selector := &config.Selector{}
	if g.oneIn(2) {
		selector.MatchLabels = map[string]string{pick(g, labelKeys...): pick(g, labelValues...)}
	}
	for range pick(g, 0, 1, 1, 2) {
		r := pick(g, exists(pick(g, labelKeys...)), in(pick(g, labelKeys...), some(g, labelValues)...))
		selector.MatchExpressions = append(selector.MatchExpressions, pick(g, r, opposite(r)))
	}
	return selector
}

func (g generator) config(t *testing.T) *config.Config {
	cfg := config.Config{Mode: pick(g, config.Audit, config.Enforce, config.Enforce, config.Enforce, config.Enforce)}
	for i := range 1 + g.IntN(5) {
		pool := config.Pool{Name: fmt.Sprint("p", i), NodeSelector: map[string]string{"usage": fmt.Sprint(i)}}
		if g.oneIn(3) {
			pool.FailurePolicy = config.Fail
		}
		for range 1 + g.IntN(2) {
			var m config.Match
			for range 1 + g.IntN(2) {
				switch field := g.IntN(9); {
				case field < 2 || pool.FailurePolicy == config.Fail:
					m.Resources = some(g, resourceGlobs)
				case field == 2:
					m.Namespaces = some(g, namespaceGlobs)
				case field == 3:
					m.PodSelector = g.selector()
				case field == 4:
					m.PriorityClasses = some(g, classes)
				case field == 5:
					m.RuntimeClasses = some(g, classes)
				case field == 6:
					m.DeviceClasses = some(g, classes)
				default:
					m.NamespaceSelector = g.selector()
				}
			}
			pool.Match = append(pool.Match, m)
		}
		cfg.Pools = append(cfg.Pools, pool)
	}
	text, err := json.Marshal(cfg)
	require.NoError(t, err)
	parsed, err := config.Parse(text)
	require.NoError(t, err)
	return parsed
}

func (g generator) container(name string) corev1.Container {
	container := corev1.Container{Name: name, Image: "example.invalid/app"}
	limits := corev1.ResourceList{}
	for range g.IntN(3) {
		limits[pick(g, resourceNames...)] = resource.MustParse(pick(g, "1", "2", "1k", "0", "0m", "0.0"))
	}
	switch container.Resources.Limits = limits; g.IntN(6) {
	case 0:
		container.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("0")}
	case 1:
		container.Resources = corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1m")}}
	}
	return container
}

func (g generator) pod() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-", Namespace: pick(g, namespaceNames...)}}
	for i := range 1 + g.IntN(2) {
		pod.Spec.Containers = append(pod.Spec.Containers, g.container(fmt.Sprint("c", i)))
	}
	label := func(key, value string) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
	for range g.IntN(3) {
		label(pick(g, labelKeys...), pick(g, labelValues...))
	}
	for _, trait := range []struct {
		oneIn int
		apply func()
	}{
		{3, func() { pod.Spec.InitContainers = []corev1.Container{g.container("init")} }},
		{3, func() { pod.Spec.PriorityClassName = pick(g, classes...) }},
		{3, func() { pod.Spec.RuntimeClassName = new(pick(g, classes...)) }},
		{5, func() {
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimName: new(pick(g, classes...))}}
		}},
		{6, func() { label(routing.PoolLabel, pick(g, "p0", "p1", config.NoPool, "nowhere", "")) }},
		{15, func() { label(routing.AppLabel, pick(g, routing.OwnApp, "other")) }},
		{30, func() { label(routing.FargateLabel, "profile") }},
		{30, func() { pod.Spec.SchedulerName = routing.FargateScheduler }},
		{30, func() { pod.Spec.NodeName = "node" }},
		{8, func() {
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: pick(g, "DaemonSet", "ReplicaSet"), Name: "owner", UID: "1"}}
		}},
		// As on a copy of a pod that was routed.
		{15, func() { pod.Annotations = map[string]string{routing.RoutedAnnotation: "p0"} }},
	} {
		if g.oneIn(trait.oneIn) {
			trait.apply()
		}
	}
	return pod
}

// knownCluster has the namespaces above, and a claim named after each class.
var knownCluster = &routing.Cluster{
	OwnNamespace: "nodewake",
	Namespaces: func(_, name string) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: namespaceLabels[name]}}
	},
	DeviceClaims: func(_, name string) *resourcev1.ResourceClaim {
		claim := &resourcev1.ResourceClaim{}
		claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: name}}}
		return claim
	},
}
