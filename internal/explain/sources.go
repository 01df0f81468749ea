package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// Sources are the places that facts about nodes can come from.
type Sources struct {
	Config *config.Config
	// Reader is nil without AWS, for the reason in NoAWS.
	Reader *cloud.Reader
	NoAWS  error
	// Client is nil without Kubernetes.
	Client *kube.Client
	// Namespaces are where to look for the published inventory, in order. The empty one means all.
	Namespaces []string
	Log        *slog.Logger
}

// Inventory reads the groups from AWS, and takes from the published inventory what AWS will not give.
func (s *Sources) Inventory(ctx context.Context, now time.Time) (*inventory.Inventory, error) {
	var live *inventory.Inventory
	noAWS := s.NoAWS
	if s.Reader != nil {
		live, noAWS = s.fromAWS(ctx, now)
	}
	if live != nil && !slices.ContainsFunc(live.Entries, func(e inventory.Entry) bool { return e.Unread }) {
		return live, nil
	}
	published, err := s.published(ctx)
	switch {
	case err != nil && live == nil:
		return nil, fmt.Errorf("cannot tell which groups fit\n  from AWS: %s\n  from the published inventory: %s", noAWS.Error(), err.Error())
	case err != nil:
		return live, nil
	case live != nil:
		live.Entries = live.FilledFrom(published)
		return live, nil
	}
	if s.Reader != nil {
		s.Log.Warn("using the published inventory, since AWS cannot be read", "error", noAWS)
	}
	if !published.Fresh(now) {
		s.Log.Warn("the published inventory is stale; check that nodewake sync is running", "time", published.Time)
	}
	return published, nil
}

func (s *Sources) fromAWS(ctx context.Context, now time.Time) (*inventory.Inventory, error) {
	var nodes []*corev1.Node
	var daemonSets []*appsv1.DaemonSet
	var reads sync.WaitGroup
	noNodes, noDaemonSets := kube.ErrNoCluster, error(nil)
	if s.Client != nil {
		reads.Go(func() { nodes, noNodes = kube.Nodes.List(ctx, s.Client) })
		reads.Go(func() { daemonSets, noDaemonSets = kube.DaemonSets.List(ctx, s.Client) })
	}
	groups, err := s.Reader.Groups(ctx, s.Config.Sync.SelfManaged)
	reads.Wait()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(noNodes, noDaemonSets); err != nil {
		s.Log.Warn("live nodes and DaemonSets may not be counted", "error", err)
	}
	planned, err := catalog.New(s.Reader.Clients).Planned(ctx, s.Config, groups)
	if err != nil {
		s.Log.Warn("the sizes of pools that cannot be provisioned are not counted", "error", err)
	}
	planner := tagplan.Planner{Config: s.Config, Nodes: nodemodel.IndexNodes(nodes), Now: now}
	return &inventory.Inventory{Time: now, Entries: cluster.Entries(planner.Plans(groups), planned, planner.Nodes, fit.DaemonPods(daemonSets))}, nil
}

func (s *Sources) published(ctx context.Context) (*inventory.Inventory, error) {
	if s.Client == nil {
		return nil, kube.ErrNoCluster
	}
	var failure error
	for _, namespace := range s.Namespaces {
		found, err := kube.ConfigMaps.In(namespace).Where("metadata.name="+inventory.Name).List(ctx, s.Client)
		if len(found) > 0 {
			return inventory.Decode(found[0])
		}
		failure = cmp.Or(failure, err)
	}
	return nil, cmp.Or(failure, fmt.Errorf("there is no ConfigMap %s; nodewake sync --namespace publishes it", inventory.Name))
}
