package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/provision"
	"github.com/nodewake/nodewake/test/rig"
)

// provisionSite is an account with the group "base" and a pool "p" that copies it, on the shared cluster.
// The namespace's name is also the value of the pool's label and taint.
type provisionSite struct {
	site

	t         *testing.T
	namespace string
}

func baseGroupIn(zones string) rig.NodeGroup {
	base := rig.NodeGroup{Name: "base"}
	for _, letter := range zones {
		base.Zones = append(base.Zones, rig.Region+string(letter))
	}
	return base
}

func newProvisionSite(t *testing.T, zones, provision string) *provisionSite {
	t.Helper()
	t.Parallel()
	return provisionSiteIn(t, newAWS(t, baseGroupIn(zones)), provision)
}

func provisionSiteIn(t *testing.T, account *rig.AWS, provision string) *provisionSite {
	t.Helper()
	n := &provisionSite{t: t, site: site{aws: account, cluster: sharedCluster(t)}}
	n.namespace = n.cluster.Namespace(t, nil)
	n.configure(provision)
	return n
}

// configure sets the fields of the pool's provision block.
func (n *provisionSite) configure(provision string) {
	n.config = fmt.Sprintf(`pools: [{name: p, match: [{namespaces: [%[1]s]}], nodeSelector: {usage: %[1]s},
  tolerations: [{key: dedicated, value: %[1]s}], provision: {from: base, %[2]s}}]`, n.namespace, provision)
}

// tryProvision makes one pass and returns its plan and exit code.
func (s site) tryProvision(t *testing.T, args ...string) (plan provision.Plan, exitCode int) {
	t.Helper()
	result := rig.Run(t, s.command(t, append([]string{"provision", "--once", "-o", "json"}, args...)...))
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &plan), result.Stderr)
	return plan, result.ExitCode
}

// provision is tryProvision for a pass that must find no problem.
func (s site) provision(t *testing.T, args ...string) provision.Plan {
	t.Helper()
	plan, exitCode := s.tryProvision(t, args...)
	text, _ := json.Marshal(plan)
	require.Zero(t, exitCode, "%s", text)
	return plan
}

// pass makes one pass that keeps its state.
func (n *provisionSite) pass() provision.Plan {
	n.t.Helper()
	return n.provision(n.t, "--namespace", n.namespace)
}

// shortGroupName writes nw-p-m5-large-us-east-1a as large-a, and the hash that ends a successor's name as a star.
func shortGroupName(name string) string {
	name = strings.NewReplacer("nw-p-m5-", "", "nw-p-", "", rig.Region, "").Replace(name)
	return regexp.MustCompile(`-[0-9a-f]{6}$`).ReplaceAllString(name, "*")
}

func provisionedGroup(short string) string {
	size, zone, _ := strings.Cut(short, "-")
	return "nw-p-m5-" + size + "-" + rig.Region + zone
}

// actionsDone lists what a pass did, such as "create large-a".
func actionsDone(plan provision.Plan) (done []string) {
	for _, a := range plan.Actions {
		if a.Done {
			done = append(done, fmt.Sprint(a.Verb, " ", shortGroupName(a.Group)))
		}
	}
	return done
}

func notesOf(plan provision.Plan) (text string) {
	for _, note := range plan.Notes {
		text += note.Subject + ": " + note.Message + "\n"
	}
	return text
}

// groups lists the account's groups in short, "base" aside.
func (n *provisionSite) groups() (names []string) {
	for _, name := range slices.DeleteFunc(n.aws.NodeGroupNames(), func(name string) bool { return name == "base" }) {
		names = append(names, shortGroupName(name))
	}
	return names
}

// pod returns a pod as routing would leave it.
func (n *provisionSite) pod(cpu string) *corev1.Pod {
	pod := rig.Pod(n.namespace, "job-"+rand.String(5), rig.Resources{"cpu": cpu})
	pod.Spec.NodeSelector = map[string]string{"usage": n.namespace}
	pod.Spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Value: n.namespace}}
	return pod
}

// strand creates a pod, and waits for the scheduler to find no node for it.
func (n *provisionSite) strand(pod *corev1.Pod) *corev1.Pod {
	n.t.Helper()
	stored := n.create(n.t, pod)
	rig.Eventually(n.t, func(t *assert.CollectT) {
		live, err := n.cluster.Client.CoreV1().Pods(pod.Namespace).Get(n.t.Context(), pod.Name, metav1.GetOptions{})
		require.NoError(t, err)
		require.NotEmpty(t, live.Status.Conditions)
		assert.Equal(t, corev1.PodReasonUnschedulable, live.Status.Conditions[0].Reason)
	})
	return stored
}

func (n *provisionSite) awaitNode(pod *corev1.Pod) string {
	n.t.Helper()
	node, err := n.cluster.AwaitScheduled(n.t.Context(), pod)
	require.NoError(n.t, err)
	return node
}

func (n *provisionSite) remove(pod *corev1.Pod) {
	n.t.Helper()
	require.NoError(n.t, n.cluster.Client.CoreV1().Pods(pod.Namespace).Delete(n.t.Context(), pod.Name, metav1.DeleteOptions{}))
}

// wake plays the autoscaler and the kubelet: the group gets a node with its labels and taints, and as much CPU as its tag says.
func (n *provisionSite) wake(short string) *corev1.Node {
	n.t.Helper()
	name := provisionedGroup(short)
	group, err := n.aws.NodeGroup(n.t.Context(), name)
	require.NoError(n.t, err)
	tags := n.templateTags(n.t, name)
	node := rig.Node{Labels: group.Labels, Allocatable: rig.Resources{"cpu": tags["resources/cpu"], "memory": tags["resources/memory"]}}
	node.Taints = n.taintsOf(name)
	return n.join(n.t, name, node)
}

func (n *provisionSite) taintsOf(group string) (taints []corev1.Taint) {
	for _, taint := range n.describeGroup(n.t, group).Taints {
		taints = append(taints, cloud.Taint(taint))
	}
	return taints
}

// events lists the provisioner's events as "Reason: message".
func (n *provisionSite) events() (events []string) {
	n.t.Helper()
	list, err := n.cluster.Client.CoreV1().Events(n.namespace).List(n.t.Context(),
		metav1.ListOptions{FieldSelector: "involvedObject.name=" + provision.Name})
	require.NoError(n.t, err)
	for _, event := range list.Items {
		events = append(events, event.Reason+": "+event.Message)
	}
	return events
}
