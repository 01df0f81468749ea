package autoscaler

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
)

// Labels of managed node groups.
const (
	LabelNodegroup    = "eks.amazonaws.com/nodegroup"
	LabelCapacityType = "eks.amazonaws.com/capacityType"
	// These three change with each roll-out. The launch template is the one that the user gave EKS.
	LabelImage                 = "eks.amazonaws.com/nodegroup-image"
	LabelLaunchTemplateID      = "eks.amazonaws.com/sourceLaunchTemplateId"
	LabelLaunchTemplateVersion = "eks.amazonaws.com/sourceLaunchTemplateVersion"
)

// LabelAccelerator makes the autoscaler count a node as unready until it offers a GPU of a kind that it knows.
const LabelAccelerator = "k8s.amazonaws.com/accelerator"

// Group is what the autoscaler knows of an Auto Scaling group.
type Group struct {
	// The group's first instance type and first zone.
	InstanceType, Architecture string
	VCPUs, MemoryMiB, GPUs     int64
	Zone                       string

	Tags map[string]string
	// Nodegroup is nil if the group is not managed, or the autoscaler cannot call EKS.
	Nodegroup *Nodegroup
	// Flags are the autoscaler's, or nil.
	Flags Flags
}

// Nodegroup is what the autoscaler reads from EKS.
type Nodegroup struct {
	// Labels includes those that the autoscaler makes from the node group's settings.
	Labels map[string]string
	// Taints leaves out those with no value at all, as the autoscaler does.
	Taints []corev1.Taint
	Tags   map[string]string
}

// placeholderPod returns the requests of the made-up kube-proxy that the autoscaler puts on every template.
// On EKS the real kube-proxy is a DaemonSet, which the autoscaler counts as well.
func placeholderPod() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourcePods: resource.MustParse("1")}
}

// StopsScaleUp reports whether a template has the accelerator label but no GPU that the autoscaler counts.
// While a node of such a group is starting, every scale-up in the cluster fails.
func StopsScaleUp(template *fit.Node) bool {
	_, labelled := template.Labels[LabelAccelerator]
	return labelled && !slices.ContainsFunc(accelerator.Vendors, func(v accelerator.Vendor) bool {
		count := template.Allocatable[v.Device]
		return v.CountedSince > 0 && count.Sign() > 0
	})
}

// Template returns the node that the autoscaler expects from an empty group, before DaemonSets.
func (g Group) Template() fit.Node {
	node := fit.Node{
		Labels: map[string]string{
			corev1.LabelArchStable:         g.Architecture,
			corev1.LabelOSStable:           string(corev1.Linux),
			corev1.LabelInstanceTypeStable: g.InstanceType,
			corev1.LabelTopologyRegion:     g.Zone[:max(len(g.Zone)-1, 0)],
			corev1.LabelTopologyZone:       g.Zone,
			fit.LabelEBSZone:               g.Zone,
		},
		Allocatable: corev1.ResourceList{
			corev1.ResourcePods:   *resource.NewQuantity(110, resource.DecimalSI),
			corev1.ResourceCPU:    *resource.NewQuantity(g.VCPUs, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(g.MemoryMiB<<20, resource.BinarySI),
			// The autoscaler counts the GPUs of every maker as NVIDIA's.
			accelerator.NvidiaGPU: *resource.NewQuantity(g.GPUs, resource.DecimalSI),
		},
		Daemons: placeholderPod(),
	}
	for _, tag := range slices.Sorted(maps.Keys(g.Tags)) {
		readLabel(&node, tag, g.Tags[tag])
		readTaint(&node, tag, g.Tags[tag])
		readResource(&node, tag, g.Tags[tag])
	}
	if g.Nodegroup != nil && node.Labels[clusterNameLabel] != "" && node.Labels[groupNameLabel] != "" {
		maps.Copy(node.Labels, g.Nodegroup.Labels)
		for _, taint := range g.Nodegroup.Taints {
			if !slices.Contains(node.Taints, taint) {
				node.Taints = append(node.Taints, taint)
			}
		}
		for tag, value := range g.Nodegroup.Tags {
			readResource(&node, tag, value)
		}
	}

	node.Taints = slices.DeleteFunc(node.Taints, func(t corev1.Taint) bool { return g.Flags.IgnoresTaint(t.Key) })
	node.Labels[corev1.LabelHostname] = fit.NewNodeName
	node.Labels[corev1.LabelInstanceType] = node.Labels[corev1.LabelInstanceTypeStable]
	node.Labels[corev1.LabelFailureDomainBetaRegion] = node.Labels[corev1.LabelTopologyRegion]
	node.Labels[corev1.LabelFailureDomainBetaZone] = node.Labels[corev1.LabelTopologyZone]
	return node
}

// after finds a marker anywhere in a tag's key, as the autoscaler does, and returns the name that follows.
func after(tag, marker string) (string, bool) {
	_, rest, found := strings.Cut(tag, marker)
	name, _, _ := strings.Cut(rest, marker)
	return name, found
}

func readLabel(node *fit.Node, tag, value string) {
	name, found := after(tag, Key{Kind: Label}.Tag())
	if !found {
		name, _ = after(tag, eksMarker)
	}
	if name != "" {
		node.Labels[name] = value
	}
}

func readTaint(node *fit.Node, tag, value string) {
	if name, found := after(tag, Key{Kind: Taint}.Tag()); found {
		if taint, ok := ParseTaint(name, value); ok {
			node.Taints = append(node.Taints, taint)
		}
	}
}

func readResource(node *fit.Node, tag, value string) {
	if name, _ := after(tag, Key{Kind: Resource}.Tag()); name != "" {
		if quantity, err := fit.ParseQuantity(value); err == nil {
			node.Allocatable[corev1.ResourceName(name)] = quantity
		}
	}
}
