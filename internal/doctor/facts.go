package doctor

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
)

// maxPending bounds the pending pods that are tried on every group.
const maxPending = 500

// facts is a snapshot with the results that several checks share.
type facts struct {
	*cluster.Snapshot
	*Details

	// groups leaves out those that are being deleted. modelled also leaves out those that could not be read or have no ASG.
	groups, modelled []*group
	byName           map[string]*group
	// entries returns the kinds of node that a pod could get.
	entries func() []inventory.Entry
	plugins *nodemodel.Plugins
	pending []*cluster.WaitingPod
	// routed returns the pods that routing would send to each pool, if they were created now.
	routed func() map[*config.Pool][]routedPod

	// otherAutoscaler names what else makes nodes, outside any group. It may be empty.
	otherAutoscaler string
	builtInPools    bool
}

type routedPod struct {
	*corev1.Pod

	lacksPlacement, lacksTolerations bool
}

func newFacts(s *cluster.Snapshot, details *Details) *facts {
	f := &facts{Snapshot: s, Details: details, builtInPools: reflect.DeepEqual(s.Config.Pools, config.Default().Pools)}
	f.entries, f.routed = sync.OnceValue(f.openEntries), sync.OnceValue(f.routePods)
	f.pending = s.DistinctWaiting()
	f.pending = f.pending[:min(len(f.pending), maxPending)]
	f.plugins = nodemodel.NewPlugins(s.DaemonSets.Value)
	f.otherAutoscaler = map[cluster.OmissionKind]string{cluster.AutoMode: "EKS Auto Mode", cluster.Karpenter: "Karpenter"}[s.OtherAutoscaler()]
	f.indexGroups()
	return f
}

func (f *facts) openEntries() []inventory.Entry {
	return slices.DeleteFunc(f.Inventory().Entries, func(e inventory.Entry) bool {
		return e.Kind == inventory.Planned || e.Closed == inventory.Unreadable || e.Closed == inventory.Unavailable
	})
}

func (f *facts) indexGroups() {
	f.byName = map[string]*group{}
	for _, found := range f.Groups {
		g := &group{Group: found}
		f.byName[g.Name] = g
		if g.Deleting() {
			continue
		}
		f.groups = append(f.groups, g)
		if g.Modelled() {
			untagged := *g.Plan.Model
			untagged.Foreign = nil
			g.knownNode = untagged.Node()
			f.modelled = append(f.modelled, g)
		}
	}
}

// groupOf returns a node's group, or nil.
func (f *facts) groupOf(node *corev1.Node) *group {
	if g := f.GroupOf(node); g != nil {
		return f.byName[g.Name]
	}
	return nil
}

func (f *facts) routePods() map[*config.Pool][]routedPod {
	routed := map[*config.Pool][]routedPod{}
	enforced := *f.Config
	enforced.Mode = config.Enforce
	var unplaced corev1.Pod
	for _, pod := range f.Pods.Value {
		if pod.DeletionTimestamp != nil {
			continue
		}
		unplaced = *pod
		unplaced.Spec.NodeName = ""
		if d := routing.Route(&enforced, &unplaced, &f.Routing, f.Now); d.Outcome != routing.Untouched {
			routed[d.Pool] = append(routed[d.Pool], routedPod{pod, len(d.NodeSelector) > 0 || d.Preference != nil, len(d.Tolerations) > 0})
		}
	}
	return routed
}

// livePods returns the pods on a node that are not terminating.
func (f *facts) livePods(node *corev1.Node) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(f.PodsOn(node)), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (f *facts) clusterMinor() uint {
	var fromEKS string
	if f.EKS.Value != nil {
		fromEKS = aws.ToString(f.EKS.Value.Version)
	}
	return autoscaler.MinorOf(cmp.Or(fromEKS, f.ServerVersion.Value))
}

// autoscalerMinor is the autoscaler's minor version. Where that is unknown it is the cluster's, then the group's, or else 0.
func (f *facts) autoscalerMinor(g *group) uint {
	minor := cmp.Or(f.Autoscaler.Minor(), f.clusterMinor())
	if minor == 0 && g.Nodegroup != nil {
		return autoscaler.MinorOf(aws.ToString(g.Nodegroup.Version))
	}
	return minor
}

// knowsNodesOf reports whether the group's nodes, if it has any, could be read. If not, it adds a warning.
func (c *check) knowsNodesOf(g *group) bool { return g.empty() || c.canRead(c.Nodes.Err) }

// anyEntry reports whether some kind of node passes the test.
func (f *facts) anyEntry(test func(*fit.Node) bool) bool {
	entries := f.entries()
	for i := range entries {
		if test(&entries[i].Node) {
			return true
		}
	}
	return false
}

func (f *facts) hasGPUOperator() bool {
	return slices.ContainsFunc(f.Deployments.Value, func(d *appsv1.Deployment) bool {
		return nodemodel.Mentions(d.Name, &d.Spec.Template.Spec, "gpu-operator")
	})
}
