package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
)

// Options say what a report is to hold.
type Options struct {
	Cluster string
	// Since is the length of the history. With 0 there is none.
	Since time.Duration
	// Pools limits the report to these pools, if it has any.
	Pools []string
	// All lists every group and node in the text, where a large cluster would be summed up.
	All bool
}

// Input is all that a report is built from.
type Input struct {
	Options

	Snapshot *cluster.Snapshot
	// Skipped holds the self-managed groups, if the config leaves them out.
	Skipped cluster.Read[[]*cloud.Group]
	// Published is the syncer's inventory. It is read only if AWS could not list the groups, and may be nil even then.
	Published *inventory.Inventory
}

const parts = cluster.AllGroups | cluster.EKSCluster | cluster.ProvisionedPools | cluster.ScaleDownInputs |
	cluster.PodReferences | cluster.SteeringSignal

// lookBack is read beyond the start of a history, to find the terminations that were under way then.
// A lifecycle hook can draw one out.
const lookBack = 2 * time.Hour

// Gather reads what it can. It fails only if EKS knows no such cluster, or neither the groups nor the nodes can be read.
func Gather(ctx context.Context, source *cluster.Source, cfg *config.Config, options Options) (Input, error) {
	request := cluster.Request{Config: cfg, Parts: parts}
	if options.Since == 0 {
		request.Parts |= cluster.Activities
	}
	facts, in := source.Read(ctx, request), Input{Options: options}
	if cloud.IsGone(facts.EKS.Err) {
		return in, cmp.Or(facts.NodeGroups.Err, facts.EKS.Err)
	}
	if facts.NodeGroups.Err != nil && facts.Nodes.Err != nil {
		return in, fmt.Errorf("neither the node groups nor the nodes could be read\n  from AWS: %w\n  from Kubernetes: %w",
			facts.NodeGroups.Err, facts.Nodes.Err)
	}
	hasClaims := func(pod *corev1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }
	if !cfg.UsesDeviceClasses() && slices.ContainsFunc(facts.Pods.Value, hasClaims) {
		claims := source.Read(ctx, cluster.Request{Config: cfg, Parts: cluster.DeviceClaims})
		facts.DeviceClaims, facts.DeviceClaimTemplates = claims.DeviceClaims, claims.DeviceClaimTemplates
	}
	if facts.NodeGroups.Err != nil {
		// Without a fresh inventory, the report says that groups at zero are missing.
		if published, err := source.PublishedInventory(ctx, source.OwnNamespace); err == nil && published.Fresh(facts.Now) {
			in.Published = published
		}
	} else {
		in.Skipped = source.SkippedGroups(ctx, cfg)
		if options.Since > 0 {
			facts.Parts |= cluster.Activities
			facts.Activities = readHistories(ctx, source.AWS.Value.Clients, facts.NodeGroups.Value, facts.Now.Add(-options.Since).Add(-lookBack))
		}
	}
	in.Snapshot = cluster.New(facts)
	return in, nil
}

func readHistories(
	ctx context.Context, clients *cloud.Clients, groups []*cloud.Group, since time.Time,
) map[string]cluster.Read[[]asgtypes.Activity] {
	asgOf := map[string]string{}
	for _, g := range groups {
		if g.ASG != nil {
			asgOf[g.Name] = g.ASGName()
		}
	}
	return cluster.ReadEach(maps.Keys(asgOf), func(group string) ([]asgtypes.Activity, error) {
		return clients.ActivitiesSince(ctx, asgOf[group], since)
	})
}
