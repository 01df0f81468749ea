package autoscaler

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
)

func TestTemplateReadsTagsAsTheAutoscalerDoes(t *testing.T) {
	group := Group{InstanceType: "g4ad.xlarge", Architecture: "amd64", VCPUs: 4, MemoryMiB: 16384, GPUs: 1, Zone: "us-east-1b",
		Tags: map[string]string{
			"eks:cluster-name": "prod", "eks:nodegroup-name": "amd",
			TemplatePrefix + "label/kubernetes.io/os":             "windows",
			"x-" + TemplatePrefix + "label/anywhere":              "yes",
			TemplatePrefix + "label/team":                         "old",
			TemplatePrefix + "taint/valid":                        ":NoExecute",
			TemplatePrefix + "taint/no-value":                     "NoSchedule",
			TemplatePrefix + "taint/eks-spelling":                 "x:NO_SCHEDULE",
			TemplatePrefix + "taint/node.kubernetes.io/not-ready": ":NoSchedule",
			TemplatePrefix + "resources/cpu":                      "3920m",
			TemplatePrefix + "resources/memory":                   "16GB",
		}}
	node := group.Template()
	assert.Subset(t, node.Labels, map[string]string{
		"kubernetes.io/os": "windows", "anywhere": "yes", "team": "old", "nodegroup-name": "amd",
		"topology.kubernetes.io/region": "us-east-1", "failure-domain.beta.kubernetes.io/zone": "us-east-1b",
	})
	assert.Equal(t, []corev1.Taint{{Key: "valid", Effect: corev1.TaintEffectNoExecute}}, node.Taints)
	assert.Equal(t, "3920m", node.Allocatable.Cpu().String())
	assert.Equal(t, "16Gi", node.Allocatable.Memory().String(), "a bad quantity is dropped")
	assert.Equal(t, "1", node.Allocatable.Name(accelerator.NvidiaGPU, "").String(), "GPUs of every maker count as NVIDIA's")

	group.Nodegroup = &Nodegroup{
		Labels: map[string]string{"team": "new"},
		Taints: []corev1.Taint{{Key: "declared", Effect: corev1.TaintEffectNoSchedule}},
		Tags:   map[string]string{TemplatePrefix + "resources/cpu": "3", TemplatePrefix + "label/unread": "yes"},
	}
	node = group.Template()
	assert.Equal(t, "new", node.Labels["team"])
	assert.NotContains(t, node.Labels, "unread")
	assert.Len(t, node.Taints, 2)
	assert.Equal(t, "3", node.Allocatable.Cpu().String())

	delete(group.Tags, "eks:cluster-name")
	assert.Equal(t, "old", group.Template().Labels["team"], "without its identity the group is not looked up in EKS")
}

func TestCheck(t *testing.T) {
	longest := strings.Repeat("a", 18) + "/" + strings.Repeat("b", 63)
	for _, c := range []struct {
		key         Key
		value, want string
	}{
		{LabelKey(longest), "x", ""},
		{LabelKey("a" + longest), "x", "longer than 128"},
		{LabelKey("nodegroup-name"), "x", "identity"},
		{LabelKey("a b"), "x", "not a valid Kubernetes name"},
		{LabelKey("a"), "x y", "not a valid label value"},
		{Key{Taint, "a"}, ":NoSchedule", ""},
		{Key{Taint, "a"}, "true", "VALUE:NoSchedule"},
		{ResourceKey("memory"), "8GB", "not a quantity"},
		{Key{Option, "scaledownunneededtime"}, "2m", ""},
		{Key{Option, "scaledownunneededtime"}, "2", "duration"},
		{Key{Option, "scaledownunneeded"}, "2m", "no option"},
	} {
		if err := Check(c.key, c.value); c.want == "" {
			assert.NoError(t, err, c.key)
		} else {
			assert.ErrorContains(t, err, c.want, c.key)
		}
	}
}
