package clusterautoscaler

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
)

// draDevices counts the devices of ResourceSlices and claims as if they were a resource.
const draDevices corev1.ResourceName = "dra.invalid/devices"

// Pods below this priority neither wake a node nor keep one.
const expendableBelow = -10

type snapshot struct {
	nodes     []*node
	pending   []pod
	templates map[*group]*fit.Node
}

type node struct {
	fit.Node
	name, instanceID string
	// group is nil until a refresh has listed the node's instance.
	group *group
	// started is false while the node is not Ready, has a start-up taint or lacks the GPU that its label promises.
	started, needed bool
	used            corev1.ResourceList
}

type pod struct {
	*corev1.Pod
	needs *fit.Pod
}

// snapshot ignores the errors of listers, which do not fail.
func (m *model) snapshot() *snapshot {
	s, byName := &snapshot{templates: map[*group]*fit.Node{}}, map[string]*node{}
	nodes, _ := m.informers.Core().V1().Nodes().Lister().List(labels.Everything())
	for _, object := range nodes {
		n := m.readNode(object)
		s.nodes, byName[n.name] = append(s.nodes, n), n
	}
	slices.SortFunc(s.nodes, func(a, b *node) int { return cmp.Compare(a.name, b.name) })

	resourceSlices, _ := m.informers.Resource().V1().ResourceSlices().Lister().List(labels.Everything())
	for _, slice := range resourceSlices {
		if n := byName[ptr.Deref(slice.Spec.NodeName, "")]; n != nil {
			n.Allocatable[draDevices] = *resource.NewQuantity(int64(len(slice.Spec.Devices)), resource.DecimalSI)
			if n.group != nil {
				n.group.draDevices = int64(len(slice.Spec.Devices))
			}
		}
	}

	daemonSets, _ := m.informers.Apps().V1().DaemonSets().Lister().List(labels.Everything())
	for _, g := range m.groups {
		template := g.AsAutoscalerSees(g.Tags).Template().WithDaemons(fit.DaemonPods(daemonSets))
		template.Taints = slices.DeleteFunc(template.Taints, m.isStartupTaint)
		template.Allocatable[draDevices] = *resource.NewQuantity(g.draDevices, resource.DecimalSI)
		s.templates[g] = &template
	}

	claims := m.informers.Resource().V1().ResourceClaims().Lister()
	volumes, _ := m.informers.Core().V1().PersistentVolumes().Lister().List(labels.Everything())
	pods, _ := m.informers.Core().V1().Pods().Lister().List(labels.Everything())
	for _, object := range pods {
		if m.ignores(object) {
			continue
		}
		p, owner := pod{object, fit.NewPod(object, boundVolumes(object, volumes)...)}, metav1.GetControllerOf(object)
		if len(object.Spec.ResourceClaims) > 0 {
			p.needs.Requests[draDevices] = *resource.NewQuantity(claimedDevices(object, claims), resource.DecimalSI)
		}
		daemon := owner != nil && owner.Kind == "DaemonSet"
		if n := byName[object.Spec.NodeName]; n != nil {
			n.used, n.needed = p.needs.Requests.AddTo(n.used), n.needed || !daemon
		} else if !daemon && m.isPending(object) {
			s.pending = append(s.pending, p)
		}
	}
	return s
}

func (m *model) readNode(object *corev1.Node) *node {
	n := &node{
		Node: fit.Node{Labels: object.Labels, Taints: object.Spec.Taints, Allocatable: maps.Clone(object.Status.Allocatable)},
		name: object.Name, instanceID: path.Base(object.Spec.ProviderID),
	}
	for _, g := range m.groups {
		if slices.ContainsFunc(g.ASG.Instances, func(i asgtypes.Instance) bool { return *i.InstanceId == n.instanceID }) {
			n.group = g
		}
	}
	ready := slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	_, promisesGPU := n.Labels[autoscaler.LabelAccelerator]
	n.started = ready && !slices.ContainsFunc(n.Taints, m.isStartupTaint) && (!promisesGPU || hasGPU(n.Allocatable))
	return n
}

