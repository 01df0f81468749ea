package nodemodel

import (
	"fmt"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/test/rig"
)

const (
	gpu       = accelerator.NvidiaGPU
	slice     = "nvidia.com/mig-1g.5gb"
	hugePages = "hugepages-2Mi"
	dongle    = "example.com/dongle"
)

// gpuGroup returns a group of a type with 8 vCPUs, 32 GiB, 58 pod addresses and 4 GPUs.
func gpuGroup() *cloud.Group {
	return &cloud.Group{
		Name:      "gpu",
		Nodegroup: &ekstypes.Nodegroup{AmiType: ekstypes.AMITypesAl2023X8664Nvidia, Labels: map[string]string{}},
		ASG:       &asgtypes.AutoScalingGroup{},
		Types: []*cloud.InstanceType{{
			Name: "g.large", VCPUs: 8, MemoryMiB: 32768, Interfaces: 4, AddressesPerInterface: 15, Nitro: true, InstanceStoreGB: 450,
			WholeGPUs: 4, Accelerators: map[corev1.ResourceName]int64{gpu: 4},
		}},
	}
}

// observe gives the model settled nodes with these resources, from the oldest.
func observe(m *Model, capacities ...rig.Resources) {
	m.Group.ASG.Instances, m.SettledNodes, m.SampleNodes = nil, nil, nil
	nodes := Nodes{}
	for i, capacity := range capacities {
		id := fmt.Sprint("i-", i)
		nodes[id] = rig.Node{Capacity: capacity}.Object()
		nodes[id].CreationTimestamp = metav1.Unix(int64(i+1), 0)
		m.Group.ASG.Instances = append(m.Group.ASG.Instances, asgtypes.Instance{InstanceId: &id, InstanceType: &m.Group.Type().Name})
	}
	m.Observe(nodes, time.Now())
}

// assertOffers checks some resources of the model's node. One that it should not have is "0".
func assertOffers(t *testing.T, want rig.Resources, m *Model) {
	t.Helper()
	got, allocatable := rig.Resources{}, m.Node().Allocatable
	for name := range want {
		got[name] = new(allocatable[name]).String()
	}
	assert.Equal(t, want, got)
}

func TestDerivedResources(t *testing.T) {
	const bottlerocket, custom = ekstypes.AMITypesBottlerocketX8664, ekstypes.AMITypesCustom
	for name, c := range map[string]struct {
		ami    ekstypes.AMITypes
		launch cloud.Launch
		want   rig.Resources
	}{
		"Amazon Linux": {want: rig.Resources{"cpu": "7910m", "memory": "31775Mi", "pods": "110", "ephemeral-storage": "17Gi", gpu: "4"}},
		"Windows":      {ami: ekstypes.AMITypesWindowsCore2022X8664, want: rig.Resources{"cpu": "8", "memory": "32268Mi", WindowsAddress: "14"}},
		"a custom AMI": {ami: custom, want: rig.Resources{"cpu": "8", "memory": "32Gi", "ephemeral-storage": "0"}},
		"Bottlerocket's data volume": {ami: bottlerocket, launch: cloud.Launch{VolumesGiB: map[string]int64{"/dev/xvda": 300, "/dev/xvdb": 100}},
			want: rig.Resources{"cpu": "7910m", "ephemeral-storage": "89Gi"}},
		"own kubelet settings": {launch: cloud.Launch{MayConfigureKubelet: true}, want: rig.Resources{"cpu": "8", "memory": "32Gi"}},
		"local disks": {launch: cloud.Launch{MayConfigureKubelet: true, MayUseInstanceStore: true},
			want: rig.Resources{"ephemeral-storage": "385215Mi"}},
		"no EFA":              {want: rig.Resources{EFA: "0", hugePages: "0"}},
		"EFA":                 {launch: cloud.Launch{EFAInterfaces: 2}, want: rig.Resources{EFA: "2", hugePages: "10256Mi"}},
		"EFA on a custom AMI": {ami: custom, launch: cloud.Launch{EFAInterfaces: 1}, want: rig.Resources{hugePages: "10256Mi"}},
		"EFA on Bottlerocket": {ami: bottlerocket, launch: cloud.Launch{EFAInterfaces: 1}, want: rig.Resources{EFA: "1", hugePages: "0"}},
	} {
		t.Run(name, func(t *testing.T) {
			g := gpuGroup()
			g.Launch, g.OwnLaunch, g.Nodegroup.LaunchTemplate = &c.launch, &c.launch, &ekstypes.LaunchTemplateSpecification{}
			if c.ami != "" {
				g.Nodegroup.AmiType = c.ami
			}
			assertOffers(t, c.want, New(g))
		})
	}
}

