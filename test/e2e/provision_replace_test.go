package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func TestASuccessorKeepsWhatWasLearned(t *testing.T) {
	t.Parallel()
	const old, slices = "nw-p-p4d-24xlarge-us-east-1a", "resources/nvidia.com/mig-1g.5gb"
	for _, first := range []string{"provisioner", "syncer"} {
		t.Run("the "+first+" tags first", func(t *testing.T) {
			n := newProvisionSite(t, "a", "instanceFamily: p4d, labels: {nvidia.com/mig.config: all-1g.5gb}, maxNodesPerGroup: 1")
			n.pass()
			node := n.join(t, old, rig.Node{
				Labels: n.describeGroup(t, old).Labels, Taints: n.taintsOf(old),
				Capacity: rig.Resources{"cpu": "95", "memory": "1100Gi", "ephemeral-storage": "17Gi", "nvidia.com/mig-1g.5gb": "56"},
			})
			n.sync(t)
			n.empty(t, old, node)
			learned := n.templateTags(t, old)
			require.Equal(t, "56", learned[slices])

			require.NoError(t, n.aws.SetNodeGroupField("base", "diskSize", 200))
			if first == "syncer" {
				allow := n.aws.Inject(rig.Fault{Action: "autoscaling:CreateOrUpdateTags", Failure: rig.Denied})
				for _, want := range [][]string{{"create p4d-24xlarge-a*"}, nil} {
					plan, _ := n.tryProvision(t)
					require.Equal(t, want, actionsDone(plan), "the old group stays while the new one has no tags")
				}
				allow()
				n.sync(t)
			} else {
				require.Equal(t, []string{"create p4d-24xlarge-a*"}, actionsDone(n.pass()))
			}
			require.Equal(t, []string{"close p4d-24xlarge-a"}, actionsDone(n.pass()))
			require.Equal(t, []string{"delete p4d-24xlarge-a"}, actionsDone(n.pass()))

			successor := n.aws.NodeGroupNames()[1]
			assert.Empty(t, n.sync(t)[successor].Set)
			tags := n.templateTags(t, successor)
			for _, key := range []string{slices, "resources/nvidia.com/gpu", "resources/memory"} {
				assert.Equal(t, learned[key], tags[key], key)
			}
			assert.NotEqual(t, learned["resources/ephemeral-storage"], tags["resources/ephemeral-storage"], "the disk has changed")
		})
	}
}

func TestProvisionReportsAnUpdateThatEKSKeepsRefusing(t *testing.T) {
	n := newProvisionSite(t, "a", "maxNodesPerGroup: 3")
	n.pass()
	n.configure("maxNodesPerGroup: 4")
	n.aws.Inject(rig.Fault{Action: "eks:UpdateNodegroupConfig", Failure: rig.InUse})
	for range 3 {
		assert.True(t, n.pass().Actions[0].Overtaken)
	}
	for range 2 {
		plan, exitCode := n.tryProvision(t, "--namespace", n.namespace)
		assert.Equal(t, 1, exitCode)
		assert.Contains(t, plan.Actions[0].Error+plan.Actions[0].Held, "ResourceInUseException")
	}
	assert.Len(t, n.aws.Calls("eks:UpdateNodegroupConfig"), 3)
	assert.Len(t, n.events(), 2, "the creation, and the failure once")
}
