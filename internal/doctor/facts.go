package doctor

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// maxPending bounds the pending pods that are tried on every group. A pod stands for the others of its owner.
const maxPending = 500

// facts is a snapshot with what several checks work out from it.
type facts struct {
	*Snapshot

	now time.Time
	// groups leaves out those that are being deleted, and modelled also those that could not be read or have no ASG.
	groups, modelled []*group
	groupOf          map[*corev1.Node]*group
	// entries are the kinds of node that a pod could get.
	entries []inventory.Entry
	daemons []*fit.Pod

	cluster routing.Cluster
	podsOn  map[string][]*corev1.Pod
	pending []cluster.Pending
	// routed holds the pods that routing would send to each pool, were they created now.
	routed map[*config.Pool][]routedPod

	autoscalers []clusterAutoscaler
	// otherAutoscaler names what else makes nodes, outside any group. It may be empty.
	otherAutoscaler string
	builtInPools    bool
}

// group is a node group with its plan and its nodes.
type group struct {
	*cloud.Group

	plan    *tagplan.Plan
	members []*corev1.Node
	// node is what a real node offers, and proven the same without the word of other people's tags.
	node, proven fit.Node
}

func (g *group) empty() bool    { return len(g.ASG.Instances) == 0 }
func (g *group) minSize() int32 { return aws.ToInt32(g.ASG.MinSize) }

// scales reports whether the group's size leaves an autoscaler anything to decide.
func (g *group) scales() bool { return g.minSize() < aws.ToInt32(g.ASG.MaxSize) }

func (g *group) suspends(process string) bool {
	for _, suspended := range g.ASG.SuspendedProcesses {
		if aws.ToString(suspended.ProcessName) == process {
			return true
		}
	}
	return false
}

type routedPod struct {
	*corev1.Pod

	lacksPlacement, lacksTolerations bool
}

func newFacts(s *Snapshot, now time.Time) *facts {
	f := &facts{
		Snapshot: s, now: now, daemons: fit.DaemonPods(s.DaemonSets.Value),
		builtInPools: reflect.DeepEqual(s.Config.Pools, config.Default().Pools),
		cluster: routing.Cluster{
			OwnNamespace: s.Webhook.Namespace, Namespaces: kube.Index(s.Namespaces.Value),
			Volumes: kube.Index(s.Volumes.Value), VolumeClaims: kube.Index(s.VolumeClaims.Value),
			DeviceClaims: kube.Index(s.DeviceClaims.Value), DeviceClaimTemplates: kube.Index(s.DeviceClaimTemplates.Value),
		},
	}
	f.modelGroups()
	f.sortPods()
	f.autoscalers, f.otherAutoscaler = findAutoscalers(s), findOtherAutoscaler(s)
	return f
}

func (f *facts) modelGroups() {
	nodes := nodemodel.IndexNodes(f.Nodes.Value)
	plans := tagplan.Planner{Config: f.Config, Nodes: nodes, Now: f.now}.Plans(f.Groups.Value)
	f.entries = slices.DeleteFunc(cluster.Entries(plans, nil, nodes, f.daemons), func(e inventory.Entry) bool { return e.Closed != "" })
	f.groupOf = map[*corev1.Node]*group{}
	for _, plan := range plans {
		g := &group{Group: plan.Group, plan: plan, members: nodes.Of(plan.Group)}
		for _, node := range g.members {
			f.groupOf[node] = g
		}
		if g.Deleting() {
			continue
		}
		f.groups = append(f.groups, g)
		if plan.Model != nil && g.Partial == nil {
			untagged := *plan.Model
			untagged.Foreign = nil
			g.node, g.proven = plan.Model.Node().WithDaemons(f.daemons), untagged.Node()
			f.modelled = append(f.modelled, g)
		}
	}
}

func (f *facts) sortPods() {
	f.podsOn, f.routed = map[string][]*corev1.Pod{}, map[*config.Pool][]routedPod{}
	enforced := *f.Config
	enforced.Mode = config.Enforce
	owners := map[types.UID]bool{}
	var unplaced corev1.Pod
	for _, pod := range f.Pods.Value {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if pod.Spec.NodeName != "" {
			f.podsOn[pod.Spec.NodeName] = append(f.podsOn[pod.Spec.NodeName], pod)
		}
		if kube.AwaitsNode(pod) && len(f.pending) < maxPending {
			// Pods of one owner are alike but for their volumes.
			owner := metav1.GetControllerOfNoCopy(pod)
			if owner == nil || !owners[owner.UID] || len(f.cluster.BoundVolumes(pod)) > 0 {
				f.pending = append(f.pending, cluster.Pending{Name: nameOf(pod), Pod: f.cluster.Prepare(pod)})
			}
			if owner != nil {
				owners[owner.UID] = true
			}
		}
		unplaced = *pod
		unplaced.Spec.NodeName = ""
		if d := routing.Route(&enforced, &unplaced, &f.cluster, f.now); d.Outcome != routing.Untouched {
			f.routed[d.Pool] = append(f.routed[d.Pool], routedPod{pod, len(d.NodeSelector) > 0 || d.Preference != nil, len(d.Tolerations) > 0})
		}
	}
}

// knowsNodesOf reports whether the group's nodes, if it has any, could be read.
func (c *check) knowsNodesOf(g *group) bool { return g.empty() || c.has(c.Nodes.Err) }

// anyEntry reports whether some kind of node passes the test.
func (f *facts) anyEntry(test func(*fit.Node) bool) bool {
	for i := range f.entries {
		if test(&f.entries[i].Node) {
			return true
		}
	}
	return false
}

// mentions reports whether a workload's name or one of its images holds one of the words.
func mentions(name string, spec *corev1.PodSpec, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return strings.Contains(name, word) ||
			slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, word) })
	})
}

func (f *facts) hasDeployment(word string) bool {
	return slices.ContainsFunc(f.Deployments.Value, func(d *appsv1.Deployment) bool { return mentions(d.Name, &d.Spec.Template.Spec, word) })
}
