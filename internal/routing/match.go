package routing

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/config"
)

// Rule is what chose a pod's pool: the pool label, or an entry of the pool's match list.
type Rule struct {
	// LabelOn is "pod" or "namespace" if the label chose.
	LabelOn string
	Match   *config.Match
	Index   int
}

// String names the rule for people. It is empty if nothing chose.
func (r Rule) String() string {
	switch {
	case r.LabelOn != "":
		return fmt.Sprintf("the %s's label %s", r.LabelOn, PoolLabel)
	case r.Match != nil:
		return fmt.Sprintf("match[%d] (%s)", r.Index, strings.Join(r.Match.Fields(), ", "))
	default:
		return ""
	}
}

// choosePool returns an untouched decision, with a pool if the pod has one.
func choosePool(cfg *config.Config, pod *corev1.Pod, cluster *Cluster) Decision {
	d := Decision{Outcome: Untouched}
	namespaceLabels := cluster.NamespaceLabels(pod.Namespace)

	name, labelOn := pod.Labels[PoolLabel], "pod"
	if name == "" {
		name, labelOn = namespaceLabels[PoolLabel], "namespace"
	}
	if name != "" {
		d.Pool, d.Rule = cfg.Pool(name), Rule{LabelOn: labelOn}
		if name == config.NoPool {
			d.Reason = d.Rule.String() + " opts out"
		} else if d.Pool == nil {
			d.Reason = fmt.Sprintf("%s names pool %.63q, which does not exist", d.Rule, name)
			d.Warning = "nodewake: not routed: " + d.Reason
		}
		return d
	}

	matcher := podMatcher{pod: pod, cluster: cluster, namespaceLabels: namespaceLabels, resources: resourceNames(&pod.Spec)}
	for i := range cfg.Pools {
		pool := &cfg.Pools[i]
		for j := range pool.Match {
			if matcher.matches(&pool.Match[j]) {
				d.Pool, d.Rule = pool, Rule{Match: &pool.Match[j], Index: j}
				return d
			}
		}
	}
	d.Reason = "no pool matches"
	return d
}

// podMatcher tests one pod against match entries. It holds the facts that all entries share.
type podMatcher struct {
	pod             *corev1.Pod
	cluster         *Cluster
	namespaceLabels map[string]string
	resources       []string
}

func (s *podMatcher) matches(m *config.Match) bool {
	spec := &s.pod.Spec
	return (m.Namespaces == nil || m.Namespaces.Match(s.pod.Namespace)) &&
		(m.Resources == nil || slices.ContainsFunc(s.resources, m.Resources.Match)) &&
		(m.PriorityClasses == nil || slices.Contains(m.PriorityClasses, spec.PriorityClassName)) &&
		(m.RuntimeClasses == nil || spec.RuntimeClassName != nil && slices.Contains(m.RuntimeClasses, *spec.RuntimeClassName)) &&
		(m.PodSelector == nil || m.PodSelector.Matches(s.pod.Labels)) &&
		(m.NamespaceSelector == nil || m.NamespaceSelector.Matches(s.namespaceLabels)) &&
		(m.DeviceClasses == nil || s.cluster.claimsDevice(s.pod, m.DeviceClasses))
}

// resourceNames lists the resources that some container requests or limits at more than zero.
func resourceNames(spec *corev1.PodSpec) []string {
	names := make([]string, 0, 8)
	collect := func(resources *corev1.ResourceRequirements) {
		for _, list := range [...]corev1.ResourceList{resources.Requests, resources.Limits} {
			for name, quantity := range list {
				if quantity.Sign() > 0 {
					names = append(names, string(name))
				}
			}
		}
	}
	for i := range spec.Containers {
		collect(&spec.Containers[i].Resources)
	}
	for i := range spec.InitContainers {
		collect(&spec.InitContainers[i].Resources)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
