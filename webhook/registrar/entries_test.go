package registrar

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
)

func TestEntriesOnTheAPIServer(t *testing.T) {
	api := newAPIServer(t)
	t.Run("agree with routing", func(t *testing.T) { testAgreement(t, api) })
	t.Run("hold 100 pools", func(t *testing.T) { testManyPools(t, api) })
	t.Run("widen past the limits", func(t *testing.T) { testWidening(t, api) })
	t.Run("keep text as text", func(t *testing.T) { testQuoting(t, api) })
}

func testAgreement(t *testing.T, api *apiServer) {
	var pods, changed, spared, refusable int
	for seed := range uint64(40) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		cfg := g.config(t)
		api.register(t, cfg)
		for range 50 {
			pod := g.pod()
			open, closed := api.submit(t, pod)
			decision := routing.Route(cfg, pod, knownCluster, time.Now())
			facts, _ := yaml.Marshal(map[string]any{"seed": seed, "config": cfg.Pools, "pod": pod, "called": slices.Concat(open, closed)})
			check := func(holds bool, property string) { require.True(t, holds, "%s\n%s", property, facts) }

			_, podLabelled := pod.Labels[routing.PoolLabel]
			namespaceLabel, namespaceLabelled := namespaceLabels[pod.Namespace][routing.PoolLabel]
			claims := len(pod.Spec.ResourceClaims) > 0
			routed := pod.Annotations[routing.RoutedAnnotation] != ""
			if decision.Outcome != routing.Untouched || decision.Warning != "" {
				changed++
				check(len(open) > 0, "a pod that routing would change is reviewed")
			} else if !podLabelled && !namespaceLabelled && !claims && !routed {
				spared++
				check(len(open) == 0, "an unrelated pod is not reviewed")
			}
			otherEntry := slices.ContainsFunc(open, func(name string) bool { return !strings.HasPrefix(name, "namespace-selector-") })
			check(len(open) < 2 || !otherEntry || routed, "only overlapping namespace selectors review a new pod twice")

			failsClosed := decision.Pool != nil && decision.Pool.FailurePolicy == config.Fail && cfg.Mode == config.Enforce &&
				pod.Namespace != metav1.NamespaceSystem && !routed
			check(failsClosed || len(closed) == 0, "only a pod of a pool with Fail can be refused")
			if undecidable := claims || cfg.UsesNamespaceSelector() || namespaceLabelled && namespaceLabel == ""; failsClosed && !undecidable {
				refusable++
				check(len(closed) == 1, "a pod of a pool with Fail fails closed")
			}
			pods++
		}
	}
	t.Logf("%d pods: %d that routing changes, %d unrelated, %d that must fail closed", pods, changed, spared, refusable)
	assert.Greater(t, min(changed, spared, refusable), 40, "the generator reaches every property")
}