func (m *model) isStartupTaint(taint corev1.Taint) bool {
	return autoscaler.IsStartupTaint(taint.Key) || slices.Contains(m.startupTaints, taint.Key)
}

// hasGPU knows the devices that the autoscaler counts as GPUs. Neuron is not among them.
func hasGPU(resources corev1.ResourceList) bool {
	return slices.ContainsFunc([]corev1.ResourceName{accelerator.NvidiaGPU, accelerator.AMDGPU, accelerator.Gaudi},
		func(name corev1.ResourceName) bool { return !resources.Name(name, resource.DecimalSI).IsZero() })
}

func boundVolumes(p *corev1.Pod, all []*corev1.PersistentVolume) (bound []fit.Volume) {
	for _, volume := range all {
		claim := volume.Spec.ClaimRef
		if claim != nil && claim.Namespace == p.Namespace && slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		}) {
			bound = append(bound, fit.BoundVolume(claim.Name, volume))
		}
	}
	return bound
}

// claimedDevices counts a claim that it cannot read, or one from a template, as one device.
func claimedDevices(p *corev1.Pod, claims resourcelisters.ResourceClaimLister) (count int64) {
	for _, reference := range p.Spec.ResourceClaims {
		claim, err := claims.ResourceClaims(p.Namespace).Get(ptr.Deref(reference.ResourceClaimName, ""))
		if err != nil {
			count++
			continue
		}
		for _, request := range claim.Spec.Devices.Requests {
			if request.Exactly != nil {
				count += request.Exactly.Count
			}
		}
	}
	return max(count, 1)
}

func (m *model) ignores(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed ||
		schedulinghelper.PodPriority(p) < expendableBelow ||
		len(m.allowedSchedulers) > 0 && !slices.Contains(m.allowedSchedulers, p.Spec.SchedulerName)
}

// isPending holds for a pod that is marked unschedulable, or that a bypassed scheduler has not looked at yet.
func (m *model) isPending(p *corev1.Pod) bool {
	_, marked := unschedulableSince(p)
	unprocessed := len(p.Status.Conditions) == 0 && slices.Contains(m.bypassedSchedulers, p.Spec.SchedulerName)
	return (marked || unprocessed) && p.Spec.NodeName == "" && p.DeletionTimestamp == nil && p.Status.NominatedNodeName == ""
}

func unschedulableSince(p *corev1.Pod) (time.Time, bool) {
	for _, c := range p.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			return c.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

// count returns how many of a group's nodes have registered, and how many of those have started.
func (s *snapshot) count(g *group) (registered, started int) {
	for _, n := range s.nodes {
		if n.group == g {
			registered++
			if n.started {
				started++
			}
		}
	}
	return registered, started
}

func (s *snapshot) coming(g *group) int {
	_, started := s.count(g)
	return max(int(g.desired)-started, 0)
}

// placePending puts pending pods on live and coming nodes, in order of priority, and returns those that are left.
// Pods that are too young for a scale-up take room too.
func (s *snapshot) placePending() []pod {
	var packer fit.Packer
	live := map[*fit.Node]*node{}
	for _, n := range s.nodes {
		if n.started {
			packer.AddInUse(&n.Node, n.Allocatable, n.used)
			live[&n.Node] = n
		}
	}
	for g, template := range s.templates {
		packer.Add(template, s.coming(g))
	}
	slices.SortFunc(s.pending, func(a, b pod) int {
		return cmp.Compare(schedulinghelper.PodPriority(b.Pod), schedulinghelper.PodPriority(a.Pod))
	})
	var left []pod
	for _, p := range s.pending {
		if bin := packer.Place(p.needs); bin == nil {
			left = append(left, p)
		} else if n := live[bin.Node]; n != nil {
			n.needed = true
		}
	}
	return left
}
