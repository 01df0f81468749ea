package manifests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/test/rig"
)

// configOf returns a config with a pool for each of the settings.
func configOf(settings ...string) string {
	pools := make([]string, len(settings))
	for i, setting := range settings {
		pools[i] = fmt.Sprintf("{name: p%d, %s}", i, setting)
	}
	return "{wake: {enabled: false}, pools: [" + strings.Join(pools, ", ") + "]}"
}

func provisioned(setting string) string {
	return "nodeSelector: {a: b}, provision: {from: base, maxNodesPerGroup: 1, " + setting + "}"
}

func TestChartRefusesWhatTheParserRefuses(t *testing.T) {
	t.Parallel()
	wrong := []string{
		"idleTimeout: 2m", "nodeSelector: {a: b}, idleTimeout: 0s", "nodeSelector: {a: b}, idleTimeout: 2 minutes",
		"startTimeout: 15", `startTimeout: "15"`, "startTimeout: 0h0m0s", "startTimeout: 500ms", "startTimeout: 0.5s",
		"startTimeout: -1m", "startTimeout: 1d", "startTimeout: 15M",
		"prefer: [{}]", "prefer: [SPOT]", "prefer: [{capacityTypes: SPOT}]", "prefer: [{capacityTypes: [spot]}]",
		"prefer: [{groups: []}]", `prefer: [{groups: ["a, b"]}]`, "prefer: [{instanceTypes: [g6]}]", "prefer: [{instanceTypes: [G6.*]}]",
		provisioned("capacityType: spot"), provisioned("capacityType: [SPOT, on-demand]"), provisioned("capacityType: CAPACITY_BLOCK"),
		provisioned("instanceFamily: g5.xlarge"), provisioned(`instanceFamily: "g5,g6"`), provisioned("instanceFamily: [g5.*]"),
		provisioned("instanceFamily: [g5, g5]"), provisioned("instanceFamily: []"), provisioned("tags: {cost-center: 12}"),
	}
	refusal := rig.Run(t, template(t, "config: "+configOf(wrong...)))
	assert.NotZero(t, refusal.ExitCode)
	for i, setting := range wrong {
		_, err := config.Parse([]byte(configOf(setting)))
		assert.Error(t, err, setting)
		assert.Regexp(t, fmt.Sprintf(`pools[./]%d\b`, i), refusal.Stderr, setting)
	}
}

func TestChartPassesOnWhatTheParserAccepts(t *testing.T) {
	t.Parallel()
	right := configOf(
		"nodeSelector: {a: b}, idleTimeout: 90s", "startTimeout: 1h30m", "startTimeout: 0.5h", "startTimeout: 0h5m0s",
		"startTimeout: 1500ms", `startTimeout: ""`,
		`prefer: [{capacityTypes: [SPOT, CAPACITY_BLOCK]}, {instanceTypes: [g6.xlarge, "p*", "g[5-6].*"], groups: ["GPU_a-*"]}]`,
		provisioned("instanceFamily: m7i-flex, capacityType: SPOT"), provisioned(`instanceFamily: ""`),
		provisioned(`instanceFamily: [g6, g5], capacityType: [SPOT, ON_DEMAND], labels: {team: ml}, tags: {cost-center: "012"}`),
	)
	want, err := config.Parse([]byte(right))
	require.NoError(t, err)
	rendered := find[corev1.ConfigMap](t, rig.Output(t, template(t, "config: "+right)), "ConfigMap", "nodewake-config")
	got, err := config.Parse([]byte(rendered.Data["config.yaml"]))
	require.NoError(t, err)
	assert.Equal(t, want.Pools, got.Pools)
	assert.False(t, got.Wake.IsEnabled())
}
