package scenario

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig/clusterautoscaler"
)

// configureByHand does what a careful user does without nodewake. It writes the priority expander's list,
// and the tags for what the autoscaler cannot read from EKS.
func (s *Site) configureByHand(ctx context.Context) error {
	priorities := map[int][]string{}
	for _, scenario := range s.scenarios {
		tags := map[string]string{}
		if devices := scenario.Asks[accelerator.Neuron]; devices != "" {
			tags[autoscaler.ResourceKey(accelerator.Neuron).Tag()] = devices
		}
		if scenario.IdleTimeout > 0 {
			tags[autoscaler.UnneededTime.Tag()] = s.scaled(scenario.IdleTimeout).String()
		}
		for _, g := range scenario.Groups {
			asg := s.AWS.ASGName(scenario.GroupName(g))
			priorities[g.Priority] = append(priorities[g.Priority], asg)
			if err := s.AWS.PutTags(ctx, asg, tags); err != nil {
				return err
			}
		}
	}
	list := ""
	for priority, patterns := range priorities {
		list += fmt.Sprintf("%d: [%s]\n", priority, strings.Join(patterns, ", "))
	}
	_, err := s.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: clusterautoscaler.PriorityConfigMap}, Data: map[string]string{"priorities": list},
	}, metav1.CreateOptions{})
	return err
}
