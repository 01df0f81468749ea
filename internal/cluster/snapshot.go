package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// Snapshot is the facts of one moment, with what follows from them.
type Snapshot struct {
	Facts

	// Groups is in order of name. It includes groups that could not be read or are being deleted.
	Groups     []*Group
	Autoscaler autoscaler.Setup
	// Routing finds the objects that pods refer to. It has no inventory.
	Routing routing.Cluster
	// Daemons holds the pod of each DaemonSet, in the same order.
	Daemons []*fit.Pod
	// Waiting holds the pods that wait for a node, oldest first.
	Waiting []*WaitingPod
	// Instances finds a node by its EC2 instance. It is nil if the nodes were not read.
	Instances nodemodel.Nodes

	groupOf map[*corev1.Node]*Group
	podsOn  map[string][]*corev1.Pod
}

// New works out a snapshot.
func New(f Facts) *Snapshot {
	s := &Snapshot{
		Facts:      f,
		Autoscaler: autoscaler.Find(f.Deployments.Value, f.AutoscalerStatuses.Value, f.OwnNamespace, f.Now),
		Routing:    f.routingCluster(),
		Daemons:    fit.DaemonPods(f.DaemonSets.Value),
		Instances:  nodemodel.IndexNodes(f.Nodes.Value),
		groupOf:    map[*corev1.Node]*Group{},
	}
	s.sortPods()
	for _, plan := range s.Planner().Plans(f.NodeGroups.Value) {
		g := s.newGroup(plan)
		s.Groups = append(s.Groups, g)
		for _, node := range g.Nodes {
			s.groupOf[node] = g
		}
	}
	s.assessHealth()
	return s
}

// Planner returns the planner that the groups' plans come from.
func (s *Snapshot) Planner() tagplan.Planner {
	planner := tagplan.Planner{
		Config: s.Config, Nodes: s.Instances, DaemonSets: s.DaemonSets.Value, Flags: s.Autoscaler.Flags,
		Now: s.Now, Forget: s.Forget, KeepLearned: s.KeepLearned,
		Relatives: catalog.NewRelatives(s.NodeGroups.Value).Of,
	}
	for _, pod := range s.DistinctWaiting() {
		planner.Pending = append(planner.Pending, pod.Pod)
	}
	return planner
}

// Group returns the group of that name, or nil.
func (s *Snapshot) Group(name string) *Group {
	if at := slices.IndexFunc(s.Groups, func(g *Group) bool { return g.Name == name }); at >= 0 {
		return s.Groups[at]
	}
	return nil
}

// GroupOf returns a node's group, or nil.
func (s *Snapshot) GroupOf(node *corev1.Node) *Group { return s.groupOf[node] }
