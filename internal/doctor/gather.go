package doctor

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
)

// Details is what doctor needs besides the snapshot, and no other command does.
type Details struct {
	Target

	// Checks are those to run. Nil means all.
	Checks []Check
	// ConfigFrom is the namespace of the chart's ConfigMap, if the config came from there.
	ConfigFrom    string
	ServerVersion cluster.Read[string]

	// Each of the other fields is read for one check.

	// Offerings holds the zones that offer each instance type.
	Offerings cluster.Read[map[string][]string]
	// VCPULimits holds the quotas of the empty groups. A value is nil if AWS does not know the quota.
	VCPULimits map[cloud.Quota]cluster.Read[*int64]
	// Sizes holds every size of the system pool's instance families.
	Sizes           cluster.Read[[]*cloud.InstanceType]
	AutoscalerLease cluster.Read[[]kube.Holder]
	// Priorities are the ConfigMaps of the priority expander, in any namespace.
	Priorities    cluster.Read[[]*corev1.ConfigMap]
	Webhook       Webhook
	SkippedGroups cluster.Read[[]*cloud.Group]
}

func (d *Details) checks() []Check {
	if d.Checks == nil {
		return allChecks
	}
	return d.Checks
}

// Gather takes a snapshot and fills in the details, as far as the chosen checks need. It fails only if EKS knows no such cluster.
func Gather(ctx context.Context, source *cluster.Source, cfg *config.Config, d *Details) (*cluster.Snapshot, error) {
	var parts cluster.Parts
	for _, each := range d.checks() {
		parts |= each.parts
	}
	var reads sync.WaitGroup
	if parts&cluster.Autoscaler != 0 {
		reads.Go(func() { d.ServerVersion = readKube(ctx, source, serverVersion) })
	}
	// The registration tells nodewake's namespace, whose pods are not routed.
	if parts&cluster.AllPods != 0 {
		reads.Go(func() { d.Webhook.find(ctx, source) })
	}
	facts := source.Read(ctx, cluster.Request{Config: cfg, Parts: parts})
	reads.Wait()
	if cloud.IsGone(facts.EKS.Err) {
		return nil, fmt.Errorf("there is no EKS cluster %q in %s", d.Cluster, d.Region)
	}

	facts.OwnNamespace = d.Webhook.Namespace
	s := cluster.New(facts)
	for _, each := range d.checks() {
		if each.read != nil {
			reads.Go(func() { each.read(ctx, source, s, d) })
		}
	}
	reads.Wait()
	return s, nil
}

// NothingRead reports whether neither the groups nor the nodes were read, so that the findings say nothing about the cluster.
func NothingRead(s *cluster.Snapshot) bool {
	return (s.Parts&cluster.AllGroups == 0 || s.NodeGroups.Err != nil) && (s.Parts&cluster.Nodes == 0 || s.Nodes.Err != nil)
}

// readKube makes one read, or returns the reason why there is no client.
func readKube[T any](
	ctx context.Context, source *cluster.Source, read func(context.Context, kubernetes.Interface) (T, error),
) cluster.Read[T] {
	if err := source.Kube.Err; err != nil {
		return cluster.Read[T]{Err: err}
	}
	return cluster.ReadOf(read(ctx, source.Kube.Value))
}

func serverVersion(ctx context.Context, client kubernetes.Interface) (string, error) {
	info, err := discovery.NewDiscoveryClient(client.Discovery().RESTClient()).ServerVersionWithContext(ctx)
	if err != nil {
		return "", err
	}
	return info.GitVersion, nil
}
