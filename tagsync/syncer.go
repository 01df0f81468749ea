// Package tagsync writes each group's node-template tags, and publishes the inventory.
package tagsync

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// LeaseName is the Lease that a running syncer holds.
const LeaseName = "nodewake-sync"

// ErrUnknownGroup is a group to forget that the syncer does not look after.
var ErrUnknownGroup = errors.New("no such group is synced")

// Syncer makes passes over one cluster's groups.
type Syncer struct {
	Reader *cloud.Reader
	Config func() *config.Config
	Log    *slog.Logger
	// DryRun writes nothing anywhere.
	DryRun bool
	// Forget names groups whose learned values are to be dropped. A pass then changes no other.
	Forget []string

	// Nodes may fail, and the pass goes on without learning.
	Nodes func(context.Context) ([]*corev1.Node, error)
	// ConfigMaps is where the inventory is published. Without it, DaemonSets is not needed.
	ConfigMaps corev1client.ConfigMapInterface
	DaemonSets func(context.Context) ([]*appsv1.DaemonSet, error)
	// Planned, if set, adds the sizes that are yet to be provisioned to the inventory. Its entries count even if it fails.
	Planned func(context.Context, *config.Config, []*cloud.Group) ([]inventory.Entry, error)
}

// Result is the outcome of a pass.
type Result struct {
	// Plans leaves out the groups that the config excludes.
	Plans []*tagplan.Plan
	// Applied is false for a dry run, and in audit mode.
	Applied bool
	// Unpublished is a failure to publish the inventory.
	Unpublished error
}

// Err joins all that went wrong.
func (r *Result) Err() error {
	var errs []error
	for _, plan := range r.Plans {
		if plan.Err != nil {
			errs = append(errs, fmt.Errorf("node group %q: %w", plan.Group.Name, plan.Err))
		}
	}
	return errors.Join(append(errs, r.Unpublished)...)
}

// Pass brings every group's tags up to date. It fails only if it could not begin: the rest is in the result.
func (s *Syncer) Pass(ctx context.Context) (*Result, error) {
	cfg := s.Config()
	// A node that is read first has its instance in the ASG that is read after.
	nodes, unreadNodes := s.Nodes(ctx)
	if unreadNodes != nil {
		s.Log.Warn("learning nothing new, since nodes cannot be read", "error", unreadNodes)
	}
	groups, err := s.Reader.Groups(ctx, cfg.Sync.SelfManaged)
	if err != nil {
		return nil, err
	}
	planner := tagplan.Planner{Config: cfg, Nodes: nodemodel.IndexNodes(nodes), Now: time.Now(), Forget: s.Forget}
	plans := planner.Plans(groups)
	result := &Result{
		Plans: slices.DeleteFunc(slices.Clone(plans), func(p *tagplan.Plan) bool {
			return p.Excluded || len(s.Forget) > 0 && !slices.Contains(s.Forget, p.Group.Name)
		}),
		Applied: !s.DryRun && cfg.Mode != config.Audit,
	}
	for _, name := range s.Forget {
		if !slices.ContainsFunc(result.Plans, func(p *tagplan.Plan) bool { return p.Group.Name == name }) {
			return nil, fmt.Errorf("--forget %s: %w", name, ErrUnknownGroup)
		}
	}
	s.apply(ctx, result)

	if s.ConfigMaps != nil && !s.DryRun {
		if err = unreadNodes; err == nil {
			err = s.publish(ctx, planner, groups, plans)
		}
		if err != nil {
			result.Unpublished = fmt.Errorf("cannot publish the inventory: %w", err)
		}
	}
	return result, nil
}

// Remove takes nodewake's tags off every group, excluded or not.
func (s *Syncer) Remove(ctx context.Context) (*Result, error) {
	groups, err := s.Reader.Groups(ctx, s.Config().Sync.SelfManaged)
	if err != nil {
		return nil, err
	}
	result := &Result{Applied: !s.DryRun}
	for _, g := range groups {
		result.Plans = append(result.Plans, tagplan.PlanRemoval(g))
	}
	s.apply(ctx, result)
	return result, nil
}

func (s *Syncer) apply(ctx context.Context, result *Result) {
	if !result.Applied {
		return
	}
	cloud.Each(result.Plans, func(plan *tagplan.Plan) {
		switch err := plan.Apply(ctx, s.Reader.AutoScaling); {
		case err == nil:
			plan.Applied = true
		case !cloud.IsDenied(err) && s.Reader.Gone(ctx, plan.Group.ASGName()):
			plan.Set, plan.Remove = nil, nil
		case plan.Err != nil:
			plan.Err = fmt.Errorf("%w; %w", err, plan.Err)
		default:
			plan.Err = err
		}
	})
}

func (s *Syncer) publish(ctx context.Context, planner tagplan.Planner, groups []*cloud.Group, plans []*tagplan.Plan) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	daemonSets, err := s.DaemonSets(ctx)
	if err != nil {
		return err
	}
	var planned []inventory.Entry
	if s.Planned != nil {
		if planned, err = s.Planned(ctx, planner.Config, groups); err != nil {
			s.Log.Warn("the inventory lacks the sizes of pools that cannot be provisioned", "error", err)
		}
	}
	entries := cluster.Entries(plans, planned, planner.Nodes, fit.DaemonPods(daemonSets))
	return inventory.Publish(ctx, s.ConfigMaps, inventory.Inventory{Time: planner.Now.UTC().Truncate(time.Second), Entries: entries})
}
