package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/rig"
)

const (
	upTo16CPUs   = "resources: {limits: {cpu: 16}}, "
	shrinkAtOnce = "behavior: {scaleDown: {stabilizationWindowSeconds: 0}}, "
)

func TestProvisionAddsASizeForAPodAndRetiresIt(t *testing.T) {
	n := newProvisionSite(t, "ab", upTo16CPUs+shrinkAtOnce+"maxNodesPerGroup: 3")
	assert.Equal(t, []string{"create large-a", "create large-b"}, actionsDone(n.pass()))

	pod := n.strand(n.pod("6"))
	assert.Equal(t, []string{"create 2xlarge-a", "create 2xlarge-b"}, actionsDone(n.pass()), "straight to the smallest that fits")
	assert.Contains(t, n.events(),
		"Created: node group "+provisionedGroup("2xlarge-a")+" of pool p: pod "+n.namespace+"/"+pod.Name+" fits no present size")
	for name, group := range n.sync(t, "--dry-run") {
		assert.True(t, name == "base" || len(group.Set) == 0, "%s lacks tags %v", name, group.Set)
	}
	n.aws.ResetCalls()
	assert.Empty(t, n.pass().Actions, "a pod that waits for the autoscaler neither adds a size nor lets its own go")
	assert.Empty(t, n.aws.Writes())

	node := n.wake("2xlarge-b")
	assert.Equal(t, node.Name, n.awaitNode(pod))
	n.remove(pod)
	assert.Empty(t, n.pass().Actions, "one zone's node keeps the size")

	n.empty(t, provisionedGroup("2xlarge-b"), node)
	assert.Equal(t, []string{"close 2xlarge-a", "close 2xlarge-b"}, actionsDone(n.pass()))
	assert.Equal(t, []string{"delete 2xlarge-a", "delete 2xlarge-b"}, actionsDone(n.pass()))
	assert.Empty(t, n.pass().Actions)
	assert.Equal(t, []string{"large-a", "large-b"}, n.groups())
}

func TestProvisionGrowsPastFullGroupsAtThePaceOfItsBehavior(t *testing.T) {
	n := newProvisionSite(t, "a",
		upTo16CPUs+"maxNodesPerGroup: 1, behavior: {scaleUp: {policies: [{type: Percent, value: 100, periodSeconds: 3600}]}}")
	n.pass()
	n.wake("large-a")
	n.awaitNode(n.create(t, n.pod("1500m")))
	second := n.strand(n.pod("1500m"))

	stateless := n.provision(t)
	assert.Empty(t, stateless.Actions)
	assert.Contains(t, notesOf(stateless), "m5.xlarge: would be added with --namespace")

	plan := n.pass()
	require.Equal(t, []string{"create xlarge-a"}, actionsDone(plan))
	assert.Contains(t, plan.Actions[0].Reason, "at their maximum")
	assert.Equal(t, n.wake("xlarge-a").Name, n.awaitNode(second))

	n.strand(n.pod("3"))
	plan = n.pass()
	assert.Empty(t, plan.Actions, "a new process knows that the size has doubled in this period")
	assert.Contains(t, notesOf(plan), "m5.2xlarge: behavior.scaleUp holds this size back")
}

func TestProvisionAddsASizeThatPacksClearlyBetter(t *testing.T) {
	n := newProvisionSite(t, "a", upTo16CPUs+shrinkAtOnce+"maxNodesPerGroup: 10")
	n.pass()
	for range 3 {
		n.wake("large-a")
		n.awaitNode(n.create(t, n.pod("1100m")))
	}
	plan := n.pass()
	require.Equal(t, []string{"create xlarge-a"}, actionsDone(plan), "three such pods take 6 vCPUs of m5.large, and 4 of m5.xlarge")
	assert.Contains(t, plan.Actions[0].Reason, "less capacity")
	assert.Empty(t, n.pass().Actions, "the size stays, though empty, while the pods pack better on it")
}

func TestProvisionAddsNothingForPodsThatNoSizeWouldHelp(t *testing.T) {
	n := newProvisionSite(t, "a", upTo16CPUs+"maxNodesPerGroup: 3")
	n.pass()
	unclaimed, elsewhere, gated := n.pod("6"), n.pod("6"), n.pod("6")
	unclaimed.Spec.Volumes = []corev1.Volume{{Name: "data"}}
	unclaimed.Spec.Volumes[0].PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "lost"}
	elsewhere.Spec.NodeSelector[corev1.LabelTopologyZone] = rig.Region + "c"
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/queue"}}
	n.create(t, gated)
	for _, pod := range []*corev1.Pod{n.pod("16"), unclaimed, elsewhere} {
		n.strand(pod)
	}

	plan := n.pass()
	assert.Empty(t, plan.Actions)
	assert.Len(t, plan.Notes, 3)
	assert.Contains(t, notesOf(plan), "no size within the limits could run it; it asks for 16 cpu, m5.4xlarge has 15")
	assert.Contains(t, notesOf(plan), "its claim lost does not exist")
	assert.Contains(t, notesOf(plan), "needs label topology.kubernetes.io/zone=us-east-1c")
}

