package scenario_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/scenario"
)

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	m.Run()
}

func TestTheBaselineFallsBackByPriority(t *testing.T) {
	t.Parallel()
	site := scenario.New(t, scenario.Options{Baseline: true, Speedup: 20}, scenario.EightPods, scenario.DrySpot, scenario.OneInstanceLeft)
	results, err := site.Run(t.Context(), rig.Patience)
	require.NoError(t, err)
	for _, result := range results {
		assert.NoError(t, result.Err())
	}
}

func TestTheChartWakesAGroup(t *testing.T) {
	t.Parallel()
	site := scenario.New(t, scenario.Options{Speedup: 20}, scenario.OnePod, scenario.EightPods)
	results, err := site.Run(t.Context(), rig.Patience)
	require.NoError(t, err)
	for _, result := range results {
		assert.NoError(t, result.Err())
	}
	assert.NotContains(t, site.Logs(), "is forbidden: User", "the chart grants too little")
}
