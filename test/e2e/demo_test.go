package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func TestTheDemoShowsBothHalves(t *testing.T) {
	t.Parallel()
	// These skip the test where a tool is missing.
	sharedCluster(t)
	newAWS(t)
	binary, err := rig.Binary()
	require.NoError(t, err)
	demo := exec.CommandContext(t.Context(), "go", "run", "./test/demo")
	demo.Dir, demo.Env = rig.Root(), append(os.Environ(), "NODEWAKE_BINARY="+binary)
	output, err := demo.CombinedOutput()
	require.NoError(t, err, string(output))
	for _, want := range []string{
		".../resources/ephemeral-storage = 89Gi",
		"after:  nodeSelector {usage=gpu}, tolerations [nvidia.com/gpu]",
		"after:  nodeSelector {usage=system}, tolerations [CriticalAddonsOnly]\n  scheduled on system-",
		"yes   yes    gpu",
		"$ nodewake doctor",
	} {
		assert.Contains(t, string(output), want)
	}

	config, err := os.ReadFile(filepath.Join(rig.Root(), "test/demo/nodewake.yaml"))
	require.NoError(t, err)
	readme, err := os.ReadFile(filepath.Join(rig.Root(), "README.md"))
	require.NoError(t, err)
	assert.Contains(t, string(readme), string(config), "the README's example is the demo's config")
}
