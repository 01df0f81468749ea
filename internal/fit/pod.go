package fit

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Pod is a pod prepared for checks against many nodes.
type Pod struct {
	Requests Requests

	// selector repeats a map as a slice, which is several times quicker to range over.
	selector []label
	// tolerations holds the pod's own, and those that were added.
	tolerations, added []corev1.Toleration
	affinities         []affinity
	spreadKeys         []string
	hostPorts          []HostPort
	// zonal is set when the answer can depend on the node's zone.
	zonal bool
}

type label struct{ key, value string }

// affinity is required node affinity: the pod's own, or that of a volume.
type affinity struct {
	terms    *corev1.NodeSelector
	compiled *nodeaffinity.LazyErrorNodeSelector
	claim    string
}

// NewPod prepares a pod together with its volumes.
func NewPod(pod *corev1.Pod, volumes ...Volume) *Pod {
	p := &Pod{Requests: RequestsOf(pod), tolerations: pod.Spec.Tolerations, hostPorts: HostPorts(&pod.Spec)}
	p.Add(pod.Spec.NodeSelector, nil)
	p.require(RequiredAffinity(&pod.Spec), "")
	for _, volume := range volumes {
		p.require(volume.Affinity, volume.Claim)
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule {
			p.spreadKeys = append(p.spreadKeys, spread.TopologyKey)
			p.zonal = p.zonal || IsZoneLabel(spread.TopologyKey)
		}
	}
	return p
}

// Zonal reports whether the pod can fit a node in one zone, and not the same node in another.
func (p *Pod) Zonal() bool { return p.zonal }

// Add gives the pod more selector labels and tolerations.
func (p *Pod) Add(selector map[string]string, tolerations []corev1.Toleration) {
	for key, value := range selector {
		p.selector = append(p.selector, label{key, value})
		p.zonal = p.zonal || IsZoneLabel(key)
	}
	p.added = append(p.added, tolerations...)
}

// DaemonPods prepares the pod of each DaemonSet.
func DaemonPods(daemonSets []*appsv1.DaemonSet) []*Pod {
	pods := make([]*Pod, len(daemonSets))
	for i, daemonSet := range daemonSets {
		pods[i] = NewPod(TolerateOwnDevices(&corev1.Pod{Spec: daemonSet.Spec.Template.Spec}))
	}
	return pods
}

// TolerateOwnDevices returns a copy of the pod with the tolerations that EKS adds on creation:
// one for each extended resource that it names, even at quantity zero.
func TolerateOwnDevices(original *corev1.Pod) *corev1.Pod {
	var names []corev1.ResourceName
	for _, container := range slices.Concat(original.Spec.InitContainers, original.Spec.Containers) {
		for name := range overlay(container.Resources.Limits, container.Resources.Requests) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	pod := *original
	for _, name := range names {
		toleration := corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
		if IsExtended(name) && !slices.Contains(pod.Spec.Tolerations, toleration) {
			pod.Spec.Tolerations = append(slices.Clip(pod.Spec.Tolerations), toleration)
		}
	}
	return &pod
}

// RequiredAffinity returns a pod's required node affinity, or nil.
func RequiredAffinity(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func (p *Pod) require(terms *corev1.NodeSelector, claim string) {
	if terms == nil {
		return
	}
	p.affinities = append(p.affinities, affinity{terms, nodeaffinity.NewLazyErrorNodeSelector(terms), claim})
	for _, term := range terms.NodeSelectorTerms {
		for _, expression := range term.MatchExpressions {
			p.zonal = p.zonal || IsZoneLabel(expression.Key)
		}
	}
}
