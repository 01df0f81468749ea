package provision

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
)

// passTimeout keeps a server that never answers from stalling the loop.
const passTimeout = 10 * time.Minute

// Provisioner makes passes over one cluster's pools. It is not for concurrent use.
type Provisioner struct {
	Options

	// Source may lack access to Kubernetes. Pools then get only their smallest size.
	Source *cluster.Source
	Config func() *config.Config
	Log    *slog.Logger
	// DryRun writes nothing anywhere.
	DryRun bool
	// Namespace, if not empty, holds the state and the events.
	Namespace string
	Client    kubernetes.Interface

	// state stands in for the ConfigMap where there is no namespace.
	state *State
	store *store
	// creating is set while a group's Auto Scaling group has yet to appear.
	creating bool
}

// Pass takes each group one step towards the config. It fails only if it could not decide or remember: the rest is in the plan.
func (p *Provisioner) Pass(ctx context.Context) (*Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	snapshot, err := p.gather(ctx)
	if err != nil {
		return nil, err
	}
	state, err := p.recall(ctx)
	if err != nil {
		return nil, err
	}
	planner := decide(snapshot, p.Options, state)
	plan := planner.plan
	plan.Applied = !p.DryRun && snapshot.Config.Mode != config.Audit
	if !plan.Applied {
		return plan, nil
	}
	// A step counts against the behavior before it is taken, so that no restart can outpace that.
	if err := p.remember(ctx, state); err != nil {
		return nil, err
	}
	call := func(a *Action) error {
		err := a.apply(ctx, p.Source.AWS.Value.Clients)
		if err != nil && ctx.Err() != nil {
			// The pass has ended or timed out, which is no fault of this call.
			return context.Canceled
		}
		return err
	}
	planner.execute(call, func(a *Action) { p.announce(ctx, a) })
	if err := p.remember(ctx, state); err != nil {
		return plan, err
	}
	if slices.ContainsFunc(plan.Actions, func(a *Action) bool { return a.Verb == Create && a.Done }) {
		// The new groups' tags depend on Kubernetes too, but what was read of that is still good.
		facts := snapshot.Facts
		facts.NodeGroups = p.Source.Read(ctx, cluster.Request{Config: facts.Config, Parts: cluster.ManagedGroups}).NodeGroups
		if facts.NodeGroups.Err != nil {
			return plan, facts.NodeGroups.Err
		}
		snapshot = cluster.New(facts)
	}
	p.tagNewGroups(ctx, plan, snapshot.Groups)
	return plan, nil
}

func (p *Provisioner) gather(ctx context.Context) (*cluster.Snapshot, error) {
	parts := cluster.ManagedGroups | cluster.EKSCluster | cluster.ProvisionedPools | cluster.TagInputs | cluster.PodReferences
	if p.Paced {
		parts |= cluster.AllPods
	}
	s := p.Source.Gather(ctx, cluster.Request{Config: p.Config(), Parts: parts})
	// Failed launches matter only to a pod that waits, and cost a call for each group.
	if len(s.Waiting) > 0 {
		inDemand := s.InDemand()
		p.Source.AddLaunches(ctx, s, func(g *cluster.Group) bool {
			_, ours := catalog.Owner(g.Group)
			return ours || inDemand(g)
		})
	}
	needed := cmp.Or(s.Pods.Err, s.Nodes.Err, s.DaemonSets.Err, s.Namespaces.Err, s.VolumeClaims.Err, s.Volumes.Err)
	switch {
	case needed != nil && p.Source.Kube.Err == nil:
		return nil, needed
	case s.NodeGroups.Err != nil:
		return nil, s.NodeGroups.Err
	case s.EKS.Err != nil:
		return nil, fmt.Errorf("read the version of cluster %q: %w", p.Source.AWS.Value.Cluster, s.EKS.Err)
	}
	s.Now = s.Now.UTC().Truncate(time.Second)
	return s, nil
}

func (p *Provisioner) recall(ctx context.Context) (state *State, err error) {
	if p.Namespace != "" {
		state, p.store, err = loadState(ctx, p.Client.CoreV1().ConfigMaps(p.Namespace))
		return state, err
	}
	if p.state == nil {
		p.state = NewState()
	}
	return p.state, nil
}

func (p *Provisioner) remember(ctx context.Context, state *State) error {
	if p.store == nil {
		return nil
	}
	return p.store.save(ctx, state)
}

// tagNewGroups writes a new group's first node-template tags, without which the autoscaler would overrate
// its nodes until the syncer's next pass. From then on the tags are the syncer's alone.
func (p *Provisioner) tagNewGroups(ctx context.Context, plan *Plan, groups []*cluster.Group) {
	p.creating = false
	for _, g := range groups {
		pool, ours := catalog.Owner(g.Group)
		if !ours {
			continue
		}
		p.creating = p.creating || g.ASG == nil && g.Nodegroup.Status == ekstypes.NodegroupStatusCreating
		if !lacksFirstTags(g.Plan) {
			continue
		}
		if err := g.Plan.Apply(ctx, p.Source.AWS.Value.AutoScaling); err != nil {
			plan.Notes = append(plan.Notes, Note{Pool: pool, Subject: g.Name, Message: err.Error(), Problem: true})
		}
	}
}
