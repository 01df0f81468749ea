package e2e

import (
	"fmt"
	"slices"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/tagplan"
	"github.com/nodewake/nodewake/test/rig"
)

func TestSyncWritesRepairsAndRemovesTags(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, gpuNodeGroup("gpu", "g5.xlarge"))}
	require.NoError(t, s.aws.PutTags(t.Context(), "gpu", map[string]string{
		autoscaler.TemplatePrefix + "taint/dedicated": "gpu", autoscaler.TemplatePrefix + "label/theirs": "x",
	}))

	assert.Equal(t, `gpu:
  + label/eks.amazonaws.com/capacityType = ON_DEMAND (derived)
  + label/eks.amazonaws.com/nodegroup = gpu (derived)
  + label/topology.k8s.aws/zone-id = use1-az6 (derived)
  + label/usage = gpu (declared)
  + resources/cpu = 4020m (derived)
  + resources/ephemeral-storage = 17Gi (derived)
  + resources/memory = 15391Mi (derived)
  + resources/pods = 111 (derived)
  ~ taint/dedicated = gpu:NoSchedule (declared, was gpu)

Would change 9 tags on 1 of 1 group.
Keys are shown without their prefix, k8s.io/cluster-autoscaler/node-template/
`, rig.Output(t, s.command(t, "sync", "--dry-run")))
	site{aws: s.aws, config: "mode: audit"}.sync(t)
	assert.Empty(t, s.aws.Writes(), "neither a dry run nor audit mode writes")

	s.sync(t)
	assert.Subset(t, s.templateTags(t, "gpu"),
		map[string]string{"label/usage": "gpu", "taint/dedicated": "gpu:NoSchedule", "label/theirs": "x"})
	s.aws.ResetCalls()
	assert.Contains(t, rig.Output(t, s.command(t, "sync", "--once", "-o", "json")), `"set": {},`+"\n"+`      "remove": [],`)
	assert.Empty(t, s.aws.Writes(), "a converged pass writes nothing")

	require.NoError(t, s.aws.UpdateNodeGroup(t.Context(), "gpu", rig.NodeGroupUpdate{RemoveLabels: []string{"usage"}}))
	assert.Equal(t, []string{autoscaler.TemplatePrefix + "label/usage"}, s.sync(t)["gpu"].Remove)

	s.sync(t, "--remove")
	assert.Equal(t, map[string]string{"taint/dedicated": "gpu:NoSchedule", "label/theirs": "x"}, s.templateTags(t, "gpu"))
}

func TestOneGroupsTroubleStopsNoOther(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t), config: "sync: {exclude: ['legacy-*']}"}
	for _, name := range []string{
		"healthy", "throttled", "contended", "unwritable", "unreadable", "creating", "deleting", "vanishing", "legacy-1",
	} {
		require.NoError(t, s.aws.CreateNodeGroup(t.Context(), gpuNodeGroup(name, "g5.xlarge")))
	}
	s.aws.Inject(rig.Fault{Group: "throttled", Failure: rig.Throttled, Times: 4})
	s.aws.Inject(rig.Fault{Group: "contended", Action: "autoscaling:CreateOrUpdateTags", Failure: rig.Contention, Times: 4})
	s.aws.Inject(rig.Fault{Group: "unwritable", Action: "autoscaling:CreateOrUpdateTags", Failure: rig.Denied})
	s.aws.Inject(rig.Fault{Group: "unreadable", Action: "eks:DescribeNodegroup", Failure: rig.Denied})
	require.NoError(t, s.aws.SetStatus("creating", ekstypes.NodegroupStatusCreating))
	require.NoError(t, s.aws.SetNodeGroupField("creating", "resources", nil))
	require.NoError(t, s.aws.SetStatus("deleting", ekstypes.NodegroupStatusDeleting))
	s.aws.BeforeCall(func(call rig.Call) rig.Failure {
		if call.IsWrite() && slices.Contains(call.NodeGroups, "vanishing") {
			assert.NoError(t, s.aws.DeleteNodeGroup(t.Context(), "vanishing"))
		}
		return rig.NoFailure
	})

	groups, result := s.trySync(t)
	assert.Equal(t, 1, result.ExitCode)
	assert.Contains(t, groups["unwritable"].Error, "grant autoscaling:CreateOrUpdateTags")
	assert.Contains(t, groups["unreadable"].Error, "grant eks:DescribeNodegroup")
	assert.Contains(t, result.Stderr, `node group "unwritable"`)
	for _, name := range []string{"healthy", "throttled", "contended", "creating", "deleting", "vanishing"} {
		assert.Empty(t, groups[name].Error, name)
	}
	for name, tagged := range map[string]bool{
		"healthy": true, "throttled": true, "contended": true, "creating": false, "deleting": false, "legacy-1": false,
	} {
		assert.Equal(t, tagged, len(s.templateTags(t, name)) > 0, name)
	}
}

func TestWithoutEC2RightsDerivedTagsAreKept(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, gpuNodeGroup("gpu", "g5.xlarge"))}
	s.sync(t)
	want := s.templateTags(t, "gpu")
	want["label/team"] = "ml"

	s.aws.Inject(rig.Fault{Action: "ec2:*", Failure: rig.Denied})
	require.NoError(t, s.aws.UpdateNodeGroup(t.Context(), "gpu", rig.NodeGroupUpdate{SetLabels: map[string]string{"team": "ml"}}))
	groups, result := s.trySync(t)
	assert.Equal(t, 1, result.ExitCode)
	for _, action := range []string{"ec2:DescribeInstanceTypes", "ec2:DescribeLaunchTemplateVersions", "ec2:DescribeAvailabilityZones"} {
		assert.Contains(t, groups["gpu"].Error, action)
	}
	assert.Equal(t, want, s.templateTags(t, "gpu"))
}

