package config_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/config"
)

func TestPreferRanksGroups(t *testing.T) {
	cfg, err := config.Parse([]byte(`pools: [{name: gpu, prefer: [
		{capacityTypes: [SPOT], instanceTypes: ["g6.*"]}, {capacityTypes: [SPOT]}, {groups: ["reserved-*", spare]}]}]`))
	require.NoError(t, err)
	order := cfg.Pools[0].Preferences()
	assert.Equal(t, 0, order.Rank("a", []string{"g5.xlarge", "g6.xlarge"}, config.Spot))
	assert.Equal(t, 1, order.Rank("spare", []string{"g5.xlarge"}, config.Spot))
	assert.Equal(t, 2, order.Rank("spare", []string{"g6.xlarge"}, config.OnDemand))
	assert.Equal(t, 3, order.Rank("a", []string{"g6.xlarge"}, config.OnDemand))
}

func TestWakeSettings(t *testing.T) {
	cfg, err := config.Parse([]byte(`{wake: {enabled: false},
  pools: [{name: a}, {name: b, nodeSelector: {a: b}, idleTimeout: 90s, startTimeout: 1h}]}`))
	require.NoError(t, err)
	assert.False(t, cfg.Wake.IsEnabled())
	assert.True(t, config.Default().Wake.IsEnabled())
	assert.Equal(t, 15*time.Minute, cfg.Pools[0].StartLimit())
	assert.Equal(t, time.Hour, cfg.Pools[1].StartLimit())
	assert.Equal(t, 90*time.Second, cfg.Pools[1].IdleTimeout.Value())
}

func TestWrongWakeSettingsAreNamed(t *testing.T) {
	for fields, says := range map[string]string{
		`startTimeout: "15"`:                         "pools[0].startTimeout",
		`startTimeout: 15`:                           "such as 90s",
		`startTimeout: 0s`:                           "at least 1s",
		`idleTimeout: -1m`:                           "pools[0].idleTimeout",
		`idleTimeout: 2m`:                            "pools[0].nodeSelector",
		`prefer: [{}]`:                               "give capacityTypes",
		`prefer: [{capacityTypes: [spot]}]`:          `supported values: "SPOT"`,
		`prefer: [{instanceTypes: [g6]}]`:            "a whole family as g6.*",
		`prefer: [{instanceTypes: [G6.*]}]`:          "matches no instance type",
		`prefer: [{groups: ["a b"]}]`:                "pools[0].prefer[0].groups[0]",
		`prefer: [{groups: [a], zones: [a]}]`:        "zones",
		`prefer: [{groups: [a], instanceTypes: []}]`: "pools[0].prefer[0].instanceTypes",
		`prefer: [{groups: [a], instanceTypes: }]`:   "prefer.instanceTypes has no value",
	} {
		_, err := config.Parse([]byte("pools: [{name: a, " + fields + "}]"))
		assert.ErrorContains(t, err, says, fields)
	}
}
