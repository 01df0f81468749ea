package e2e

import (
	"regexp"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

func TestDerivationOnEveryInstanceType(t *testing.T) {
	t.Parallel()
	types, err := (&cloud.Clients{EC2: newAWS(t).EC2}).InstanceTypesLike(t.Context(), []string{"*"})
	require.NoError(t, err)
	require.Greater(t, len(types), 800)
	model := func(it *cloud.InstanceType, ami ekstypes.AMITypes) *nodemodel.Model {
		return nodemodel.New(&cloud.Group{Name: "group", Types: []*cloud.InstanceType{it}, Nodegroup: &ekstypes.Nodegroup{AmiType: ami}})
	}

	accelerated := regexp.MustCompile(`^((g|gr|p|inf|trn)\d|dl1)`)
	byName := map[string]*cloud.InstanceType{}
	for _, it := range types {
		byName[it.Name] = it
		if accelerated.MatchString(it.Name) {
			assert.NotEmpty(t, it.Accelerators, it.Name)
		}
		for _, ami := range append(ekstypes.AMITypesCustom.Values(), "FROM_THE_FUTURE") {
			m := model(it, ami)
			for key, value := range m.Derived {
				require.NoError(t, autoscaler.Check(key, value), "%s on %s", it.Name, ami)
			}
			has := m.Node().Allocatable
			cpu, memory, pods := has.Cpu().MilliValue(), has.Memory().Value()>>20, has.Pods().Value()
			sane := cpu <= it.VCPUs*1000 && cpu >= it.VCPUs*940 && pods >= 4 && pods <= 250 &&
				memory > 0 && memory <= it.MemoryMiB && (it.MemoryMiB < 8192 || memory > it.MemoryMiB*3/4)
			require.True(t, sane, "%s on %s: %dm, %dMi, %d pods", it.Name, ami, cpu, memory, pods)
		}
	}

	const linux = ekstypes.AMITypesAl2023X8664Standard
	for _, c := range []struct {
		instanceType string
		ami          ekstypes.AMITypes
		resource     corev1.ResourceName
		want         string
	}{
		{"m5.large", linux, "cpu", "1930m"},
		{"m5.4xlarge", linux, "cpu", "15890m"},
		{"m5.24xlarge", linux, "cpu", "95690m"},
		{"m5.large", linux, "memory", "7518Mi"},
		{"m5.4xlarge", linux, "memory", "62607Mi"},
		{"m5.4xlarge", ekstypes.AMITypesBottlerocketX8664, "memory", "63971Mi"},
		{"m5.4xlarge", ekstypes.AMITypesCustom, "memory", "64Gi"},
		{"m5.large", ekstypes.AMITypesWindowsCore2022X8664, "memory", "7692Mi"},
		{"m5.large", ekstypes.AMITypesWindowsCore2022X8664, "ephemeral-storage", "45Gi"},
		{"m5.large", ekstypes.AMITypesWindowsCore2022X8664, "vpc.amazonaws.com/PrivateIPv4Address", "9"},
		{"m5.large", linux, "pods", "110"},
		{"m5.metal", linux, "pods", "250"},
		{"m4.large", linux, "pods", "20"},
		{"p5.48xlarge", linux, "memory", "2095697Mi"},
		{"trn1.32xlarge", linux, "aws.amazon.com/neuroncore", "32"},
	} {
		got := model(byName[c.instanceType], c.ami).Node().Allocatable[c.resource]
		assert.Equal(t, c.want, got.String(), "%+v", c)
	}
}
