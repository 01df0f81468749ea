package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/test/rig"
)

func TestInitWritesAConfigThatDoctorAccepts(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t,
		gpuNodeGroup("gpu-small", "g5.xlarge"), gpuNodeGroup("gpu-large", "g5.12xlarge"),
		rig.NodeGroup{Name: "inferentia", InstanceTypes: []string{"inf2.xlarge"}},
		rig.NodeGroup{Name: "core", Labels: map[string]string{"core": "true"}, Taints: []corev1.Taint{onlyForAddons}},
		rig.NodeGroup{
			Name: "agents", Labels: map[string]string{"team": "007"},
			Taints: []corev1.Taint{{Key: "team", Value: "null", Effect: corev1.TaintEffectNoExecute}},
		},
		rig.NodeGroup{Name: "web"},
	)}
	require.NoError(t, s.aws.CreateSelfManagedGroup(t.Context(), rig.SelfManagedGroup{Name: "db", Tags: map[string]string{
		autoscaler.TemplatePrefix + "label/usage": "db", autoscaler.TemplatePrefix + "taint/db": ":NoSchedule",
	}}))

	s.config = rig.Output(t, s.command(t, "init", "--self-managed"))
	cfg, err := config.Parse([]byte(s.config))
	require.NoError(t, err)
	selectors := map[string]map[string]string{}
	for _, pool := range cfg.Pools {
		selectors[pool.Name] = pool.NodeSelector
	}
	assert.Equal(t, map[string]map[string]string{
		"gpu": {"usage": "gpu"}, "neuron": {autoscaler.LabelNodegroup: "inferentia"}, "system": {"core": "true"},
		"agents": {"team": "007"}, "db": {"usage": "db"},
	}, selectors)
	assert.Equal(t, "null", cfg.Pool("agents").Tolerations[0].Value)
	assert.Empty(t, s.aws.Writes())

	findings, result := diagnose(t, s.command(t, "doctor"))
	assert.Zero(t, result.ExitCode, result.Stdout)
	assert.Empty(t, findingsOf(findings, "pool-without-group"))
}

func TestInitPrintsNothingRatherThanAGuess(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, gpuNodeGroup("gpu", "g5.xlarge"))}
	s.aws.Inject(rig.Fault{Action: "ec2:DescribeInstanceTypes", Failure: rig.Denied})
	result := rig.Run(t, s.command(t, "init"))
	assert.Equal(t, 1, result.ExitCode)
	assert.Contains(t, result.Stderr, "ec2:DescribeInstanceTypes")
	assert.Empty(t, result.Stdout)
	assert.Equal(t, 2, rig.Run(t, rig.Command{Args: []string{"init"}}).ExitCode)
}
