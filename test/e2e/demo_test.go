package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func TestTheDemoShowsTheWholeCycle(t *testing.T) {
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
	steps := []string{
		"Cluster Autoscaler 1.", `\$ nodewake explain`, "toleration for usage=gpu", "Waking .* gpu-spot", "LaunchFailed .* gpu-spot",
		"InsufficientInstanceCapacity", "Running .* gpu-on-demand", "at zero again", `\$ nodewake status`, "NoCapacity",
	}
	assert.Regexp(t, strings.Join(steps, `[\s\S]*`), string(output))
	assert.Equal(t, os.Getenv("CLUSTER_AUTOSCALER") == "", strings.Contains(string(output), "a model of"))

	config, err := os.ReadFile(filepath.Join(rig.Root(), "test/demo/nodewake.yaml"))
	require.NoError(t, err)
	readme, err := os.ReadFile(filepath.Join(rig.Root(), "README.md"))
	require.NoError(t, err)
	assert.Contains(t, string(readme), string(config), "the README's example is the demo's config")
}
