package wake

import (
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/steering"
)

// shape is what pods with the same scheduling needs have in common, so that many replicas cost little more than one.
type shape struct {
	// needs is the pod as it is checked against nodes. Devices that it claims through DRA count as a resource.
	needs   *fit.Pod
	volumes []fit.Volume
	claimed claimedDevices
	// groups are those whose real nodes the pod fits. A stand-in can wake those that are also askable.
	groups, askable []*group
	obstacle        string
}

func (d *decision) shapeOf(p *pod, volumes []fit.Volume, claimed claimedDevices) *shape {
	requests := p.Requests
	if claimed.count > 0 {
		requests = maps.Clone(requests)
		requests[draResource] = quantity(claimed.count)
	}
	key := shapeKey(p.Object, requests, volumes) + string(claimed.device)
	if s := d.shapes[key]; s != nil {
		return s
	}
	needs := *p.Pod
	needs.Requests = requests
	s := &shape{needs: &needs, volumes: volumes, claimed: claimed}
	d.shapes[key] = s

	for _, g := range d.groups {
		if !s.needs.Suits(&g.Node) || claimed.count > 0 && !d.offersThroughDRA(g, claimed.device) || !s.needs.Fits(g.newNode(claimed)) {
			continue
		}
		s.groups = append(s.groups, g)
		if g.Nodegroup == nil {
			s.obstacle = "it fits the self-managed group " + g.Name + ", which a stand-in cannot name"
		} else if s.suitsEveryZone(g) && s.wakes(g, p.Pod) {
			s.askable = append(s.askable, g)
		}
	}
	if len(s.groups) > 0 {
		if _, err := steering.NewStandIn(s.standInNeeds(p.Object, names(s.groups[:1])), &batchv1.Job{}); err != nil {
			s.obstacle = err.Error()
		}
	}
	return s
}

// shapeKey is equal for pods that fit the same nodes. The encoding of API types sorts their maps.
func shapeKey(pod *corev1.Pod, requests fit.Requests, volumes []fit.Volume) string {
	spec := corev1.PodSpec{
		NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations, Overhead: corev1.ResourceList(requests),
		Affinity: pod.Spec.Affinity, TopologySpreadConstraints: pod.Spec.TopologySpreadConstraints,
	}
	var key strings.Builder
	encoded, _ := spec.Marshal() // API types always encode.
	key.Write(encoded)
	for _, volume := range volumes {
		key.WriteString(volume.Affinity.String())
	}
	return key.String()
}

// suitsEveryZone is false if AWS could start the group's next node in a zone that the pod cannot use.
func (s *shape) suitsEveryZone(g *group) bool {
	return !slices.ContainsFunc(g.Node.Zones, func(zone fit.Zone) bool { return !s.needs.Suits(new(g.Node.InZone(zone))) })
}

// wakes reports whether the autoscaler would grow the group for a stand-in. It copies a real node if there is one.
func (s *shape) wakes(g *group, pod *fit.Pod) bool {
	if s.claimed.count == 0 {
		return g.hasStartedNode() || pod.Fits(g.emptyTemplate())
	}
	offered := g.emptyTemplate().Allocatable[s.claimed.device]
	return pod.Fits(g.emptyTemplate()) && offered.Value() >= s.claimed.count
}

func (s *shape) standInNeeds(pod *corev1.Pod, groups []string) steering.Needs {
	needs := steering.Needs{Pod: pod, Volumes: s.volumes, Groups: groups}
	if s.claimed.count > 0 {
		needs.Devices = corev1.ResourceList{s.claimed.device: quantity(s.claimed.count)}
	}
	return needs
}

// readSince reports whether each of the groups has been read from AWS since then.
func (s *shape) readSince(then time.Time) bool {
	return !slices.ContainsFunc(s.groups, func(g *group) bool { return g.ReadAt.Before(then) })
}
