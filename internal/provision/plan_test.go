package provision

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/tagplan"
)

const prefix = "nw-p-m5-"

// settingsHash ends the name of a successor.
var settingsHash = regexp.MustCompile(`-[0-9a-f]{6}\b`)

// short leaves out the start of the names of pool "p", and writes a successor's hash as a star.
func short(text string) string {
	return settingsHash.ReplaceAllString(strings.NewReplacer(prefix, "", "nw-p-", "").Replace(text), "*")
}

// expect makes a pass, and checks its actions, such as "create large-a".
func (w *world) expect(want ...string) {
	w.t.Helper()
	require.Equal(w.t, strings.Join(want, ", "), short(strings.Join(w.pass(), ", ")))
}

func (w *world) notes() string { return fmt.Sprint(w.decide().plan.Notes) }

func started(t *testing.T, zones, provision string) *world {
	w := newWorld(t, zones, provision)
	w.pass()
	return w
}

func TestASizeIsAddedOnceHoweverLongEKSTakes(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 1")
	w.lag = time.Hour
	w.pod("3", "1Gi")
	w.expect("create xlarge-a")
	for range 10 {
		w.advance(10 * time.Minute)
		w.expect()
	}
}

func TestDaemonSetsCountAgainstASize(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3")
	w.daemon("500m", "1Gi")
	w.pod("3500m", "1Gi")
	w.expect("create 2xlarge-a")
}

func TestWhatANodeReallyOffersHoldsForItsSizeEvenAfterItIsGone(t *testing.T) {
	w := started(t, "ab", "maxNodesPerGroup: 3")
	w.pod("1", "14Gi")
	w.expect("create xlarge-a", "create xlarge-b")
	node, g := w.join(prefix+"xlarge-a"), w.groups[prefix+"xlarge-a"]
	node.Status.Allocatable["memory"] = resource.MustParse("13Gi")
	w.advance(5 * time.Minute)
	g.Tags = tagplan.Planner{Config: w.config, Nodes: w.nodes, Now: w.now}.Plans([]*cloud.Group{g})[0].After()
	w.expect("create 2xlarge-a", "create 2xlarge-b")

	w.leave(g.Name, node)
	w.pods = nil
	for range 4 {
		w.pass()
		w.advance(time.Hour)
	}
	require.Len(t, w.groups, 2)
	w.pod("1", "14Gi")
	w.expect("create 2xlarge-a", "create 2xlarge-b")
}

func TestAFullGroupIsNoReasonToGrowWhileItsNodesAreOnTheirWay(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 1")
	w.pod("1500m", "1Gi")
	*w.groups[prefix+"large-a"].ASG.DesiredCapacity = 1
	w.expect()
	w.advance(arrivalTime)
	w.expect("create xlarge-a")
}

func TestPodsThatArePendingForAnotherCauseAddNothing(t *testing.T) {
	for want, edit := range map[string]func(*corev1.Pod){
		"a node has room for it": func(p *corev1.Pod) { p.Spec.Containers[0].Resources = corev1.ResourceRequirements{} },
		"low priority":           func(p *corev1.Pod) { p.Spec.Priority = new(int32(-100)) },
		"could not find ResourceClaim": func(p *corev1.Pod) {
			p.Spec.ResourceClaims, p.Status.Conditions[0].Message = []corev1.PodResourceClaim{{}}, "could not find ResourceClaim"
		},
		"share a node": func(p *corev1.Pod) {
			selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
			p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selector}},
			}}
		},
	} {
		w := started(t, "a", "maxNodesPerGroup: 1")
		w.fill(prefix+"large-a", "1")
		edit(w.pod("3", "1Gi"))
		w.expect()
		assert.Contains(t, w.notes(), want)
	}
}

func TestAGroupMadeByHandServesThePoolToo(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 1")
	w.pod("6", "1Gi")
	w.expect("create 2xlarge-a")
	g := w.groups[prefix+"2xlarge-a"]
	delete(w.groups, g.Name)
	g.Name, w.groups["mine"], w.state = "mine", g, `{"version": 1}`
	w.expect()
}

func TestWindowsOutlastRestartsAndStartAgainWhenTheirReasonLapses(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 1, behavior: {scaleUp: {stabilizationWindowSeconds: 120}}")
	w.fill(prefix+"large-a", "1500m")
	for _, lapses := range []bool{true, false} {
		w.pod("1500m", "1Gi")
		w.expect()
		w.advance(119 * time.Second)
		if lapses {
			w.pods = w.pods[:1]
		}
		w.expect()
		w.advance(time.Second)
	}
	w.expect("create xlarge-a")

	w.pods = w.pods[:1]
	for _, used := range []bool{true, false} {
		w.expect()
		w.advance(time.Hour - time.Second)
		w.expect()
		if used {
			node := w.join(prefix + "xlarge-a")
			w.expect()
			w.leave(prefix+"xlarge-a", node)
		}
		w.advance(time.Second)
	}
	w.expect("close xlarge-a")
	w.pod("3", "1Gi")
	w.expect("reopen xlarge-a")
}