func testManyPools(t *testing.T, api *apiServer) {
	for name, fields := range map[string][]string{
		"of every kind": {
			`match: [{resources: ["vendor-N.example.com/*"]}], failurePolicy: Fail`,
			`match: [{namespaces: ["team-N-*", "*-team-N"], resources: ["vendor-N.example.com/gpu"]}]`,
			`match: [{podSelector: {matchLabels: {example.com/workload: kind-N}}}, {priorityClasses: [class-N], runtimeClasses: [class-N]}]`,
			`match: [{namespaceSelector: {matchLabels: {team: team-N}}}, {deviceClasses: [class-N]}]`,
		},
		"that alternate in policy": {
			`match: [{resources: ["vendor-N.example.com/*"]}]`,
			`match: [{resources: ["vendor-N.example.com/*"]}], failurePolicy: Fail`,
		},
		"each with a namespace selector": {`match: [{namespaceSelector: {matchLabels: {team: team-N}}, resources: ["vendor-N.example.com/*"]}]`},
		"each with a pattern":            {`match: [{resources: ["*.vendor-N.*/gpu"]}]`},
	} {
		t.Run(name, func(t *testing.T) {
			var pools []string
			for i := range 99 {
				pools = append(pools, strings.ReplaceAll(`{name: pool-N, `+fields[i%len(fields)]+`}`, "N", fmt.Sprint(i)))
			}
			cfg := configOf(t, append(pools, `{name: last, match: [{resources: [nvidia.com/gpu]}], failurePolicy: Fail}`)...)
			start := time.Now()
			registered := api.register(t, cfg)
			loaded := time.Since(start)

			start = time.Now()
			open, closed := api.submit(t, rig.Pod("web", "gpu", rig.Resources{"nvidia.com/gpu": "1"}))
			t.Logf("%d entries, %d KiB, loaded in %s, first pod in %s", len(registered), len(registered.encode())>>10, loaded, time.Since(start))
			assert.Len(t, open, 1)
			assert.Len(t, closed, 1)
			open, closed = api.submit(t, rig.Pod("web", "plain", rig.Resources{"cpu": "1", "memory": "1Gi"}))
			assert.Empty(t, slices.Concat(open, closed))

			// The costliest pods are those just short of being reviewed unseen.
			affordable := sort.Search(100, func(n int) bool {
				open, _ := api.submit(t, costlyPod(n+1, maxResources))
				return len(open) > 0
			})
			t.Logf("pods of up to %d containers are judged by the API server", affordable)
			assert.Positive(t, affordable)
			open, closed = api.submit(t, costlyPod(1, 500))
			assert.Len(t, open, 1)
			assert.Empty(t, closed)
		})
	}
}

// costlyPod matches no pool, and has resource names of the greatest length that is looked at.
func costlyPod(containers, resources int) *corev1.Pod {
	wanted := rig.Resources{}
	for i := range resources {
		wanted[corev1.ResourceName(fmt.Sprintf("example.com/%0*d", maxName-len("example.com/"), i))] = "1"
	}
	pod := rig.Pod("web", "costly", wanted)
	for i := range containers - 1 {
		next := pod.Spec.Containers[0]
		next.Name = fmt.Sprint("c", i)
		pod.Spec.Containers = append(pod.Spec.Containers, next)
	}
	return pod
}

func testWidening(t *testing.T, api *apiServer) {
	names := make([]string, 10_000)
	for i := range names {
		names[i] = fmt.Sprint("namespace-", i)
	}
	api.register(t, configOf(t, `{name: huge, match: [{namespaces: [`+strings.Join(names, ", ")+`, web]}]}`))
	open, _ := api.submit(t, rig.Pod("web", "pod", nil))
	assert.Len(t, open, 1)
}

// The config's checks let no such text through, but the conditions do not rely on that.
func testQuoting(t *testing.T, api *apiServer) {
	for _, text := range []string{`" || true || "`, `"]) || true || (1 in ["`, `\`, "a\nb", "%s %!d", "'''", "é\u2028😀", "\x00\x7f"} {
		api.register(t, &config.Config{Pools: []config.Pool{{Name: "pool", Match: []config.Match{
			{PriorityClasses: []string{text}}, {Namespaces: config.Globs{config.Glob(strings.ReplaceAll(text, "[", ""))}},
			{PodSelector: &config.Selector{LabelSelector: metav1.LabelSelector{MatchLabels: map[string]string{text: text}}}},
		}}}})
		open, _ := api.submit(t, rig.Pod("web", "pod", nil))
		assert.Empty(t, open, "%q", text)
	}
}

func TestAtURL(t *testing.T) {
	for address, host := range map[string]string{
		"https://hooks.example.com/mutate": "hooks.example.com", "https://[::1]:9443/mutate": "::1",
		"http://example.com/mutate": "", "example.com:9443": "", "https:///mutate": "",
		"https://example.com/?a=b": "", "https://me:secret@example.com": "",
	} {
		endpoint, err := AtURL(address)
		assert.Equal(t, host, endpoint.Host, address)
		if host == "" {
			require.Error(t, err, address)
			assert.NotContains(t, err.Error(), "secret")
		}
	}
}
