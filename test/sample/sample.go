// Package sample draws seeded pods that are valid, and that differ in all the ways that bear on placement.
package sample

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pools suits the pods. Its keys need escaping in a JSON pointer, and overlap with those that the pods set.
const Pools = `
pools:
  - name: gpu
    match: [{resources: ["nvidia.com/*"]}]
    nodeSelector: {example.com/usage: gpu}
    tolerations:
      - {key: dedicated, value: gpu, effect: NoSchedule}
      - {key: spot, operator: Exists}
  - name: batch
    match: [{podSelector: {matchLabels: {kind: batch}}}]
    nodeSelector: {example.com/usage: batch, disk: ssd}
    tolerations: [{key: dedicated, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
  - name: web
    match: [{podSelector: {matchLabels: {kind: web}}}]
    nodeSelector: {example.com/usage: web}
    placement: preferred
`

// Labels lists the node labels that the pods ask about, and their values.
var Labels = []struct {
	Key    string
	Values []string
}{
	{"example.com/usage", []string{"gpu", "gpu", "batch", "web"}},
	{"disk", []string{"ssd", "ssd", "hdd"}},
	{"generation", []string{"4", "5", "6"}},
}

// Source draws from a seeded sequence.
type Source struct{ *rand.Rand }

// New returns the source for a seed.
func New(seed uint64) Source { return Source{rand.New(rand.NewPCG(seed, 0))} }

// Pick draws one of the values.
func Pick[T any](s Source, from ...T) T { return from[s.IntN(len(from))] }

// OneIn is true once in n draws.
func (s Source) OneIn(n int) bool { return s.IntN(n) == 0 }

// Taint draws a taint that some of the pods tolerate.
func (s Source) Taint() corev1.Taint {
	return corev1.Taint{
		Key: Pick(s, "dedicated", "spot"), Value: Pick(s, "gpu", "gpu", "other", ""),
		Effect: Pick(s, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule),
	}
}

// Pod draws a pod.
func (s Source) Pod(namespace, name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	spec := &pod.Spec
	if s.OneIn(2) {
		pod.Labels = map[string]string{"kind": Pick(s, "batch", "web")}
	}
	if s.OneIn(2) {
		pod.Annotations = map[string]string{"example.com/note": `"quoted" ~/`}
	}
	for i := range 1 + s.IntN(2) {
		spec.Containers = append(spec.Containers, s.container(fmt.Sprint("main", i)))
	}
	for i := range Pick(s, 0, 0, 0, 1, 2) {
		container := s.container(fmt.Sprint("init", i))
		if s.OneIn(2) {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		spec.InitContainers = append(spec.InitContainers, container)
	}
	if s.OneIn(8) {
		// No pod's containers ask for more, as the API server requires.
		spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(Pick(s, "15900m", "16", "47"))}}
	}
	if s.OneIn(4) {
		key, values := s.label()
		spec.NodeSelector = map[string]string{key: Pick(s, values...)}
	}
	for range Pick(s, 0, 1, 2) {
		spec.Tolerations = append(spec.Tolerations, s.toleration())
	}
	if s.OneIn(2) {
		spec.Affinity = s.affinity()
	}
	return pod
}

func (s Source) label() (key string, values []string) {
	if s.OneIn(4) {
		return corev1.LabelTopologyZone, []string{"us-east-1a", "us-east-1b", "us-east-1c"}
	}
	label := Pick(s, Labels...)
	return label.Key, label.Values
}

func (s Source) container(name string) corev1.Container {
	asks := corev1.ResourceList{}
	ask := func(oneIn int, name corev1.ResourceName, quantities ...string) {
		if s.OneIn(oneIn) {
			asks[name] = resource.MustParse(Pick(s, quantities...))
		}
	}
	// Several of these lie on either side of what a node has left.
	ask(2, "cpu", "0", "100m", "1", "1680m", "1681m", "3670m", "3671m")
	ask(2, "memory", "64Mi", "2Gi", "7Gi", "15Gi", "30Gi")
	ask(5, "ephemeral-storage", "1Gi", "17Gi", "18Gi", "80Gi")
	ask(3, "nvidia.com/gpu", "0", "1", "1", "2", "8")
	return corev1.Container{Name: name, Image: "example.invalid/app", Resources: corev1.ResourceRequirements{Limits: asks}}
}

func (s Source) toleration() corev1.Toleration {
	taint := s.Taint()
	t := corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: Pick(s, taint.Effect, "")}
	if s.OneIn(2) {
		t.Operator, t.Value, t.Key = corev1.TolerationOpExists, "", Pick(s, t.Key, t.Key, "")
	}
	return t
}

func (s Source) affinity() *corev1.Affinity {
	if s.OneIn(5) {
		return &corev1.Affinity{}
	}
	node := &corev1.NodeAffinity{}
	if s.OneIn(2) {
		node.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: s.term()}}
	}
	if s.OneIn(2) {
		terms := []corev1.NodeSelectorTerm{s.term(), s.term()}
		node.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms[:1+s.IntN(2)]}
	}
	return &corev1.Affinity{NodeAffinity: node}
}

func (s Source) term() corev1.NodeSelectorTerm {
	var term corev1.NodeSelectorTerm
	for range 1 + s.IntN(2) {
		key, values := s.label()
		term.MatchExpressions = append(term.MatchExpressions, Pick(s,
			corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{Pick(s, values...), Pick(s, values...)}},
			corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: []string{Pick(s, values...)}},
			corev1.NodeSelectorRequirement{Key: key, Operator: Pick(s, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)},
			corev1.NodeSelectorRequirement{
				Key: "generation", Operator: Pick(s, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), Values: []string{"5"},
			},
		))
	}
	return term
}
