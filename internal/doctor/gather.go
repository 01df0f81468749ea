package doctor

import (
	"context"
	"fmt"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/client-go/discovery"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/kube"
)

// Sources is where a snapshot comes from. A client that could not be built gives its error to every read.
type Sources struct {
	AWS  Read[*cloud.Reader]
	Kube Read[*kube.Client]
	// WebhookConfiguration and Namespace may be empty, and are then found.
	WebhookConfiguration, Namespace string
}

// Gather fills in a snapshot that has its Target and Config. It fails only if EKS knows no such cluster.
func (src Sources) Gather(ctx context.Context, s *Snapshot) error {
	var reads sync.WaitGroup
	reads.Go(func() { src.gatherAWS(ctx, s) })
	reads.Go(func() { src.gatherKubernetes(ctx, s) })
	reads.Wait()
	if cloud.IsGone(s.EKS.Err) {
		return fmt.Errorf("there is no EKS cluster %q in %s", s.Cluster, s.Region)
	}

	if s.Sizes.Err = src.AWS.Err; s.Sizes.Err == nil {
		if patterns := systemFamilies(s); len(patterns) > 0 {
			s.Sizes = outcome(src.AWS.Value.InstanceTypesLike(ctx, patterns))
		}
	}
	return nil
}

func (src Sources) gatherAWS(ctx context.Context, s *Snapshot) {
	reader := src.AWS.Value
	if err := src.AWS.Err; err != nil {
		s.EKS.Err, s.Groups.Err = err, err
		return
	}
	var reads sync.WaitGroup
	defer reads.Wait()
	reads.Go(func() { s.EKS = outcome(reader.DescribeCluster(ctx)) })

	s.Groups = outcome(reader.Groups(ctx, s.Config.Sync.SelfManaged))
	s.Refusals = map[string]error{}
	reads.Go(func() {
		for _, l := range catalog.New(reader.Clients).Pools(ctx, s.Config, s.Groups.Value, "") {
			s.Refusals[l.Config.Name] = l.Err
		}
	})
	s.Activities = map[string]Read[[]asgtypes.Activity]{}
	var mu sync.Mutex
	cloud.Each(s.Groups.Value, func(g *cloud.Group) {
		if g.ASG == nil || g.Deleting() {
			return
		}
		activities := outcome(latestActivities(ctx, reader, g))
		mu.Lock()
		defer mu.Unlock()
		s.Activities[g.Name] = activities
	})
}

func latestActivities(ctx context.Context, reader *cloud.Reader, g *cloud.Group) ([]asgtypes.Activity, error) {
	out, err := reader.AutoScaling.DescribeScalingActivities(ctx,
		&autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: g.ASG.AutoScalingGroupName, MaxRecords: aws.Int32(20)})
	if err != nil {
		return nil, cloud.Named(err)
	}
	return out.Activities, nil
}

// kubeReads runs reads of Kubernetes side by side.
type kubeReads struct {
	sync.WaitGroup

	client Read[*kube.Client]
}

func start[T any](reads *kubeReads, into *Read[T], read func(*kube.Client) (T, error)) {
	if into.Err = reads.client.Err; into.Err == nil {
		reads.Go(func() { *into = outcome(read(reads.client.Value)) })
	}
}

func list[T any](ctx context.Context, reads *kubeReads, into *Read[[]*T], resource kube.Resource[T]) {
	start(reads, into, func(client *kube.Client) ([]*T, error) { return resource.List(ctx, client) })
}

func (src Sources) gatherKubernetes(ctx context.Context, s *Snapshot) {
	reads := &kubeReads{client: src.Kube}
	defer reads.Wait()
	list(ctx, reads, &s.Nodes, kube.Nodes)
	list(ctx, reads, &s.Pods, kube.UnfinishedPods)
	list(ctx, reads, &s.Volumes, kube.Volumes)
	list(ctx, reads, &s.VolumeClaims, kube.VolumeClaims)
	list(ctx, reads, &s.DaemonSets, kube.DaemonSets)
	list(ctx, reads, &s.Deployments, kube.Deployments)
	list(ctx, reads, &s.Budgets, kube.DisruptionBudgets)
	if s.Config.UsesDeviceClasses() {
		list(ctx, reads, &s.DeviceClaims, kube.DeviceClaims)
		list(ctx, reads, &s.DeviceClaimTemplates, kube.DeviceClaimTemplates)
	}
	start(reads, &s.AutoscalerLease, func(client *kube.Client) (string, error) {
		return kube.Lease{Name: "cluster-autoscaler"}.Holder(ctx, client)
	})
	start(reads, &s.ServerVersion, func(client *kube.Client) (string, error) {
		info, err := discovery.NewDiscoveryClient(client.Discovery().RESTClient()).ServerVersionWithContext(ctx)
		if err != nil {
			return "", err
		}
		return info.GitVersion, nil
	})
	if s.Namespaces.Err, s.Webhook.Registration.Err = src.Kube.Err, src.Kube.Err; src.Kube.Err == nil {
		s.Namespaces = outcome(kube.Namespaces.List(ctx, src.Kube.Value))
		s.Webhook = src.gatherWebhook(ctx, s.Namespaces.Value)
	}
}
