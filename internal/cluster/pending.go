package cluster

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/tagplan"
)

// Pending is a pod that waits for a node.
type Pending struct {
	// Name includes the namespace.
	Name string
	Pod  *fit.Pod
}

// Wakes lists the pending pods for which the autoscaler would grow the group after the plan, and not before.
func Wakes(p *tagplan.Plan, pending []Pending, daemons []*fit.Pod) []string {
	if len(pending) == 0 || p.Model == nil {
		return nil
	}
	entry := groupEntry(p, daemons)
	if entry.Synced == nil || entry.Stuck != "" {
		return nil
	}
	var names []string
	for _, waiting := range pending {
		if waiting.Pod.Fits(entry.Synced) && !waiting.Pod.Fits(entry.Template) {
			names = append(names, waiting.Name)
		}
	}
	return names
}

// ReadPending reads the pods that wait for a node, and the DaemonSets that would share it with them.
func ReadPending(ctx context.Context, client kubernetes.Interface) ([]Pending, []*appsv1.DaemonSet, error) {
	pods, err := kube.UnscheduledPods.List(ctx, client)
	if err != nil || len(pods) == 0 {
		return nil, nil, err
	}
	var pending []Pending
	asker := kube.NewAsker(ctx, client)
	for _, pod := range pods {
		if kube.AwaitsNode(pod) {
			pending = append(pending, Pending{Name: pod.Namespace + "/" + pod.Name, Pod: asker.Prepare(pod)})
		}
	}
	daemonSets, err := kube.DaemonSets.List(ctx, client)
	return pending, daemonSets, errors.Join(err, asker.Err)
}
