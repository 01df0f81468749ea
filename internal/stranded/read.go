package stranded

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
)

// Read gathers the facts for one pass. While no pod may be pinned and waiting, it reads only the unscheduled pods.
func Read(ctx context.Context, source *cluster.Source, cfg *config.Config) (Facts, error) {
	waiting := source.Read(ctx, cluster.Request{Config: cfg, Parts: cluster.UnscheduledPods})
	if !slices.ContainsFunc(waiting.Pods.Value, mayBePinned) {
		return Facts{Config: cfg, Now: waiting.Now}, waiting.Pods.Err
	}
	s := source.Gather(ctx, cluster.Request{Config: cfg, Parts: cluster.UnscheduledPods | cluster.PodReferences})
	facts := Facts{Config: cfg, Pods: s.Pods.Value, Cluster: s.Routing, Now: s.Now}
	if err := s.KubernetesErr(); err != nil {
		return facts, err
	}
	published, err := kube.ConfigMaps.Get(ctx, source.Kube.Value, source.OwnNamespace, inventory.Name)
	if err == nil {
		facts.Inventory, err = inventory.Decode(published)
	}
	return facts, err
}

func mayBePinned(pod *corev1.Pod) bool {
	return pod.Annotations[routing.RoutedAnnotation] != "" && len(pod.Spec.NodeSelector) > 0
}
