package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func TestCommandsSayWhatTheyLeaveOut(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, rig.NodeGroup{Name: "legacy"}), config: "sync: {exclude: [legacy]}"}
	require.NoError(t, s.aws.CreateSelfManagedGroup(t.Context(), rig.SelfManagedGroup{Name: "workers"}))
	words := func(args ...string) string {
		return strings.Join(strings.Fields(strings.ReplaceAll(rig.Run(t, s.command(t, args...)).Stdout, "#", "")), " ")
	}
	const selfManaged = "Self-managed groups are left out: workers."

	assert.Contains(t, words("init"), selfManaged+" To include them, run init again with --self-managed.")
	assert.NotContains(t, words("init", "--self-managed"), "left out")
	for _, command := range [][]string{{"sync", "--once"}, {"doctor"}} {
		said := words(command...)
		assert.Contains(t, said, selfManaged)
		assert.Contains(t, said, "set sync.selfManaged: true")
		assert.Contains(t, said, "sync.exclude get no tags: legacy.")
	}

	s.config = "sync: {selfManaged: true}"
	assert.NotContains(t, words("sync", "--once", "-o", "json"), "leftOut")
}
