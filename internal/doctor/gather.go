package doctor

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/client-go/discovery"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
)

// Details is what doctor needs besides the snapshot, and no other command does.
type Details struct {
	Target

	// ConfigFrom is the namespace of the chart's ConfigMap, if the config came from there.
	ConfigFrom string
	// Sizes holds every size of the system pool's instance families.
	Sizes           cluster.Read[[]*cloud.InstanceType]
	ServerVersion   cluster.Read[string]
	AutoscalerLease cluster.Read[[]kube.Holder]
	Webhook         Webhook
}

const parts = cluster.AllGroups | cluster.EKSCluster | cluster.ProvisionedPools | cluster.Activities |
	cluster.TagInputs | cluster.AllPods | cluster.PodReferences | cluster.DisruptionBudgets | cluster.SteeringSignal

// Gather takes a snapshot and fills in the details. It fails only if EKS knows no such cluster.
func Gather(ctx context.Context, source *cluster.Source, cfg *config.Config, d *Details) (*cluster.Snapshot, error) {
	var reads sync.WaitGroup
	client := source.Kube.Value
	if err := source.Kube.Err; err != nil {
		d.AutoscalerLease.Err, d.ServerVersion.Err, d.Webhook.Registration.Err = err, err, err
	} else {
		reads.Go(func() {
			d.AutoscalerLease = cluster.ReadOf(kube.Lease{Name: autoscaler.LeaseName}.Holders(ctx, client))
		})
		reads.Go(func() { d.ServerVersion = cluster.ReadOf(serverVersion(ctx, client)) })
		reads.Go(func() { d.Webhook.find(ctx, client) })
	}
	facts := source.Read(ctx, cluster.Request{Config: cfg, Parts: parts})
	reads.Wait()
	if cloud.IsGone(facts.EKS.Err) {
		return nil, fmt.Errorf("there is no EKS cluster %q in %s", d.Cluster, d.Region)
	}

	reads.Go(func() { d.Webhook.inspect(ctx, client, facts.Namespaces.Value) })
	defer reads.Wait()
	facts.OwnNamespace = d.Webhook.Namespace
	s := cluster.New(facts)
	if d.Sizes.Err = source.AWS.Err; d.Sizes.Err == nil {
		if patterns := systemFamilies(s); len(patterns) > 0 {
			d.Sizes = cluster.ReadOf(source.AWS.Value.InstanceTypesLike(ctx, patterns))
		}
	}
	return s, nil
}

func serverVersion(ctx context.Context, client *kube.Client) (string, error) {
	info, err := discovery.NewDiscoveryClient(client.Discovery().RESTClient()).ServerVersionWithContext(ctx)
	if err != nil {
		return "", err
	}
	return info.GitVersion, nil
}
