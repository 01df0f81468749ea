package nodemodel

import (
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/cloud"
)

func TestAnImageLacksADriverOnlyWhereThatIsCertain(t *testing.T) {
	const nvidia, neuron = accelerator.NvidiaGPU, accelerator.Neuron
	for _, c := range []struct {
		amiType   ekstypes.AMITypes
		device    corev1.ResourceName
		daemonSet string
		lacks     bool
	}{
		{"AL2023_x86_64_STANDARD", nvidia, "", true},
		{"AL2023_x86_64_NEURON", nvidia, "", true},
		{"AL2023_x86_64_NVIDIA", neuron, "", true},
		{"BOTTLEROCKET_ARM_64", nvidia, "nvidia-driver-daemonset", true},
		{"AL2023_x86_64_STANDARD", nvidia, "nvidia-driver-daemonset", false},
		{"AL2023_ARM_64_NVIDIA", nvidia, "", false},
		{"AL2_x86_64_GPU", neuron, "", false},
		{"BOTTLEROCKET_x86_64", neuron, "", false},
		{"CUSTOM", nvidia, "", false},
	} {
		plugins := NewPlugins([]*appsv1.DaemonSet{{ObjectMeta: metav1.ObjectMeta{Name: c.daemonSet}}})
		group := &cloud.Group{Nodegroup: &ekstypes.Nodegroup{AmiType: c.amiType}}
		assert.Equal(t, c.lacks, plugins.ImageWithoutDriver(group, c.device) != "", "%+v", c)
	}
}