func TestLearningFromOneSetOfNodesAfterAnother(t *testing.T) {
	type nodes = []rig.Resources
	for name, c := range map[string]struct {
		history []nodes
		want    rig.Resources
	}{
		"a first node counts": {[]nodes{{{"memory": "20Gi", slice: "28"}}}, rig.Resources{"memory": "20Gi", gpu: "0", slice: "28"}},
		"a later, smaller one does not": {[]nodes{{{"memory": "30Gi", gpu: "4"}}, {{"memory": "20Gi", slice: "28"}}},
			rig.Resources{"memory": "30Gi", gpu: "4"}},
		"a later, larger one does":       {[]nodes{{{"pods": "20"}}, {{"pods": "58"}}}, rig.Resources{"pods": "58"}},
		"above derived, the latest":      {[]nodes{{{gpu: "16"}}, {{gpu: "8"}}}, rig.Resources{gpu: "8"}},
		"but never below what both had":  {[]nodes{{{gpu: "16"}}, {{slice: "28"}}}, rig.Resources{gpu: "4"}},
		"slices outlast a failed plugin": {[]nodes{{{slice: "28"}}, {{}}}, rig.Resources{slice: "28"}},
		"but not whole GPUs":             {[]nodes{{{slice: "28"}}, {{gpu: "4"}}}, rig.Resources{slice: "0", gpu: "4"}},
		"a lost GPU is ignored":          {[]nodes{{{gpu: "3"}}}, rig.Resources{gpu: "4"}},
		"a patch on an older node":       {[]nodes{{{dongle: "1"}, {}}}, rig.Resources{dongle: "0"}},
		"a new plugin on the newest":     {[]nodes{{{}, {dongle: "1"}}}, rig.Resources{dongle: "1"}},
		"a plugin that is down on one":   {[]nodes{{{dongle: "1"}, {dongle: "0"}}}, rig.Resources{dongle: "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := New(gpuGroup())
			for _, nodes := range c.history {
				observe(m, nodes...)
				m.Learn(config.Default())
			}
			assertOffers(t, c.want, m)
		})
	}
}

func TestWhatAChangeMakesOutdated(t *testing.T) {
	const product, family = "nvidia.com/gpu.product", "nvidia.com/gpu.family"
	for name, c := range map[string]struct {
		change    Change
		migConfig string
		lost      []string
	}{
		"none":                    {},
		"a label":                 {change: Change{Labels: true}, lost: []string{"memory", string(gpu)}},
		"a roll-out":              {change: Change{Launch: true}, lost: []string{"memory", "pods", string(gpu)}},
		"a roll-out of MIG nodes": {change: Change{Launch: true}, migConfig: "all-1g.5gb", lost: []string{"memory", "pods"}},
		"the MIG label": {change: Change{Labels: true, DeviceConfig: true}, migConfig: "all-2g.10gb",
			lost: []string{"memory", string(gpu), slice, product}},
		"the type": {change: Change{InstanceType: true}, lost: []string{"memory", "pods", string(gpu), slice, product, family}},
	} {
		m := New(gpuGroup())
		m.Group.Nodegroup.Labels[accelerator.LabelMIGConfig] = c.migConfig
		m.Learned = Values{autoscaler.LabelKey(product): "A100-MIG-1g.5gb", autoscaler.LabelKey(family): "ampere"}
		for name, count := range map[corev1.ResourceName]int64{"memory": 1 << 30, "pods": 250, gpu: 0, slice: 28} {
			m.Learned.setCount(name, count)
		}
		before := overlay(m.Learned)
		m.DropOutdated(c.change)
		var lost []string
		for key := range before {
			if _, stays := m.Learned[key]; !stays {
				lost = append(lost, key.Name)
			}
		}
		assert.ElementsMatch(t, c.lost, lost, name)
	}
}

func TestWhereAPluginCanRun(t *testing.T) {
	plugin := rig.DevicePlugin
	selective := plugin("nvidia-device-plugin")
	selective.Spec.Template.Spec.NodeSelector["feature.node.kubernetes.io/pci-10de.present"] = "true"
	for name, c := range map[string]struct {
		daemonSets []*appsv1.DaemonSet
		device     corev1.ResourceName
		ami        ekstypes.AMITypes
		want       PluginState
	}{
		"the vendor's":         {daemonSets: []*appsv1.DaemonSet{plugin("nvidia-device-plugin")}, device: slice, want: PluginRuns},
		"another vendor's":     {daemonSets: []*appsv1.DaemonSet{plugin("neuron-device-plugin")}, device: gpu, want: PluginMissing},
		"for other types":      {daemonSets: []*appsv1.DaemonSet{plugin("nvidia-device-plugin", "p.large")}, device: gpu, want: PluginBlocked},
		"in the AMI":           {device: gpu, ami: ekstypes.AMITypesBottlerocketX8664Nvidia, want: PluginRuns},
		"EFA's is not":         {device: EFA, ami: ekstypes.AMITypesBottlerocketX8664Nvidia, want: PluginMissing},
		"EFA's":                {daemonSets: []*appsv1.DaemonSet{plugin("aws-efa-k8s-device-plugin")}, device: EFA, want: PluginRuns},
		"a label is missing":   {daemonSets: []*appsv1.DaemonSet{selective}, device: gpu, want: PluginBlocked},
		"discovery adds it":    {daemonSets: []*appsv1.DaemonSet{selective, plugin("nfd-worker")}, device: gpu, want: PluginRuns},
		"an operator's, later": {daemonSets: []*appsv1.DaemonSet{plugin("gpu-operator-nfd-worker")}, device: gpu, want: PluginExpected},
	} {
		g := gpuGroup()
		if c.ami != "" {
			g.Nodegroup.AmiType = c.ami
		}
		assert.Equal(t, c.want, NewPlugins(c.daemonSets).Check(New(g), c.device).State, name)
	}
}
