package cluster

import (
	"testing"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
)

func fromYAML[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

func TestTheInventoryHasWhatRunningPodsLeave(t *testing.T) {
	cfg, err := config.Parse([]byte(`pools: [{name: system, nodeSelector: {usage: system}}]`))
	require.NoError(t, err)
	facts := Facts{Request: Request{Config: cfg, Parts: InventoryInputs(cfg)}}
	for name, pod := range map[string]string{
		"a": `{requests: {cpu: 1, memory: 7Gi}}}]`, "b": `{requests: {cpu: 3, memory: 1Gi}}}]`, "c": `{requests: {cpu: 3, memory: 7Gi}}}]`,
	} {
		facts.Nodes.Value = append(facts.Nodes.Value, fromYAML[corev1.Node](t, `{metadata: {name: node-`+name+`, labels: {usage: system}},
  status: {allocatable: {cpu: 4, memory: 8Gi, pods: 9}, conditions: [{type: Ready, status: "True"}]}}`))
		facts.Pods.Value = append(facts.Pods.Value, fromYAML[corev1.Pod](t, `{metadata: {labels: {app: db}}, spec: {nodeName: node-`+name+`,
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
    {topologyKey: own, labelSelector: {matchLabels: {app: db}}}, {topologyKey: other, labelSelector: {matchLabels: {app: web}}}]}},
  containers: [{resources: `+pod+`}}`))
	}

	inv := New(facts).Inventory()

	require.Len(t, inv.Entries, 1)
	hasRoom := func(requests string) bool {
		return inv.Entries[0].HasRoom(fit.NewPod(fromYAML[corev1.Pod](t, `spec: {containers: [{resources: {requests: {`+requests+`}}}]}`)))
	}
	assert.True(t, hasRoom("cpu: 3, memory: 1Gi"))
	assert.True(t, hasRoom("cpu: 1, memory: 7Gi"))
	assert.False(t, hasRoom("cpu: 2, memory: 2Gi"), "room on two nodes does not add up")
	assert.Len(t, inv.Entries[0].Running[0].Free, 2)
	require.Len(t, inv.AntiAffinities, 1)
	assert.Equal(t, "other", inv.AntiAffinities[0].TopologyKey)

	facts.Pods = Read[[]*corev1.Pod]{Err: assert.AnError}
	inv = New(facts).Inventory()
	assert.False(t, hasRoom(""), "unread pods do not make a node empty")
}

func TestOnlyAFailedReadKeepsEarlierEntries(t *testing.T) {
	failed := cloud.Named(&smithy.OperationError{ServiceID: "EC2", OperationName: "DescribeSubnets", Err: assert.AnError})
	facts := Facts{Request: Request{Config: config.Default()}, Provisioned: []*catalog.Pool{
		{Config: &config.Pool{Name: "unread"}, Err: failed}, {Config: &config.Pool{Name: "refused"}, Err: assert.AnError},
	}}
	facts.NodeGroups.Value = []*cloud.Group{{Name: cloud.UnlistedSelfManaged, Err: failed}}
	previous := &inventory.Inventory{Entries: []inventory.Entry{
		{Name: "own", Kind: inventory.Group, SelfManaged: true},
		{Name: "unread/small", Kind: inventory.Planned}, {Name: "refused/small", Kind: inventory.Planned},
	}}

	assert.Equal(t, previous.Entries[:2], New(facts).Inventory().FilledFrom(previous))
}
