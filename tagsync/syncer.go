// Package tagsync writes each group's node-template tags, and publishes the inventory.
package tagsync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// LeaseName is the Lease that a running syncer holds.
const LeaseName = "nodewake-sync"

// ErrUnknownGroup means that a group to forget is not one that the syncer looks after.
var ErrUnknownGroup = errors.New("no such group is synced")

// Syncer makes passes over one cluster's groups.
type Syncer struct {
	Source *cluster.Source
	Config func() *config.Config
	Log    *slog.Logger
	// DryRun writes nothing anywhere.
	DryRun bool
	// Forget names groups whose learned values are to be dropped. A pass then changes no other group.
	Forget []string
	// KeepLearned stops a pass from removing any other learned value.
	KeepLearned bool
	// ConfigMaps is where the inventory is published. It may be nil.
	ConfigMaps corev1client.ConfigMapInterface
}

// Result is the outcome of a pass.
type Result struct {
	Snapshot *cluster.Snapshot
	// Groups are those that the pass was for. It leaves out the groups that the config excludes.
	Groups []*cluster.Group
	// Applied is false for a dry run, and in audit mode.
	Applied bool
	// Unpublished is a failure to publish the inventory.
	Unpublished error
}

// Err joins all that went wrong.
func (r *Result) Err() error {
	var errs []error
	for _, g := range r.Groups {
		if g.Plan.Err != nil {
			errs = append(errs, fmt.Errorf("node group %q: %w", g.Name, g.Plan.Err))
		}
	}
	return errors.Join(append(errs, r.Unpublished)...)
}

// Pass brings every group's tags up to date. It fails only if it could not begin: other failures are in the result.
func (s *Syncer) Pass(ctx context.Context) (*Result, error) {
	publishes, parts := s.ConfigMaps != nil && !s.DryRun, cluster.AllGroups|cluster.TagInputs
	if publishes {
		parts |= cluster.InventoryInputs(s.Config())
	}
	snapshot, err := s.gather(ctx, parts)
	if err != nil {
		return nil, err
	}
	if snapshot.Nodes.Err != nil {
		s.Log.Warn("learning nothing new, since nodes cannot be read", "error", snapshot.Nodes.Err)
	} else if err := snapshot.KubernetesErr(); err != nil {
		s.Log.Warn("deciding the tags without some facts from Kubernetes", "error", err)
	}
	result := &Result{Snapshot: snapshot, Applied: !s.DryRun && snapshot.Config.Mode != config.Audit}
	for _, g := range snapshot.Groups {
		if !g.Plan.Excluded && (len(s.Forget) == 0 || slices.Contains(s.Forget, g.Name)) {
			result.Groups = append(result.Groups, g)
		}
	}
	for _, name := range s.Forget {
		if !slices.Contains(result.Groups, snapshot.Group(name)) {
			return nil, fmt.Errorf("--forget %s: %w", name, ErrUnknownGroup)
		}
	}
	s.apply(ctx, result)
	if publishes {
		if err := s.publish(ctx, snapshot); err != nil {
			result.Unpublished = fmt.Errorf("cannot publish the inventory: %w", err)
		}
	}
	return result, nil
}

// Remove takes nodewake's tags off every group, excluded or not.
func (s *Syncer) Remove(ctx context.Context) (*Result, error) {
	snapshot, err := s.gather(ctx, cluster.AllGroups)
	if err != nil {
		return nil, err
	}
	for _, g := range snapshot.Groups {
		g.Plan = tagplan.Planner{KeepLearned: s.KeepLearned}.PlanRemoval(g.Group)
	}
	result := &Result{Snapshot: snapshot, Groups: snapshot.Groups, Applied: !s.DryRun}
	s.apply(ctx, result)
	return result, nil
}

func (s *Syncer) gather(ctx context.Context, parts cluster.Parts) (*cluster.Snapshot, error) {
	snapshot := s.Source.Gather(ctx, cluster.Request{Config: s.Config(), Parts: parts, Forget: s.Forget, KeepLearned: s.KeepLearned})
	return snapshot, snapshot.NodeGroups.Err
}

func (s *Syncer) apply(ctx context.Context, result *Result) {
	if !result.Applied {
		return
	}
	clients := s.Source.AWS.Value.Clients
	cloud.Each(result.Groups, func(g *cluster.Group) {
		plan := g.Plan
		switch err := plan.Apply(ctx, clients.AutoScaling); {
		case err == nil:
			plan.Applied = true
		case !cloud.IsDenied(err) && clients.Gone(ctx, g.ASGName()):
			plan.Set, plan.Remove = nil, nil
		case plan.Err != nil:
			plan.Err = fmt.Errorf("%w; %w", err, plan.Err)
		default:
			plan.Err = err
		}
	})
}

func (s *Syncer) publish(ctx context.Context, snapshot *cluster.Snapshot) error {
	if err := cmp.Or(snapshot.Nodes.Err, snapshot.DaemonSets.Err); err != nil {
		return err
	}
	if err := snapshot.Planned.Err; err != nil {
		s.Log.Warn("cannot work out the sizes of some provisioned pools", "error", err)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if snapshot.Config.Wake.IsEnabled() {
		s.Source.AddLaunches(ctx, snapshot, snapshot.InDemand())
	}
	inv := snapshot.Inventory()
	inv.Time = inv.Time.UTC().Truncate(time.Second)
	if snapshot.Config.Mode == config.Audit {
		// Audit mode writes no tag, but its reviews must show what would happen if it did.
		for i := range inv.Entries {
			if entry := &inv.Entries[i]; entry.Synced != nil {
				entry.Actual, entry.Template = entry.Template, entry.Synced
			}
		}
	}
	return inventory.Publish(ctx, s.ConfigMaps, *inv)
}
