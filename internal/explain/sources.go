package explain

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/verdict"
)

// Sources explains pods by a cluster's facts, and reads no more of them than the verdicts need.
type Sources struct {
	Source *cluster.Source
	Config *config.Config
	// InventoryNamespaces are where to look for the published inventory, in order. The empty one means all.
	InventoryNamespaces []string
	// Overlay adds the objects of the user's files to those of the cluster.
	Overlay func(routing.Cluster) routing.Cluster
	Log     *slog.Logger

	published func() (*inventory.Inventory, error)
}

// Explain returns a report even with an error, which says that nothing is known of the groups.
func (s *Sources) Explain(ctx context.Context, subjects []Subject) (Report, error) {
	s.published = sync.OnceValues(func() (*inventory.Inventory, error) {
		return s.Source.PublishedInventory(ctx, s.InventoryNamespaces...)
	})
	go func() { _, _ = s.published() }() // It is needed after the snapshot, and its result is kept.
	first := s.Source.Gather(ctx, cluster.Request{Config: s.Config, Parts: s.firstParts(subjects)})
	defer s.warn(first)

	snapshot := first
	report, err := s.explain(snapshot, subjects)
	// Each round may show that more is needed. The parts are few, and none is read twice.
	for {
		fitting, missing := report.needs()
		known := len(snapshot.Activities)
		s.Source.AddLaunches(ctx, snapshot, func(g *cluster.Group) bool { return fitting.Has(g.Name) })
		if missing != 0 {
			snapshot = s.Source.Extend(ctx, snapshot, missing)
		} else if len(snapshot.Activities) == known {
			return report, err
		}
		report, err = s.explain(snapshot, subjects)
	}
}

func (s *Sources) firstParts(subjects []Subject) cluster.Parts {
	if s.Source.AWS.Err != nil {
		return 0
	}
	parts := cluster.AllGroups | cluster.InventoryInputs(s.Config)
	// Listing all pods is slow, and only a system pod's pin depends on the room that they leave.
	if !slices.ContainsFunc(subjects, func(s Subject) bool { return s.Pod.Namespace == metav1.NamespaceSystem }) {
		parts &^= cluster.AllPods
	}
	return parts
}

// needs returns the groups whose launches bear on the verdicts, and the parts of Kubernetes that do.
func (r Report) needs() (groups sets.Set[string], missing cluster.Parts) {
	groups = sets.New[string]()
	for i := range r {
		missing |= r[i].missing
		for _, group := range r[i].Groups {
			if r[i].Node == "" && (group.Fits || group.Cause != verdict.NoGroupFits) {
				groups.Insert(group.Name)
			}
		}
	}
	return groups, missing
}

func (s *Sources) explain(snapshot *cluster.Snapshot, subjects []Subject) (Report, error) {
	inv, err := s.inventory(snapshot)
	explainer := Explainer{
		Config: s.Config, Cluster: s.Overlay(snapshot.Routing), Snapshot: snapshot, Inventory: inv, Now: snapshot.Now, canReadMore: true,
	}
	return explainer.Explain(subjects), err
}

// inventory lists the groups in the snapshot, and takes from the published inventory what the snapshot lacks.
func (s *Sources) inventory(snapshot *cluster.Snapshot) (*inventory.Inventory, error) {
	if noAWS := cmp.Or(s.Source.AWS.Err, snapshot.NodeGroups.Err); noAWS != nil {
		published, err := s.published()
		if err != nil {
			return nil, fmt.Errorf("cannot tell which groups fit\n  from AWS: %s\n  from the published inventory: %s", noAWS.Error(), err.Error())
		}
		return published, nil
	}
	live := snapshot.Inventory()
	if slices.ContainsFunc(live.Entries, func(e inventory.Entry) bool { return e.Closed == inventory.Unreadable }) {
		if published, err := s.published(); err == nil {
			live.Entries = live.FilledFrom(published)
		}
	}
	// These terms tell a verdict when it must look at the running pods. An API server that gave no nodes is not waited for again.
	if snapshot.Parts&cluster.AllPods == 0 && snapshot.Nodes.Err == nil {
		if published, err := s.published(); err == nil {
			live.AntiAffinities = published.AntiAffinities
		}
	}
	return live, nil
}

// warn names what could not be read at first. A verdict itself says what else it could not look at.
func (s *Sources) warn(snapshot *cluster.Snapshot) {
	if err := snapshot.Planned.Err; err != nil {
		s.Log.Warn("the sizes of pools that cannot be provisioned are not counted", "error", err)
	}
	if noAWS := cmp.Or(s.Source.AWS.Err, snapshot.NodeGroups.Err); noAWS != nil {
		published, err := s.published()
		if err == nil && s.Source.AWS.Err == nil {
			s.Log.Warn("using the published inventory, since AWS cannot be read", "error", noAWS)
		}
		if err == nil && !published.Fresh(snapshot.Now) {
			s.Log.Warn("the published inventory is stale; check that nodewake sync is running", "time", published.Time)
		}
	}
	if err := snapshot.KubernetesErr(); err != nil {
		s.Log.Warn("live nodes, DaemonSets, namespace labels, volumes or DRA claims may not be counted", "error", err)
	} else if s.Source.Kube.Err != nil && s.Config.UsesNamespaceSelector() {
		s.Log.Warn("namespace labels are not counted", "error", kube.ErrNoCluster)
	}
}
