package verdict

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// option is a change to a scene. A fault is one with which the pod surely gets no new node.
type option struct {
	yaml  string
	fault bool
}

func pick(random *rand.Rand, options ...option) option {
	if random.IntN(2) == 0 {
		return option{}
	}
	return options[random.IntN(len(options))]
}

func TestNoFaultEverReadsAsWakes(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 1))
	seen := map[State]int{}
	for range 400 {
		pod := pick(random,
			option{"spec: {priority: -100}", true}, option{"spec: {priority: 100}", false},
			option{"spec: {schedulingGates: [{name: a}]}", true}, option{"{spec: {schedulerName: a}, " + unmarked + "}", true},
			option{"spec: {volumes: [{persistentVolumeClaim: {claimName: missing}}]}", true},
			option{"spec: {resourceClaims: [{resourceClaimName: two}]}", true}, option{"spec: {nodeSelector: {" + zoneKey + ": b}}", true},
			option{"spec: {nodeSelector: {" + zoneKey + ": a}}", false}, option{unmarked, false},
		)
		group := pick(random,
			option{full, true}, option{"ready: true", false}, option{"{stuckReason: NotDiscovered, stuck: not found}", true},
			option{"template: {allocatable: {cpu: 100m}}", true}, option{"node: {allocatable: {cpu: 100m}}", true},
			option{"health: {problems: [" + failure(NoCapacity, time.Second) + "]}", true},
			option{"health: {gaps: [{resource: nvidia.com/gpu, reason: NoDriver}]}", true}, option{"health: {limit: a}", true},
		)
		setup := pick(random,
			option{"autoscaler: {state: Halted}", true}, option{"autoscaler: {state: Unavailable}", true}, option{"autoscaler: {minor: 35}", false},
		)
		s := scene{pod: pod.yaml, group: group.yaml, inventory: setup.yaml, template: random.IntN(2) == 0}
		r := s.judge(t)
		seen[r.State]++

		require.Equal(t, !pod.fault && !group.fault && !setup.fault, r.State == Wakes, "%+v: %v", s, r.Verdict)
		require.True(t, r.State != Wakes || slices.ContainsFunc(r.Groups, func(g Group) bool { return g.Fits && g.Wakes }), "%+v", s)
		require.True(t, r.State != Blocked || r.Fix != "" && (!r.Groups[0].Fits || !r.Groups[0].Wakes), "%+v: %v", s, r.Verdict)
		require.True(t, r.Reason != "" && strings.HasSuffix(r.Message, ".") && !strings.Contains(r.Message, "%!"), "%+v: %v", s, r.Verdict)

		// With less to go by, the answer may become Unknown, but never Wakes or a false alarm.
		s.blind = true
		blind := s.judge(t)
		require.True(t, blind.State != Wakes || r.State == Wakes, "%+v: %v", s, blind.Verdict)
		require.True(t, blind.State != Blocked || r.State != Wakes, "%+v: %v", s, blind.Verdict)
	}
	require.Greater(t, min(seen[Wakes], seen[Blocked]), 50)
}