func TestASyncKilledAtAnyCallConverges(t *testing.T) {
	t.Parallel()
	labels := func(prefix string) (set map[string]string, keys []string) {
		set = map[string]string{}
		for i := range 30 {
			keys = append(keys, fmt.Sprint(prefix, i))
			set[keys[i]] = "x"
		}
		return set, keys
	}
	s := site{aws: newAWS(t, rig.NodeGroup{Name: "busy"})}
	require.NoError(t, s.aws.PutTags(t.Context(), "busy", map[string]string{autoscaler.TemplatePrefix + "label/theirs": "x"}))
	s.sync(t)
	bare := s.templateTags(t, "busy")

	// Swapping 30 labels for 30 others takes five writes.
	for lastWrite := range 5 {
		old, oldKeys := labels("old-")
		next, nextKeys := labels("new-")
		require.NoError(t, s.aws.UpdateNodeGroup(t.Context(), "busy", rig.NodeGroupUpdate{SetLabels: old}))
		s.sync(t)
		require.NoError(t, s.aws.UpdateNodeGroup(t.Context(), "busy", rig.NodeGroupUpdate{SetLabels: next, RemoveLabels: oldKeys}))

		started := make(chan *rig.Process, 1)
		s.aws.ResetCalls()
		s.aws.BeforeCall(func(rig.Call) rig.Failure {
			if len(s.aws.Writes()) <= lastWrite {
				return rig.NoFailure
			}
			(<-started).Kill()
			return rig.Unavailable
		})
		process := rig.Launch(t, s.command(t, "sync", "--once"))
		started <- process
		result, err := process.Wait(t.Context())
		require.NoError(t, err)
		require.Equal(t, -1, result.ExitCode)
		s.aws.BeforeCall(nil)

		require.NoError(t, s.aws.UpdateNodeGroup(t.Context(), "busy", rig.NodeGroupUpdate{RemoveLabels: nextKeys}))
		s.sync(t)
		assert.Equal(t, bare, s.templateTags(t, "busy"), "killed after %d writes", lastWrite)
	}
}

func TestTheLoopReadsEachGroupOnceAndPutsTagsBack(t *testing.T) {
	t.Parallel()
	const groups = 105
	s := site{aws: newAWS(t)}
	for i := range groups {
		require.NoError(t, s.aws.CreateNodeGroup(t.Context(), rig.NodeGroup{
			Name: fmt.Sprint("group-", i), Labels: map[string]string{"team": "ml"},
		}))
	}
	syncer := rig.Start(t, s.command(t, "sync", "--interval=2s"))
	awaitMetric := func(name string, least float64, labels ...string) {
		rig.Eventually(t, func(t *assert.CollectT) {
			value, err := syncer.Metric(name, labels...)
			require.NoError(t, err)
			assert.GreaterOrEqual(t, value, least)
		})
	}
	awaitMetric("nodewake_sync_passes_total", 2, `result="success"`)

	// Each pass begins by listing two pages of groups.
	calls, lists := s.aws.Calls(""), s.aws.Calls("eks:ListNodegroups")
	second := calls[lists[2].Number-1:]
	if len(lists) > 4 {
		second = calls[lists[2].Number-1 : lists[4].Number-1]
	}
	assert.Len(t, second, groups+4, "two pages of node groups and two of ASGs")
	assert.False(t, slices.ContainsFunc(second, rig.Call.IsWrite))

	require.NoError(t, s.aws.DeleteTags(t.Context(), "group-99", autoscaler.TemplatePrefix+"label/team"))
	awaitMetric("nodewake_sync_reverted_tags_total", 1, `nodegroup="group-99"`)
	assert.Equal(t, "ml", s.templateTags(t, "group-99")["label/team"])
	result, err := syncer.Terminate()
	require.NoError(t, err)
	assert.Zero(t, result.ExitCode)
}

func TestRemoveWaitsForTheLease(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, gpuNodeGroup("gpu", "g5.xlarge")), cluster: rig.NewCluster(t, rig.ClusterOptions{})}
	s.create(t, rig.Pod("default", "pending", nil))
	syncer := rig.Start(t, s.command(t, "sync", "--namespace=default"))
	rig.Eventually(t, func(t *assert.CollectT) { assert.Contains(t, syncer.Logs(), "changed tags") })

	refused := rig.Run(t, s.command(t, "sync", "--remove"))
	assert.Equal(t, 1, refused.ExitCode)
	assert.Contains(t, refused.Stderr, "holds the lease")
	assert.Contains(t, s.sync(t, "--remove", "--dry-run")["gpu"].Remove, tagplan.MarkerKey)
	assert.NotEmpty(t, s.templateTags(t, "gpu"))

	_, err := syncer.Terminate()
	require.NoError(t, err)
	s.sync(t, "--remove")
	assert.Empty(t, s.templateTags(t, "gpu"))
}

func TestADryRunListsThePodsThatWouldWakeAGroup(t *testing.T) {
	t.Parallel()
	s := site{aws: newAWS(t, rig.NodeGroup{Name: "roomy", DiskGiB: 100}), cluster: rig.NewCluster(t, rig.ClusterOptions{})}
	for name, asks := range map[string]rig.Resources{
		"needs-disk": {"ephemeral-storage": "10Gi"}, "needs-too-much": {"ephemeral-storage": "200Gi"}, "wakes-it-already": {"cpu": "1"},
	} {
		s.create(t, rig.Pod("default", name, asks))
	}
	assert.Equal(t, []string{"default/needs-disk"}, s.sync(t, "--dry-run")["roomy"].Wakes)
	assert.Contains(t, rig.Output(t, s.command(t, "sync", "--dry-run")), "would wake for: default/needs-disk\n")
}
