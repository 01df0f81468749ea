package clusterautoscaler

import (
	"context"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/test/rig/packing"
)

// PriorityConfigMap is the name of the priority expander's ConfigMap. Its key is "priorities".
const PriorityConfigMap = "cluster-autoscaler-priority-expander"

// oldEnough leaves out the pods whose scale-up delay has not passed.
func (m *model) oldEnough(pods []pod, now time.Time) []pod {
	return slices.DeleteFunc(pods, func(p pod) bool {
		own, _ := time.ParseDuration(p.Annotations["cluster-autoscaler.kubernetes.io/pod-scale-up-delay"])
		return now.Sub(p.CreationTimestamp.Time) <= max(own, m.newPodDelay)
	})
}

// allAreNew holds while the oldest pod is new, or the oldest of the pods that ask for a GPU is.
func (m *model) allAreNew(pods []pod, now time.Time) bool {
	var oldest, oldestWithGPU time.Duration
	for _, p := range pods {
		age := now.Sub(p.CreationTimestamp.Time)
		if oldest = max(oldest, age); hasGPU(corev1.ResourceList(p.needs.Requests)) {
			oldestWithGPU = max(oldestWithGPU, age)
		}
	}
	return oldest < m.timers.NewPodWait || oldestWithGPU > 0 && oldestWithGPU < m.timers.NewGPUPodWait
}

// option is a scale-up that would help at least one pod.
type option struct {
	group *group
	nodes int32
	// waste is the unused share of CPU plus the unused share of memory.
	waste float64
}

// scaleUp grows one group.
func (m *model) scaleUp(ctx context.Context, s *snapshot, waiting []pod, now time.Time) error {
	var options []option
	for g, template := range s.templates {
		if room := *g.ASG.MaxSize - g.desired; room > 0 && now.After(g.backoffUntil) {
			if o := estimate(g, template, waiting, int(room)); o.nodes > 0 {
				options = append(options, o)
			}
		}
	}
	if len(options) == 0 {
		return nil
	}
	for _, expander := range m.expanders {
		switch expander {
		case "least-waste":
			options = lowest(options, func(o option) float64 { return o.waste })
		case "priority":
			priority := m.readPriorities(ctx)
			options = lowest(options, func(o option) float64 { return -priority(o.group) })
		}
	}
	chosen := options[rand.N(len(options))]
	if err := m.resize(ctx, chosen.group, chosen.group.desired+chosen.nodes); err != nil {
		return err
	}
	chosen.group.scalingUp, chosen.group.scaledUpAt, m.scaledUpAt = true, now, now
	return nil
}

func estimate(g *group, template *fit.Node, waiting []pod, room int) option {
	var needs []*fit.Pod
	for _, p := range waiting {
		needs = append(needs, p.needs)
	}
	var packer fit.Packer
	nodes := min(packing.NodesFor(needs, template), room)
	packer.Add(template, nodes)
	var used corev1.ResourceList
	for _, p := range fit.LargestFirst(needs, template) {
		if packer.Place(p) != nil {
			used = p.Requests.AddTo(used)
		}
	}
	waste := 2 - (used.Cpu().AsApproximateFloat64()/template.Allocatable.Cpu().AsApproximateFloat64()+
		used.Memory().AsApproximateFloat64()/template.Allocatable.Memory().AsApproximateFloat64())/float64(nodes)
	return option{g, int32(nodes), waste}
}

func lowest(options []option, score func(option) float64) []option {
	best := math.Inf(1)
	for _, o := range options {
		best = min(best, score(o))
	}
	return slices.DeleteFunc(options, func(o option) bool { return score(o) > best })
}

// readPriorities gives every group the same priority if the ConfigMap is missing or malformed.
func (m *model) readPriorities(ctx context.Context) func(*group) float64 {
	var patterns map[int][]string
	if configMap, err := m.client.CoreV1().ConfigMaps(m.namespace).Get(ctx, PriorityConfigMap, metav1.GetOptions{}); err == nil {
		_ = yaml.Unmarshal([]byte(configMap.Data["priorities"]), &patterns)
	}
	return func(g *group) float64 {
		highest := -1
		for priority, expressions := range patterns {
			for _, expression := range expressions {
				if matched, _ := regexp.MatchString(expression, g.ASGName()); matched {
					highest = max(highest, priority)
				}
			}
		}
		return float64(highest)
	}
}

// removeIdleNodes terminates the nodes that have been empty for their group's unneeded time.
func (m *model) removeIdleNodes(ctx context.Context, s *snapshot, now time.Time) error {
	before := m.unneededSince
	m.unneededSince = map[string]time.Time{}
	for _, n := range s.nodes {
		g := n.group
		// A group's own delay after a scale-up also stops the clock of its nodes. The cluster-wide delay does not.
		if !m.scaleDown || g == nil || !n.started || n.needed || m.localDelay && now.Sub(g.scaledUpAt) < m.delayAfterScaleUp {
			continue
		}
		since, known := before[n.name]
		if !known {
			since = now
		}
		m.unneededSince[n.name] = since
		limit, err := time.ParseDuration(g.Tags[autoscaler.UnneededTime.Tag()])
		if err != nil {
			limit = m.unneededTime
		}
		coolingDown := !m.localDelay && now.Sub(m.scaledUpAt) < m.delayAfterScaleUp
		if now.Sub(since) > limit && !coolingDown && g.desired > *g.ASG.MinSize {
			if err := m.terminate(ctx, g, n.instanceID); err != nil {
				return err
			}
		}
	}
	return nil
}
