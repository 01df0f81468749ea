package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// A family's name is a series, a generation and options: m, 6 and id in m6id.
var familyParts = regexp.MustCompile(`^[a-z]+([0-9]+)(.*)$`)

var (
	generalSeries     = []string{"c", "m", "r"}
	acceleratedSeries = []string{"g", "gr", "p", "inf", "trn", "dl"}
)

// typePatterns returns globs of the instance types that a pool may choose from.
func typePatterns(p *config.Provision, from *cloud.InstanceType) []string {
	var patterns []string
	for _, family := range p.InstanceFamily {
		patterns = append(patterns, family+".*")
	}
	if patterns != nil {
		return patterns
	}
	patterns = append(patterns, cloud.Family(from.Name)+".*")
	parts := familyParts.FindStringSubmatch(cloud.Family(from.Name))
	if parts == nil {
		return patterns
	}
	series, rest := generalSeries, parts[1]+parts[2]+".*"
	if len(accelerators(p.Resources)) > 0 {
		series, rest = acceleratedSeries, parts[1]+"*"
	}
	for _, s := range series {
		if pattern := s + rest; pattern != patterns[0] {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// accelerators lists the devices that the range asks for, or allows some of.
func accelerators(r config.SizeRange) []corev1.ResourceName {
	var names []corev1.ResourceName
	for _, bounds := range []config.Quantities{r.Requests, r.Limits} {
		for name, quantity := range bounds {
			if name != corev1.ResourceCPU && name != corev1.ResourceMemory && quantity.Sign() > 0 {
				names = append(names, name)
			}
		}
	}
	return names
}

func within(r config.SizeRange, t *cloud.InstanceType) bool {
	has := func(name corev1.ResourceName) resource.Quantity {
		amount := t.Accelerators[name]
		switch name {
		case corev1.ResourceCPU:
			amount = t.VCPUs
		case corev1.ResourceMemory:
			amount = t.MemoryMiB << 20
		}
		return *resource.NewQuantity(amount, resource.DecimalSI)
	}
	for name, least := range r.Requests {
		if least.Cmp(has(name)) > 0 {
			return false
		}
	}
	for name, most := range r.Limits {
		if most.Cmp(has(name)) < 0 {
			return false
		}
	}
	return !slices.ContainsFunc(accelerators(r), func(name corev1.ResourceName) bool { return t.Accelerators[name] == 0 })
}

// Devices counts an instance type's accelerators.
func Devices(t *cloud.InstanceType) int64 { return t.WholeGPUs + t.Accelerators[accelerator.Neuron] }

// bySize puts accelerators first, since they decide the price.
func bySize(a, b Offer) int {
	return cmp.Or(cmp.Compare(Devices(a.InstanceType), Devices(b.InstanceType)),
		cmp.Compare(a.VCPUs, b.VCPUs), cmp.Compare(a.MemoryMiB, b.MemoryMiB), cmp.Compare(a.Name, b.Name))
}

// notOfferedError means that a family has sizes for the pool, but none in its zones.
type notOfferedError struct{ family string }

func (e notOfferedError) Error() string {
	return fmt.Sprintf("no zone of from's subnets offers a size of %s within resources", e.family)
}

// chooseFamilies returns the sizes of each family. One that the zones do not offer is left out, as long as another remains.
func (p *Pool) chooseFamilies(env Environment) ([][]Offer, error) {
	listed := p.Config.Provision.InstanceFamily
	if len(listed) == 0 {
		listed = []string{""}
	}
	var families [][]Offer
	for _, family := range listed {
		sizes, err := chooseSizes(family, p.Config.Provision.Resources, env)
		if _, notOffered := errors.AsType[notOfferedError](err); notOffered {
			p.NotOffered = append(p.NotOffered, family)
			continue
		}
		if err != nil {
			return nil, err
		}
		families, p.Families = append(families, sizes), append(p.Families, cloud.Family(sizes[0].Name))
	}
	if len(families) == 0 {
		return nil, notOfferedError{strings.Join(p.NotOffered, " or ")}
	}
	return families, nil
}

// chooseSizes returns the instance types of a family from the smallest. If no family is named, it chooses one like from's.
func chooseSizes(named string, resources config.SizeRange, env Environment) ([]Offer, error) {
	from, families := env.From.Type(), map[string][]Offer{}
	var exists, inRange bool
	for _, offer := range slices.SortedFunc(slices.Values(env.Offers), bySize) {
		family := cloud.Family(offer.Name)
		// Some families share a generation's number and nothing else, as c3 does with t3.
		related := named == "" && offer.Architecture == from.Architecture && offer.Nitro == from.Nitro
		if family != cmp.Or(named, cloud.Family(from.Name)) && !related {
			continue
		}
		exists = true
		if offer.BareMetal || !within(resources, offer.InstanceType) {
			continue
		}
		inRange = true
		if len(offer.in(env.Subnets)) > 0 {
			families[family] = append(families[family], offer)
		}
	}
	switch {
	case len(families) > 0:
		return nearest(families, resources, from), nil
	case inRange && named == "":
		return nil, errors.New("no zone of from's subnets offers a size of from's generation within resources: set instanceFamily")
	case inRange:
		return nil, notOfferedError{named}
	case named == "":
		return nil, fmt.Errorf("no instance type of the generation of %s is within resources: set instanceFamily", from.Name)
	case !exists:
		return nil, fmt.Errorf("instanceFamily: EC2 has no family %q in this region", named)
	default:
		return nil, fmt.Errorf("no size of %s, bare metal aside, is within resources.requests and resources.limits", named)
	}
}

// in returns the subnets whose zones offer the type.
func (o Offer) in(subnets []Subnet) []Subnet {
	return slices.DeleteFunc(slices.Clone(subnets), func(s Subnet) bool { return !slices.Contains(o.Zones, s.Zone.Name) })
}

// nearest picks the family that starts with the fewest accelerators, and of those by memory per vCPU.
// A tie goes to from's own, then to whole devices, then to the smaller.
func nearest(families map[string][]Offer, r config.SizeRange, from *cloud.InstanceType) []Offer {
	ratio := func(t *cloud.InstanceType) float64 { return float64(t.MemoryMiB<<20) / float64(t.VCPUs) }
	wanted, stated := ratio(from), false
	for _, bounds := range []config.Quantities{r.Limits, r.Requests} {
		if cpu, memory := bounds[corev1.ResourceCPU], bounds[corev1.ResourceMemory]; cpu.Sign() > 0 && memory.Sign() > 0 {
			wanted, stated = memory.AsApproximateFloat64()/cpu.AsApproximateFloat64(), true
		}
	}
	if own := families[cloud.Family(from.Name)]; own != nil && !stated {
		return own
	}
	rank := func(sizes []Offer) []float64 {
		t := sizes[0].InstanceType
		other := 1.0
		if cloud.Family(t.Name) == cloud.Family(from.Name) {
			other = 0
		}
		return []float64{float64(max(Devices(t), 1)), math.Abs(math.Log2(ratio(t) / wanted)), other, -float64(min(Devices(t), 1))}
	}
	return slices.MinFunc(slices.Collect(maps.Values(families)), func(a, b []Offer) int {
		return cmp.Or(slices.Compare(rank(a), rank(b)), bySize(a[0], b[0]))
	})
}