func TestPackingAddsSizesAsThePolicyAllows(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 30, resources: {limits: {cpu: 8}}, behavior: {scaleDown: {stabilizationWindowSeconds: 0}}")
	for range 24 {
		w.fill(prefix+"large-a", "1500m")
	}
	// Two such pods fit m5.xlarge, which saves nothing, and five fit m5.2xlarge.
	w.expect("create xlarge-a")
	w.advance(4 * time.Minute)
	w.expect()
	w.advance(time.Minute)
	w.expect("close xlarge-a", "create 2xlarge-a")
}

func TestPodsThatKeepApartAreNotPacked(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 30")
	for range 6 {
		w.fill(prefix+"large-a", "1100m")
		w.pods[len(w.pods)-1].Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname}},
		}}
	}
	w.expect()
}

func TestWithoutStateNothingShrinks(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3, behavior: {scaleDown: {stabilizationWindowSeconds: 0}}")
	w.Paced = false
	w.pod("3", "1Gi")
	w.expect("create xlarge-a")
	w.pods = nil
	w.expect()
}

func TestASizeThatLeavesTheRangeGoesAfterItsSuccessorAndItsNodes(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3, minNodes: 1")
	node := w.join(prefix + "large-a")
	w.lag = time.Minute
	w.provision("maxNodesPerGroup: 3, minNodes: 1, resources: {requests: {cpu: 4}}")
	w.expect("create xlarge-a")
	w.expect()
	w.advance(time.Minute)
	w.expect() // The new group is active, and this pass tags it.
	w.expect("update large-a")
	assert.Equal(t, bounds{Min: 0, Max: 1}, settingsOf(w.groups[prefix+"large-a"].Nodegroup).bounds)
	w.leave(prefix+"large-a", node)
	w.expect("close large-a")
	w.expect("delete large-a")
}

func TestATaintThatWouldEvictWaitsUntilTheGroupIsEmpty(t *testing.T) {
	w := started(t, "ab", "maxNodesPerGroup: 3")
	node := w.join(prefix + "large-a")
	w.config.Pools[0].Tolerations = []corev1.Toleration{{Key: "team", Effect: corev1.TaintEffectNoExecute}}
	taints := func() []corev1.Taint { return settingsOf(w.groups[prefix+"large-a"].Nodegroup).taints }
	w.expect("update large-a", "update large-b")
	assert.Contains(t, w.notes(), "would evict pods")
	assert.Equal(t, []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectPreferNoSchedule}}, taints())
	w.leave(prefix+"large-a", node)
	w.expect("update large-a")
	assert.Contains(t, taints(), corev1.Taint{Key: "team", Effect: corev1.TaintEffectNoExecute})
}

func TestACreationThatKeepsFailingIsTriedEverMoreRarely(t *testing.T) {
	w := newWorld(t, "a", "maxNodesPerGroup: 3")
	w.lag = time.Minute
	creations := 0
	for range 24 * 60 {
		if slices.Contains(w.pass(), "create "+prefix+"large-a") {
			creations++
			w.groups[prefix+"large-a"].Nodegroup.Status = ekstypes.NodegroupStatusCreateFailed
		}
		w.advance(time.Minute)
	}
	assert.Equal(t, 11, creations, "after 5, 10, 20, 40, 80 and 160 minutes, and then every four hours")
}

func TestTheStateIsAStoredFormat(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 1")
	w.state = `{"version":1,"pools":{"p":{"sizes":{"m5.xlarge":"2029-12-31T23:30:00Z"},` +
		`"added":[{"time":"2029-12-31T23:00:00Z","size":"m5.xlarge","largest":2}],` +
		`"removed":[{"time":"2029-12-31T22:00:00Z","size":"m5.2xlarge","largest":8}],"offered":{"m5.2xlarge":{"cpu":"7"}}}},"failures":{},` +
		`"full":{"groups":9,"until":"2029-12-31T23:00:00Z"}}`
	before := w.state
	w.expect("create xlarge-a")
	assert.JSONEq(t, before, w.state)

	for text, want := range map[string]string{`{"version": 2}`: "format 2", `{"version": 1`: "garbled"} {
		_, err := decodeState(text)
		assert.ErrorContains(t, err, want)
	}
}

// BenchmarkPass times all that a pass computes. A pool has three groups, all full, and a node nine pods and one pending.
func BenchmarkPass(b *testing.B) {
	for _, size := range []struct{ pools, nodes int }{{10, 500}, {100, 5000}, {1, 5000}} {
		b.Run(fmt.Sprintf("pools=%d/nodes=%d", size.pools, size.nodes), func(b *testing.B) {
			w, text := newWorld(b, "abc", "maxNodesPerGroup: 1"), "pools:\n"
			for i := range size.pools {
				text += fmt.Sprintf("- {name: p%[1]d, nodeSelector: {usage: p%[1]d}, provision: {from: base, maxNodesPerGroup: %d}}\n", i,
					size.nodes/size.pools/3)
			}
			w.configure(text)
			w.Quota = 1000
			w.pass()
			names := w.names()
			for i := range size.nodes {
				node := w.join(names[i%len(names)])
				for j := range 10 {
					pod := w.pod(fmt.Sprint(150+w.serial%60, "m"), fmt.Sprint(100+w.serial%499, "Mi"))
					if pod.Spec.NodeSelector["usage"] = node.Labels["usage"]; j > 0 {
						pod.Spec.NodeName = node.Name
					}
				}
			}
			w.advance(time.Hour)
			for b.Loop() {
				decide(w.snapshot(), w.Options, NewState())
			}
		})
	}
}