func TestProvisionedSizesCountForRoutingBeforeTheyExist(t *testing.T) {
	n := newProvisionSite(t, "ab", upTo16CPUs+"maxNodesPerGroup: 3")
	n.config = strings.Replace(n.config, "pools: [",
		"pools: [{name: broken, nodeSelector: {a: b}, provision: {from: missing, maxNodesPerGroup: 1}}, ", 1)
	syncer := rig.Start(t, n.command(t, "sync", "--namespace", n.namespace, "--interval", "200ms"))
	// The webhook leaves the pods of its own namespace alone.
	apps := n.cluster.Namespace(t, map[string]string{"nodewake.io/pool": "p"})
	n.serve(t, apps, "--namespace", n.namespace)
	large, tooLarge := rig.Pod(apps, "large", rig.Resources{"cpu": "12"}), rig.Pod(apps, "too-large", rig.Resources{"cpu": "24"})
	rig.Eventually(t, func(t *assert.CollectT) {
		assert.Contains(t, n.preview(t, large).Annotations["nodewake.io/not-pinned"], "no node group", "until a provisioner has run")
	})
	plan, _ := n.tryProvision(t)
	assert.Equal(t, []string{"create large-a", "create large-b"}, actionsDone(plan))
	rig.Eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, n.namespace, n.preview(t, large).Spec.NodeSelector["usage"])
	})
	assert.Empty(t, n.preview(t, tooLarge).Spec.NodeSelector)

	// The first wait lets the syncer meet every new group.
	for range 2 {
		n.aws.ResetCalls()
		rig.Eventually(t, func(t *assert.CollectT) { assert.Greater(t, len(n.aws.Calls("eks:ListNodegroups")), 2) })
	}
	assert.Empty(t, n.aws.Calls("ec2:*"), "a converged syncer asks EC2 nothing")
	syncer.Kill()

	large.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	manifest, err := json.Marshal(large)
	require.NoError(t, err)
	explain := n.command(t, "explain", "-f", "-")
	explain.Stdin = string(manifest)
	assert.Contains(t, strings.Join(strings.Fields(rig.Output(t, explain)), " "), "nodewake provision adds this size, m5.4xlarge")

	n.strand(large)
	plan, exitCode := n.tryProvision(t)
	assert.Equal(t, 1, exitCode, "one pool is refused")
	assert.Equal(t, []string{"create 4xlarge-a", "create 4xlarge-b"}, actionsDone(plan))
	assert.Equal(t, n.wake("4xlarge-a").Name, n.awaitNode(large))
}

func TestProvisionLoopFollowsPodsAndConfigAndTellsOfEachThingOnce(t *testing.T) {
	n := newProvisionSite(t, "a", upTo16CPUs+"maxNodesPerGroup: 3, behavior: {scaleDown: {stabilizationWindowSeconds: 2}}")
	command := n.command(t, "provision", "--namespace", n.namespace, "--interval", "200ms")
	daemon := rig.Start(t, command)
	awaitGroups := func(want ...string) {
		rig.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, n.groups()) })
	}
	n.strand(n.pod("64"))
	pod := n.strand(n.pod("3"))
	awaitGroups("large-a", "xlarge-a")
	n.remove(pod)
	awaitGroups("large-a")

	require.NoError(t, os.WriteFile(command.Args[len(command.Args)-1],
		[]byte(strings.Replace(n.config, "limits:", "requests: {cpu: 8}, limits:", 1)), 0o600))
	awaitGroups("2xlarge-a")
	assert.Equal(t, 1, strings.Count(daemon.Logs(), "no size within the limits"))
	assert.Equal(t, 1, strings.Count(strings.Join(n.events(), "\n"), "no size within the limits"))
	created, err := daemon.Metric("nodewake_provision_actions_total", `pool="p"`, `action="create"`)
	require.NoError(t, err)
	assert.Equal(t, 3.0, created)
	result, err := daemon.Terminate()
	require.NoError(t, err)
	assert.Zero(t, result.ExitCode)
}
