package pace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/provision/pace"
)

var now = time.Unix(1e9, 0)

func rules(t *testing.T, text string) (up, down pace.Rules) {
	var given autoscalingv2.HPAScalingRules
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &given))
	return pace.From(&autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleUp: &given, ScaleDown: &given})
}

// stepFrom is one step, taken some seconds ago when the largest size had that many vCPUs.
func stepFrom(largest int64, secondsAgo int) []pace.Step {
	return []pace.Step{{Time: now.Add(-time.Duration(secondsAgo) * time.Second), Largest: largest}}
}

func TestTheLargestSizeThatMayBeAdded(t *testing.T) {
	const both = "policies: [{type: Pods, value: 2, periodSeconds: 60}, {type: Percent, value: 100, periodSeconds: 60}]"
	ranged := []int64{2, 4, 8, 16, 32}
	for _, tc := range []struct {
		name, rules string
		added       []pace.Step
		want        int64
	}{
		{"by default it doubles", "", nil, 8},
		{"once in five minutes", "", stepFrom(2, 299), 4},
		{"and then again", "", stepFrom(2, 300), 8},
		{"a small percentage is one step", "policies: [{type: Percent, value: 10, periodSeconds: 60}]", nil, 8},
		{"a large one is several", "policies: [{type: Percent, value: 300, periodSeconds: 60}]", nil, 16},
		{"Pods counts sizes", "policies: [{type: Pods, value: 1, periodSeconds: 60}]", stepFrom(2, 30), 0},
		{"Max takes the freest policy", both, stepFrom(2, 30), 32},
		{"Min takes the strictest", both + ", selectPolicy: Min", stepFrom(2, 30), 4},
		{"Disabled takes none", "selectPolicy: Disabled", nil, 0},
	} {
		up, _ := rules(t, tc.rules)
		var largest int64
		for _, size := range ranged {
			if up.MayAdd(size, 4, ranged, tc.added, now) {
				largest = size
			}
		}
		assert.Equal(t, tc.want, largest, tc.name)
	}
}

func TestWhetherASizeMayGo(t *testing.T) {
	const half = "policies: [{type: Percent, value: 50, periodSeconds: 60}]"
	for _, tc := range []struct {
		name, rules string
		removed     []pace.Step
		left        int64
		want        bool
	}{
		{"by default any may", "", stepFrom(32, 1), 2, true},
		{"the first of a period may", half, stepFrom(32, 60), 2, true},
		{"a second may within the percentage", half, stepFrom(32, 1), 16, true},
		{"and not beyond it", half, stepFrom(32, 1), 8, false},
		{"Pods counts sizes", "policies: [{type: Pods, value: 1, periodSeconds: 60}]", stepFrom(32, 1), 16, false},
		{"Disabled keeps all", "selectPolicy: Disabled", nil, 16, false},
	} {
		_, down := rules(t, tc.rules)
		assert.Equal(t, tc.want, down.MayRemove(tc.left, tc.removed, now), tc.name)
	}
}
