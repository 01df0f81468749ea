package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig/clusterautoscaler"
)

// The autoscaler's binary is no part of the project, so this test runs only when CLUSTER_AUTOSCALER names one.
func TestWakesIsWhatARealAutoscalerDoes(t *testing.T) {
	t.Parallel()
	if (clusterautoscaler.Options{}).IsModel() {
		t.Skip("set CLUSTER_AUTOSCALER to the path of a Cluster Autoscaler binary")
	}
	version, err := clusterautoscaler.Options{}.Version()
	require.NoError(t, err)

	t.Run("every case", func(t *testing.T) {
		cases := slices.DeleteFunc(verdictCases(), func(c verdictCase) bool { return c.launchFails })
		newVerdictSite(t, version, cases).compareWakes(t, version, cases)
	})

	healthy := slices.DeleteFunc(verdictCases(), func(c verdictCase) bool { return c.name != "healthy" && c.name != "healthy-live" })
	s := newVerdictSite(t, version, healthy)
	// Only the last flag lets a group grow, so each starts from the same sizes.
	for _, flag := range []string{
		"--max-nodes-total=1", "--cores-total=0:3", "--expendable-pods-priority-cutoff=1", "--new-pod-scale-up-delay=1h",
		"--enable-csi-node-aware-scheduling=true",
	} {
		t.Run(flag, func(t *testing.T) { s.compareWakes(t, version, healthy, flag) })
	}
}

// compareWakes asks explain, and then runs an autoscaler with these flags until the test ends.
func (s *verdictSite) compareWakes(t *testing.T, version string, cases []verdictCase, flags ...string) {
	applying(autoscalerDeployment(version, flags...))(t, s)
	explained, _ := explainCases(t, s.site, cases)
	sizes := func() (all []int32) {
		for _, c := range cases {
			size, err := s.aws.DesiredCapacity(t.Context(), c.name)
			require.NoError(t, err)
			all = append(all, size)
		}
		return all
	}
	before := sizes()

	// With a bypassed scheduler the autoscaler does not wait 30 s for more GPU pods.
	flags = append(flags, "--scan-interval=200ms", "--bypassed-scheduler-names=none")
	ca := clusterautoscaler.New(t, s.cluster, s.aws, clusterautoscaler.Options{Flags: flags})
	// A loop grows one group, so the last change is followed by loops that have none.
	var after []int32
	for !slices.Equal(after, sizes()) {
		after = sizes()
		require.NoError(t, ca.AwaitLoops(t.Context(), 3))
	}

	for i, c := range cases {
		assert.Equal(t, after[i] > before[i], groupOf(explained[c.name], c.name).Wakes, "%s: %v", c.name, explained[c.name].Verdict)
	}
}
