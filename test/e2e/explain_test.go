package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/explain"
	"github.com/nodewake/nodewake/internal/verdict"
	"github.com/nodewake/nodewake/test/rig"
)

// explain explains the manifests, or with none the pods that args name.
func (s site) explain(t *testing.T, manifests string, args ...string) (explain.Report, rig.Result) {
	t.Helper()
	if manifests != "" {
		args = append(args, "-f", "-")
	}
	command := s.command(t, append([]string{"explain", "-o", "json"}, args...)...)
	command.Stdin = manifests
	result := rig.Run(t, command)
	var report explain.Report
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	return report, result
}

func jobAsking(name, limits string) string {
	return `---
apiVersion: batch/v1
kind: Job
metadata: {name: ` + name + `}
spec: {template: {spec: {containers: [{name: main, resources: {limits: {` + limits + `}}}]}}}
`
}

func TestExplain(t *testing.T) {
	t.Parallel()
	s := site{
		aws:     newAWS(t, gpuNodeGroup("gpu-a", "g5.xlarge"), gpuNodeGroup("gpu-b", "g5.xlarge"), rig.NodeGroup{Name: "general"}),
		cluster: rig.NewCluster(t, rig.ClusterOptions{}), config: pinningPools,
	}
	require.NoError(t, s.cluster.Apply(t.Context(), boundClaim("us-east-1b")+greedyDaemonSet))
	s.cluster.AddDaemonSets(t, rig.DevicePlugin("nvidia-device-plugin", "g5.xlarge"))
	scratch, large := jobAsking("scratch", "nvidia.com/gpu: 1, ephemeral-storage: 10Gi"), jobAsking("large", "nvidia.com/gpu: 4")

	command := s.command(t, "explain", "-f", "-")
	command.Stdin = scratch + large
	result := rig.Run(t, command)
	assert.Equal(t, 1, result.ExitCode)
	assert.Equal(t, `Job default/scratch
  Blocked: The pod fits groups gpu-a and gpu-b, but as the autoscaler sees it,
  the pod asks for 10Gi ephemeral-storage, g5.xlarge has none.
  Fix: Run nodewake sync, which corrects the group's tags

  pool   gpu, by match[0] (resources)
  adds   nodeSelector usage=gpu
         toleration for dedicated=gpu:NoSchedule

  FITS  WAKES  GROUP
  yes   no     gpu-a, gpu-b
                 see above
  no    no     general
                 needs label usage=gpu, the node has no such label; asks for 1
                 nvidia.com/gpu, m5.large has none

Job default/large
  Blocked: No group can run the pod: on groups gpu-a and gpu-b it asks for 4
  nvidia.com/gpu, g5.xlarge has 1.
  Fix: Ask for less, or add a group whose nodes have that much

  pool   gpu, by match[0] (resources)
         not pinned: no group of the pool can run it; on gpu-a it asks for 4
         nvidia.com/gpu, g5.xlarge has 1
  adds   preference for usage=gpu
         toleration for dedicated=gpu:NoSchedule

  FITS  WAKES  GROUP
  no    no     general
                 asks for 4 nvidia.com/gpu, m5.large has none
  no    no     gpu-a, gpu-b
                 see above
`, result.Stdout)

	namespace := s.cluster.Namespace(t, nil)
	own := "--namespace=" + namespace
	site{aws: s.aws, cluster: s.cluster, config: s.config + "mode: audit\n"}.sync(t, own)
	audited, _ := site{cluster: s.cluster, config: s.config}.explain(t, scratch)
	assert.Equal(t, verdict.WrongTags, audited[0].Verdict.Reason, "audit mode writes no tag")
	s.sync(t, own)
	require.NoError(t, s.aws.PutTags(t.Context(), "gpu-b", map[string]string{autoscaler.TemplatePrefix + "taint/stale": ":NoSchedule"}))
	s.sync(t, own)
	fromAWS, result := s.explain(t, scratch)
	assert.Zero(t, result.ExitCode)
	assert.Equal(t, verdict.Group{Name: "gpu-a", Fits: true, Wakes: true}, fromAWS[0].Groups[1])
	assert.False(t, fromAWS[0].Groups[2].Wakes)
	assert.Contains(t, fromAWS[0].Groups[2].Reason, "delete the stale tag "+autoscaler.TemplatePrefix+"taint/stale")

	s.create(t, mounting("us-east-1b", rig.Pod("default", "live", oneNvidiaGPU)))
	live, result := s.explain(t, "", "live")
	assert.Equal(t, 1, result.ExitCode)
	assert.Equal(t, "gpu", live[0].Pool)
	assert.Contains(t, live[0].Groups[1].Reason, "mounts claim us-east-1b")

	// The published inventory gives the same answer whichever part of AWS is out of reach.
	published, _ := site{cluster: s.cluster, config: s.config}.explain(t, scratch)
	assert.Equal(t, fromAWS, published)
	s.install(t, namespace, s.config)
	published, _ = site{cluster: s.cluster}.explain(t, scratch)
	assert.Equal(t, fromAWS, published, "with no flags, by the installed config")
	for _, denied := range []string{"ec2:*", "*"} {
		s.aws.Inject(rig.Fault{Action: denied, Failure: rig.Denied})
		published, _ = s.explain(t, scratch)
		assert.Equal(t, fromAWS, published, denied)
	}
}

func TestExplainWithNothingToGoBy(t *testing.T) {
	t.Parallel()
	report, result := site{config: pinningPools}.explain(t, jobAsking("train", "nvidia.com/gpu: 1"))
	assert.Equal(t, "gpu", report[0].Pool)
	assert.Equal(t, 1, result.ExitCode, "a guard must not pass what it could not check")
	assert.Contains(t, result.Stderr, "cannot tell which groups fit")

	result = rig.Run(t, rig.Command{Args: []string{"explain", "-f", "-"}, Stdin: jobAsking("a", "cpu: 1") + jobAsking("b", "memory: 8GB")})
	assert.Equal(t, 2, result.ExitCode)
	assert.Contains(t, result.Stderr, "document 2: Job b")
}

func TestExplainWithOnlyAWSCountsAFullGroupAsRunning(t *testing.T) {
	t.Parallel()
	report, result := site{aws: newAWS(t, rig.NodeGroup{Name: "fixed", Min: 2, Max: 2})}.explain(t, jobAsking("small", "cpu: 1"))
	assert.Zero(t, result.ExitCode)
	assert.Contains(t, report[0].Groups[0].Reason, "maximum size of 2")
}
