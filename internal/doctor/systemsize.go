package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/text"
)

// packs reports whether the pods all find room on the nodes, going by CPU, memory and the number of pods.
func packs(pods []*fit.Pod, nodes []fit.Node) bool {
	var packer fit.Packer
	anyLabels := &fit.Node{}
	for i := range nodes {
		packer.AddInUse(anyLabels, nodes[i].Allocatable, nodes[i].Daemons)
	}
	return !slices.ContainsFunc(pods, func(pod *fit.Pod) bool { return packer.Place(pod) == nil })
}

// basicResources are those that every node has.
var basicResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods}

func basic(amountOf func(corev1.ResourceName) resource.Quantity) fit.Requests {
	amounts := fit.Requests{}
	for _, name := range basicResources {
		amounts[name] = amountOf(name)
	}
	return amounts
}

// byRoom orders nodes from the smallest. It weighs a core as 4 GiB, the ratio of general-purpose instances.
func byRoom(a, b fit.Node) int {
	key := func(node *fit.Node) []int64 {
		free := corev1.ResourceList(basic(node.Free))
		return []int64{max(free.Cpu().MilliValue(), free.Memory().Value()>>22), free.Cpu().MilliValue(), free.Memory().Value()}
	}
	return slices.Compare(key(&a), key(&b))
}

// describeFit compares what the pods ask for with the room on the nodes.
func describeFit(pods []*fit.Pod, nodes []fit.Node) string {
	var asked, room corev1.ResourceList
	for _, pod := range pods {
		asked = pod.Requests.AddTo(asked)
	}
	for i := range nodes {
		room = basic(nodes[i].Free).AddTo(room)
	}
	return fmt.Sprintf("They ask for %s; beside the DaemonSets there is room for %s.", describeAmounts(asked), describeAmounts(room))
}

func describeAmounts(sum corev1.ResourceList) string {
	memory := fit.Format(corev1.ResourceMemory, *resource.NewQuantity(sum.Memory().Value(), resource.BinarySI))
	return fmt.Sprintf("%s CPU, %s memory and %s", sum.Cpu(), memory, text.Count(int(sum.Pods().Value()), "pod"))
}

func describeNodes(nodes []fit.Node) string {
	instanceType := nodes[0].Labels[corev1.LabelInstanceTypeStable]
	if slices.ContainsFunc(nodes, func(n fit.Node) bool { return n.Labels[corev1.LabelInstanceTypeStable] != instanceType }) {
		instanceType = ""
	}
	return text.Count(len(nodes), strings.TrimSpace(instanceType+" node"))
}

// resize finds the smallest sufficient size of the nodes' family, and how many nodes of the present size are sufficient.
// The nodes are in order, the largest last.
func (c *check) resize(pods []*fit.Pod, nodes []fit.Node) fix {
	var options []string
	count := max(len(nodes), 2)
	present := nodes[len(nodes)-1]
	if name := c.smallestSufficientSize(pods, present, count); name != "" {
		options = append(options, fmt.Sprintf("move the pool to %d %s", count, name))
	}
	for more := 1; more <= len(pods); more += 1 + more/8 {
		if packs(pods, slices.Concat(nodes, slices.Repeat([]fit.Node{present}, more-1))) {
			options = append(options, fmt.Sprintf("keep at least %d nodes of the present size", len(nodes)+more))
			break
		}
	}
	if len(options) == 0 {
		return advise("Move the pool to larger nodes, or lower the requests of its largest pods")
	}
	return advise("To survive the loss of a node, %s", strings.Join(options, ", or "))
}

func (c *check) smallestSufficientSize(pods []*fit.Pod, present fit.Node, count int) string {
	c.canRead(c.Sizes.Err)
	name := present.Labels[corev1.LabelInstanceTypeStable]
	sizes := slices.DeleteFunc(slices.Clone(c.Sizes.Value), func(t *cloud.InstanceType) bool {
		return cloud.Family(t.Name) != cloud.Family(name)
	})
	slices.SortFunc(sizes, func(a, b *cloud.InstanceType) int {
		return cmp.Or(cmp.Compare(a.VCPUs, b.VCPUs), cmp.Compare(a.MemoryMiB, b.MemoryMiB), cmp.Compare(a.Name, b.Name))
	})
	at := slices.IndexFunc(sizes, func(t *cloud.InstanceType) bool { return t.Name == name })
	if at < 0 {
		return ""
	}
	// The model gives upper bounds. The present node shows how much lower the real memory is, and whether pods get address prefixes.
	have := present.Allocatable
	prefixes := have.Pods().Value() > new(allocatableOf(*sizes[at], false)).Pods().Value()
	modelled := allocatableOf(*sizes[at], prefixes)
	memoryShare := min(float64(have.Memory().Value())/float64(max(modelled.Memory().Value(), 1)), 1)
	for _, t := range sizes[at+1:] {
		room := allocatableOf(*t, prefixes)
		room[corev1.ResourceMemory] = *resource.NewQuantity(int64(float64(room.Memory().Value())*memoryShare), resource.BinarySI)
		if !t.BareMetal && packs(pods, slices.Repeat([]fit.Node{{Allocatable: room, Daemons: present.Daemons}}, count-1)) {
			return t.Name
		}
	}
	return ""
}

// allocatableOf is what a node of a plain managed group of this type offers.
func allocatableOf(t cloud.InstanceType, prefixes bool) corev1.ResourceList {
	t.Nitro = prefixes
	plain := &cloud.Group{Nodegroup: &ekstypes.Nodegroup{AmiType: ekstypes.AMITypesAl2023X8664Standard}, Types: []*cloud.InstanceType{&t}}
	return nodemodel.New(plain).Node().Allocatable
}
