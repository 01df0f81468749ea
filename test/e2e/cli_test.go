package e2e

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func TestWrongCallsExitWithTwo(t *testing.T) {
	t.Parallel()
	config := func(text string) string { return "--config=" + rig.WriteFile(t, "nodewake.yaml", text) }
	for want, args := range map[string][]string{
		"unknown command":                       {"snyc"},
		"See nodewake doctor --help":            {"doctor", "--timeout=60"},
		"it has gpu, system":                    {"status", "--cluster=a", "--pool=gpus"},
		"unknown flag":                          {"sync", "--clutser=a"},
		"want one of table, json, yaml":         {"sync", "-o", "xml"},
		"--cluster":                             {"sync", "--once"},
		"--interval":                            {"sync", "--cluster=a", "--interval=0"},
		"no such file":                          {"sync", "--config=missing.yaml"},
		`unknown field "pools[0].nodeSelecter"`: {"sync", config("pools: [{name: a, nodeSelecter: {}}]")},
		"pools[0].tolerations[0].effect":        {"webhook", config("pools: [{name: a, tolerations: [{key: a, effect: No}]}]")},
		"no Kubernetes cluster":                 {"sync", "--cluster=a", "--namespace=a"},
		"namespaceSelector needs":               {"webhook", "--cert-dir=.", config("pools: [{name: a, match: [{namespaceSelector: {}}]}]")},
		"tls.crt":                               {"webhook", "--cert-dir=" + t.TempDir()},
		`got the argument "prod"`:               {"sync", "prod"},
		`want the name "prod"`:                  {"doctor", "--cluster=arn:aws:eks:eu-west-1:123456789012:cluster/prod"},
		`config: cluster "prod."`:               {"init", config("cluster: prod.")},
		`region "eu-west-1a"`:                   {"init", "--cluster=a", "--region=eu-west-1a"},
		`--namespace "Node_Wake"`:               {"sync", "--cluster=a", "--namespace=Node_Wake"},
		"either --forget or --remove":           {"sync", "--cluster=a", "--forget=a", "--remove"},
		"either --inventory or --cluster":       {"explain", "-f=-", "--inventory=a.yaml", "--cluster=a"},
		"-f FILE":                               {"explain"},
	} {
		result := rig.Run(t, rig.Command{Args: args})
		assert.Equal(t, 2, result.ExitCode, args)
		assert.Contains(t, result.Stderr, want)
		assert.Empty(t, result.Stdout)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	version := rig.Output(t, rig.Command{Args: []string{"version"}})
	assert.True(t, strings.HasPrefix(version, "nodewake "))
	assert.Contains(t, rig.Output(t, rig.Command{Args: []string{"--version"}}), strings.TrimPrefix(version, "nodewake "))
	commands := []string{"webhook", "sync", "explain", "status", "doctor", "init", "provision", "iam-policy"}
	for _, command := range commands {
		assert.Contains(t, rig.Output(t, rig.Command{Args: []string{command, "--help"}}), "Examples:\n")
	}
}

// With text/template the linker must keep every exported method. That doubles the binary, and adds to each process's memory.
func TestTheBinaryHasNoTemplateEngine(t *testing.T) {
	t.Parallel()
	binary, err := rig.Binary()
	require.NoError(t, err)
	content, err := os.ReadFile(binary)
	require.NoError(t, err)
	assert.Equal(t, -1, bytes.Index(content, []byte("text/template.(*state).evalField")))
}
