package catalog

import (
	"strings"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

func TestNamesAreAStoredFormat(t *testing.T) {
	assert.Equal(t, "nw-gpu-g5-xlarge-eu-west-1a", Name("gpu", "g5.xlarge", "eu-west-1a"))
	assert.Equal(t, "nw-gpu-g5-xlarge", Name("gpu", "g5.xlarge", ""))
	assert.Equal(t, "nw-ml-v2-g5-xlarge-f3a83e0e", Name("ml.v2", "g5.xlarge", ""))
	assert.Equal(t, "nw-"+strings.Repeat("p", 30)+"-g5-xlarge-eu-west-1a-d0467493", Name(strings.Repeat("p", 63), "g5.xlarge", "eu-west-1a"))
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	type place struct{ pool, instanceType, zone string }
	places := rapid.Custom(func(t *rapid.T) place {
		return place{
			rapid.StringMatching(`(a{55})?[aA]([._-][ab]){0,3}`).Draw(t, "pool"),
			rapid.SampledFrom([]string{"m5.large", "m5.xlarge", "u7inh-32tb.480xlarge"}).Draw(t, "type"),
			rapid.SampledFrom([]string{"", "us-east-1a", "us-east-1b", "ap-northeast-1-wl1-nrt-wlz-1-and-further"}).Draw(t, "zone"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		seen := map[string]place{}
		for _, p := range rapid.SliceOfDistinct(places, rapid.ID).Draw(t, "places") {
			name := Name(p.pool, p.instanceType, p.zone)
			require.Regexp(t, `^nw-[\w-]{1,59}[a-z0-9]$`, name)
			require.NotContains(t, seen, name)
			seen[name] = p
		}
	})
}

var (
	plain  = &cloud.InstanceType{Name: "m5.large", Architecture: "amd64", VCPUs: 2, MemoryMiB: 8192}
	arm    = &cloud.InstanceType{Name: "m7g.large", Architecture: "arm64"}
	nvidia = &cloud.InstanceType{Name: "p3.2xlarge", Architecture: "amd64", WholeGPUs: 1, GPUModel: "Tesla V100", Accelerators: oneGPU}
	oneGPU = map[corev1.ResourceName]int64{"nvidia.com/gpu": 1}
	armGPU = &cloud.InstanceType{Name: "g5g.xlarge", Architecture: "arm64", Accelerators: nvidia.Accelerators}
	neuron = &cloud.InstanceType{Name: "inf2.xlarge", Architecture: "amd64",
		Accelerators: map[corev1.ResourceName]int64{accelerator.Neuron: 1}}
)

func groupOn(ami ekstypes.AMITypes) *cloud.Group {
	return &cloud.Group{Name: "base", Nodegroup: &ekstypes.Nodegroup{AmiType: ami}, Types: []*cloud.InstanceType{plain}}
}

func TestTheAMITypeFollowsTheInstanceType(t *testing.T) {
	for _, tc := range []struct {
		from ekstypes.AMITypes
		t    *cloud.InstanceType
		want ekstypes.AMITypes
	}{
		{"AL2023_x86_64_NVIDIA", plain, "AL2023_x86_64_STANDARD"},
		{"AL2023_ARM_64_STANDARD", neuron, "AL2023_x86_64_NEURON"},
		{"AL2023_x86_64_STANDARD", armGPU, "AL2023_ARM_64_NVIDIA"},
		{"AL2_x86_64", nvidia, "AL2_x86_64_GPU"},
		{"AL2_x86_64_GPU", arm, "AL2_ARM_64"},
		{"AL2_x86_64", armGPU, ""},
		{"BOTTLEROCKET_ARM_64_FIPS", nvidia, "BOTTLEROCKET_x86_64_NVIDIA_FIPS"},
		{"BOTTLEROCKET_x86_64_NVIDIA", neuron, "BOTTLEROCKET_x86_64"},
		{"WINDOWS_CORE_2022_x86_64", nvidia, "WINDOWS_CORE_2022_x86_64"},
		{"WINDOWS_CORE_2022_x86_64", arm, ""},
		{"CUSTOM", nvidia, "CUSTOM"},
		{"CUSTOM", arm, ""},
	} {
		got, err := amiType(groupOn(tc.from), tc.t)
		assert.Equal(t, tc.want, got, "%s for %s", tc.from, tc.t.Name)
		assert.Equal(t, tc.want == "", err != nil)
	}
}

func poolWith(t *testing.T, fields string) *config.Pool {
	cfg, err := config.Parse([]byte("pools: [{name: p, provision: {from: base, maxNodesPerGroup: 2}, " + fields + "}]"))
	require.NoError(t, err)
	return &cfg.Pools[0]
}

func TestOnlyWholeNvidiaGPUsGetTheAcceleratorLabel(t *testing.T) {
	for fields, want := range map[string]string{
		`nodeSelector: {a: b}, match: [{resources: ["nvidia.com/*"]}]`:     "nvidia-tesla-v100",
		`nodeSelector: {a: b}, match: [{resources: ["nvidia.com/mig-*"]}]`: "",
		`nodeSelector: {a: b}, match: [{deviceClasses: [gpu.nvidia.com]}]`: "",
		`nodeSelector: {nvidia.com/mig.config: all-1g.5gb}`:                "",
		`nodeSelector: {k8s.amazonaws.com/accelerator: mine}`:              "mine",
	} {
		assert.Equal(t, want, (&Pool{Config: poolWith(t, fields)}).Labels(nvidia, "")[autoscaler.LabelAccelerator], fields)
	}
	for _, other := range []*cloud.InstanceType{plain, neuron} {
		assert.NotContains(t, (&Pool{Config: poolWith(t, "nodeSelector: {a: b}")}).Labels(other, ""), autoscaler.LabelAccelerator)
	}
}

func TestAZoneHasOneGroupWithAllItsSubnets(t *testing.T) {
	subnets := []Subnet{{ID: "3", Zone: fit.Zone{Name: "a"}}, {ID: "2", Zone: fit.Zone{Name: "b"}}, {ID: "1", Zone: fit.Zone{Name: "a"}}}
	build := func(selector string) (*Pool, error) {
		return Build(poolWith(t, selector),
			Environment{From: groupOn("AL2023_x86_64_STANDARD"), Subnets: subnets, Offers: []Offer{{plain, []string{"a", "b"}}}})
	}
	l, err := build("nodeSelector: {a: b, kubernetes.io/arch: amd64}")
	require.NoError(t, err)
	require.Len(t, l.Sizes[0].Groups, 2)
	assert.Equal(t, []string{"1", "3"}, l.Sizes[0].Groups[0].Nodegroup.Subnets)

	_, err = build("nodeSelector: {a: b, eks.amazonaws.com/capacityType: SPOT}")
	assert.ErrorContains(t, err, `have "ON_DEMAND"`)
}

func TestOneGPUIsNotBoughtAsEightForTheirMemory(t *testing.T) {
	offer := func(name string, gpus, gibPerVCPU int64) Offer {
		devices := map[corev1.ResourceName]int64{"nvidia.com/gpu": gpus}
		return Offer{&cloud.InstanceType{Name: name, VCPUs: 4, MemoryMiB: gibPerVCPU << 12, WholeGPUs: gpus, Accelerators: devices},
			[]string{"a"}}
	}
	oneGPU := config.SizeRange{Requests: config.Quantities{"nvidia.com/gpu": resource.MustParse("1")}}
	sizes, err := chooseSizes("", oneGPU, Environment{
		From:    &cloud.Group{Types: []*cloud.InstanceType{offer("r5.xlarge", 0, 8).InstanceType}},
		Subnets: []Subnet{{Zone: fit.Zone{Name: "a"}}}, Offers: []Offer{offer("p5en.48xlarge", 8, 10), offer("g5.xlarge", 1, 4)},
	})
	require.NoError(t, err)
	assert.Equal(t, "g5.xlarge", sizes[0].Name)
}
