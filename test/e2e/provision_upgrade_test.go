package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/provision"
	"github.com/nodewake/nodewake/test/rig"
)

// firstRelease is what the first release stored for a pool of g5 with one larger size, recorded from its binary.
type firstRelease struct {
	Groups []struct {
		Request eks.CreateNodegroupInput
		ASGTags map[string]string
	}
	State string
}

const upgradedPool = `pools: [{name: p, nodeSelector: {usage: upgraded}, tolerations: [{key: nvidia.com/gpu, operator: Exists}],
  provision: {from: base, maxNodesPerGroup: 3, instanceFamily: g5}}]`

func TestProvisionKeepsWhatTheFirstReleaseMade(t *testing.T) {
	t.Parallel()
	base := baseGroupIn("ab")
	base.Tags = map[string]string{"owner": "ml"}
	n := provisionSiteIn(t, newAWS(t, base), "")
	n.config = upgradedPool

	text, err := os.ReadFile("testdata/provisioned-v1.json")
	require.NoError(t, err)
	var stored firstRelease
	require.NoError(t, json.Unmarshal([]byte(strings.NewReplacer(
		"$CLUSTER", n.aws.Cluster, "$ROLE", *n.describeGroup(t, "base").NodeRole,
		"$SUBNET_A", n.aws.Subnets["us-east-1a"], "$SUBNET_B", n.aws.Subnets["us-east-1b"],
	).Replace(string(text))), &stored))
	for _, group := range stored.Groups {
		group.Request.ClusterName = &n.aws.Cluster
		_, err := n.aws.EKS.CreateNodegroup(t.Context(), &group.Request)
		require.NoError(t, err)
		require.NoError(t, n.aws.PutTags(t.Context(), *group.Request.NodegroupName, group.ASGTags))
	}
	_, err = n.cluster.Client.CoreV1().ConfigMaps(n.namespace).Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: provision.Name}, Data: map[string]string{"state.json": stored.State},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	// The role of that release may neither add tags nor read launches.
	allowTags := n.aws.Inject(rig.Fault{Action: "eks:TagResource", Failure: rig.Denied})
	n.aws.Inject(rig.Fault{Action: "autoscaling:DescribeScalingActivities", Failure: rig.Denied})
	plan := n.pass()
	assert.Empty(t, plan.Actions)
	assert.Contains(t, notesOf(plan), "groups lack the tags owner")
	assert.True(t, plan.Pools[0].Sizes[1].Present, "the larger size is remembered")
	n.aws.ResetCalls()
	n.pass()
	assert.Empty(t, n.aws.Writes())

	n.config = strings.Replace(upgradedPool, "g5", "[g6, g5], capacityType: [SPOT, ON_DEMAND]", 1)
	done := actionsDone(n.pass())
	assert.Len(t, done, 6, "%v", done)
	assert.Empty(t, n.aws.Calls("eks:UpdateNodegroupConfig"))
	assert.Equal(t, "true", *n.describeGroup(t, "nw-p-g6-xlarge-us-east-1a-spot").Taints[0].Value, "the pool keeps the value of its taint")

	allowTags()
	assert.Equal(t, []string{"tag g5-xlarge-a", "tag g5-xlarge-b", "tag g5-2xlarge-a", "tag g5-2xlarge-b"}, actionsDone(n.provision(t)))
	assert.Empty(t, n.pass().Actions)
}
