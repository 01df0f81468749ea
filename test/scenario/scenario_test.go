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

// twinCases run with and without nodewake, beside an autoscaler with its default flags and the priority expander.
var twinCases = []scenario.Scenario{scenario.OnePod, scenario.EightPods, scenario.DrySpot}

func TestTheBaselineFallsBackByPriority(t *testing.T) {
	t.Parallel()
	site := scenario.New(t, scenario.Options{Baseline: true, Speedup: speedup(20)}, twinCases...)
	results, err := site.Run(t.Context(), rig.Patience)
	require.NoError(t, err)
	for _, result := range results {
		assert.NoError(t, result.Err())
	}
}
