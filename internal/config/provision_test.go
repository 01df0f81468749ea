package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/config"
)

func provisioned(pool, provision string) []byte {
	return fmt.Appendf(nil, "pools: [{name: a, %s, provision: {from: base, maxNodesPerGroup: 2, %s}}]", pool, provision)
}

func TestAWrongProvisionBlockIsRefusedByName(t *testing.T) {
	for fields, want := range map[string]string{
		"instanceFamily: m5.large":                                   "provision.instanceFamily",
		"instanceFamily: 'm5*'":                                      "provision.instanceFamily",
		"instanceFamily: [g6, g5.xlarge]":                            `provision.instanceFamily: Invalid value: "g5.xlarge"`,
		"instanceFamily: [g6, g6]":                                   "instanceFamily: Duplicate",
		"instanceFamily: []":                                         "or leave the field out",
		"instanceFamily: 5":                                          "provision.instanceFamily: found number",
		"capacityType: spot":                                         "give SPOT or ON_DEMAND",
		"capacityType: [SPOT, null]":                                 "give SPOT or ON_DEMAND",
		"labels: {usage: b}":                                         "nodeSelector wants a",
		"labels: {team: 'a b'}":                                      "provision.labels",
		"labels: {kubernetes.io/os: linux}":                          "cannot set a label with this prefix",
		"tags: {cost-center: 42}":                                    "want text",
		"tags: {nodewake.io/pool: b}":                                "belong to AWS, the autoscaler or nodewake",
		"tags: {'': b}":                                              "1 to 128 characters",
		"minNodes: -1":                                               "provision.minNodes",
		"minNodes: 3, perZone: false":                                "must not exceed maxNodesPerGroup",
		"resources: {requests: {cpu: 8}, limits: {cpu: 4}}":          "requests[cpu]: Invalid value: \"8\": must not exceed the limit of 4",
		"resources: {limits: {memory: -1Gi}}":                        "limits[memory]",
		"resources: {requests: {gpu: 1}}":                            `Unsupported value: "gpu"`,
		"behavior: {scaleDown: {stabilizationWindowSeconds: 86401}}": "scaleDown.stabilizationWindowSeconds",
		"behavior: {scaleUp: {selectPolicy: Never}}":                 "scaleUp.selectPolicy",
		"behavior: {scaleUp: {tolerance: 0.1}}":                      "scaleUp.tolerance",
		"behavior: {scaleUp: {policies: [{type: Nodes, value: 1, periodSeconds: 1}]}}": "policies[0].type",
		"behavior: {scaleUp: {policies: [{type: Pods, periodSeconds: 1}]}}":            "policies[0].value",
		"behavior: {scaleUp: {policies: [{type: Pods, value: 1}]}}":                    "policies[0].periodSeconds",
	} {
		_, err := config.Parse(provisioned("nodeSelector: {usage: a}", fields))
		assert.ErrorContains(t, err, want, fields)
	}
}

func TestAPoolThatEKSWouldRefuseIsRefusedByName(t *testing.T) {
	long := "example.com/" + strings.Repeat("k", 52)
	var many []string
	for i := range 50 {
		many = append(many, fmt.Sprintf("{key: k%d}", i))
	}
	for fields, want := range map[string]string{
		"verify: true": "needs a label of its own",
		"nodeSelector: {kubernetes.io/arch: arm64}":                             "needs a label of its own",
		"nodeSelector: {usage: ''}":                                             "no empty label value",
		"nodeSelector: {" + long + ": a}":                                       "at most 63 characters",
		"nodeSelector: {node-role.kubernetes.io/gpu: a}":                        "cannot set a label with this prefix",
		"nodeSelector: {node.kubernetes.io/instance-type: m5.large}":            "cannot set a label with this prefix",
		"nodeSelector: {eks.amazonaws.com/nodegroup: a}":                        "cannot set a label with this prefix",
		"nodeSelector: {nodewake.io/balance-group: a}":                          "sets this label itself",
		"nodeSelector: {cluster-name: a}":                                       "mistake it",
		"nodeSelector: {a: b}, tolerations: [{key: " + long + "}]":              "tolerations[0].key",
		"nodeSelector: {a: b}, tolerations: [{key: nodewake.io/closing}]":       "being deleted",
		"nodeSelector: {a: b}, tolerations: [" + strings.Join(many, ", ") + "]": "at most 49",
	} {
		_, err := config.Parse(provisioned(fields, ""))
		assert.ErrorContains(t, err, want, fields)
	}
}

func TestAPoolGivesItsGroupsLabelsAndTaints(t *testing.T) {
	cfg, err := config.Parse(provisioned(`nodeSelector: {node.kubernetes.io/lifecycle: spot, notk8s.io/a: b, kubernetes.io/os: linux},
  tolerations: [
  {key: gpu, operator: Exists}, {key: gpu, value: other, effect: NoSchedule}, {key: team, value: a, effect: NoExecute},
  {operator: Exists, effect: PreferNoSchedule}, {key: node.kubernetes.io/not-ready, operator: Exists}]`, "instanceFamily: m7i-flex"))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"node.kubernetes.io/lifecycle": "spot", "notk8s.io/a": "b"}, cfg.Pools[0].GroupLabels())
	assert.Equal(t, []corev1.Taint{{Key: "gpu", Value: "true", Effect: "NoSchedule"}, {Key: "team", Value: "a", Effect: "NoExecute"}},
		cfg.Pools[0].GroupTaints())
}

func TestTheListsGiveTheOrderUnlessThePoolHasItsOwn(t *testing.T) {
	preferences := func(pool, fields string) config.Preferences {
		cfg, err := config.Parse(provisioned("nodeSelector: {usage: a}"+pool, fields))
		require.NoError(t, err)
		return cfg.Pools[0].Preferences()
	}
	const lists = "instanceFamily: [g6, g5], capacityType: [SPOT, ON_DEMAND]"
	ranks := func(order config.Preferences) (ranks []int) {
		for _, capacityType := range []config.CapacityType{config.Spot, config.OnDemand} {
			for _, instanceType := range []string{"g6.xlarge", "g5.xlarge", "g6e.xlarge"} {
				ranks = append(ranks, order.Rank("group", []string{instanceType}, capacityType))
			}
		}
		return ranks
	}
	assert.Equal(t, []int{0, 1, 4, 2, 3, 4}, ranks(preferences("", lists)))
	assert.Equal(t, []int{1, 1, 1, 0, 0, 0}, ranks(preferences("", "capacityType: [ON_DEMAND, SPOT]")))
	assert.Equal(t, []int{1, 0, 1, 1, 0, 1}, ranks(preferences(", prefer: [{instanceTypes: [g5.*]}]", lists)))
	assert.Empty(t, preferences("", "instanceFamily: g5, capacityType: [SPOT]"))
	assert.Empty(t, preferences("", "instanceFamily: ''"))
}
