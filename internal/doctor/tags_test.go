package doctor

import (
	"fmt"
	"strings"
	"testing"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/tagplan"
	"github.com/nodewake/nodewake/test/rig"
)

func TestTagsDrift(t *testing.T) {
	runScenarios(t, "tags-drift", []scenario{
		{"synced", func(*world) {}, "", ""},
		{"never synced", func(w *world) { unsync(w.gpu) }, "warning gpu-a", "nodewake sync --once --cluster prod --region us-east-1"},
		{"a label has gone", func(w *world) { delete(w.gpu.Nodegroup.Labels, "usage") }, "warning gpu-a", "remove label/usage"},
		{"a pod waits for a tag", func(w *world) {
			unsync(w.gpu)
			w.route(w.addPod("ml", nil, rig.Resources{"nvidia.com/gpu": "1", "ephemeral-storage": "1Gi"}))
		}, "error gpu-a", "does not wake for ml/pod-2"},
		{"excluded", func(w *world) { unsync(w.gpu); w.configure(healthyPools + "sync: {exclude: [gpu-*]}") }, "", ""},
		{"audit mode", func(w *world) { unsync(w.gpu); w.configure(healthyPools + "mode: audit") }, "info gpu-a", "mode: enforce"},
		{"a sync by hand would use another config", func(w *world) {
			unsync(w.gpu)
			w.ConfigFrom = "infra"
		}, "warning gpu-a", "kubectl -n infra logs"},
		{"a garbled marker", func(w *world) { w.gpu.Tags[tagplan.MarkerKey] = "?" }, "warning gpu-a", "garbled"},
	})
}

func TestStaleTags(t *testing.T) {
	// tag writes a tag as someone who came before nodewake.
	tag := func(key, value string, first ...func(*world)) func(*world) {
		return func(w *world) {
			for _, change := range first {
				change(w)
			}
			unsync(w.gpu)
			w.gpu.Tags[autoscaler.TemplatePrefix+key] = value
			w.sync()
		}
	}
	withNode := func(w *world) { w.join(w.gpu, oneGPU).Labels["rack"] = "r1" }
	customAMI := func(w *world) { w.gpu.Nodegroup.AmiType = ekstypes.AMITypesCustom }
	runScenarios(t, "stale-tag", []scenario{
		{"only nodewake's tags", func(*world) {}, "", ""},
		{"a declared label", tag("label/usage", "gpu"), "", ""},
		{"a garbled tag that a sync repairs", tag("taint/dedicated", "gpu"), "", ""},
		{"a true count", tag("resources/nvidia.com/gpu", "1"), "", ""},
		{"the size of the disk", tag("resources/ephemeral-storage", "20Gi"), "", ""},
		{"a good option", tag("autoscaling-options/scaledownunneededtime", "5m"), "", ""},
		{"a label that a node shows", tag("label/rack", "r1", withNode), "", ""},
		{"a misspelt kind", tag("labels/a", "x"), "warning gpu-a", `should be "k8s.io/cluster-autoscaler/node-template/label/a"`},
		{"a taint without its effect", tag("taint/old", "true"), "warning gpu-a", "malformed"},
		{"no quantity", tag("resources/example.com/a", "many"), "warning gpu-a", "not a quantity"},
		{"an unbacked label", tag("label/team", "ml"), "warning gpu-a",
			"delete-tags --tags ResourceId=eks-gpu-a,ResourceType=auto-scaling-group,Key=k8s.io/cluster-autoscaler/node-template/label/team"},
		{"a label that a node contradicts", tag("label/rack", "r2", withNode), "warning gpu-a", `nodes have "r1"`},
		{"the wrong architecture", tag("label/kubernetes.io/arch", "arm64"), "warning gpu-a", `"amd64"`},
		{"one zone of several", tag("label/topology.kubernetes.io/zone", "us-east-1a", func(w *world) {
			w.gpu.Zones = append(w.gpu.Zones, fit.Zone{Name: "us-east-1b"})
		}), "warning gpu-a", "several"},
		{"an unbacked taint", tag("taint/old", "x:NoSchedule"), "error gpu-a", "does not wake"},
		{"an unbacked taint beside a live node", tag("taint/old", "x:NoSchedule", withNode), "warning gpu-a", "no taint"},
		{"another vendor's device", tag("resources/amd.com/gpu", "1"), "warning gpu-a", "matches nothing"},
		{"more GPUs than a node shows", tag("resources/nvidia.com/gpu", "4", withNode), "warning gpu-a", "a node has 1"},
		{"more disk than there is", tag("resources/ephemeral-storage", "100Gi"), "warning gpu-a", "17Gi"},
		{"GPUs that may be shared", tag("resources/nvidia.com/gpu", "4"), "info gpu-a", "no node to compare with"},
		{"a label that discovery may add", tag("label/nvidia.com/gpu.product", "A10G"), "info gpu-a", "gpu.product"},
		{"a taint that user data may set", tag("taint/old", "x:NoSchedule", customAMI), "info gpu-a", "taint/old"},
		{"an excluded group", tag("label/team", "ml", func(w *world) {
			w.configure(healthyPools + "sync: {exclude: [gpu-a]}")
		}), "info gpu-a", "label/team"},
		{"text that a shell would run", tag("label/$(x),'y", "z"), "warning gpu-a",
			`--tags '{"Key":"k8s.io/cluster-autoscaler/node-template/label/$(x),'\''y",`},
		{"a misspelling on the node group", func(w *world) {
			w.gpu.Nodegroup.Tags = map[string]string{autoscaler.TemplatePrefix + "resource/cpu": "1"}
		}, "warning gpu-a", "untag-resource"},
	})
}

func TestMisspelling(t *testing.T) {
	for tag, want := range map[string]string{
		"k8s.io/cluster-autoscaler/node-template/label/a":         "",
		"k8s.io/cluster-autoscaler/enabled":                       "",
		"k8s.io/cluster-autoscaler/label":                         "",
		"k8s.io/cluster-autoscaler/node-templates-prod-cluster":   "",
		"kubernetes.io/cluster/label/x":                           "",
		"example.com/node-template/label/a":                       "",
		"k8s.io/cluster-autoscaler/node-template/resource/cpu":    "node-template/resources/cpu",
		"k8s.io/cluster-autoscaler/node-template/Taints/a.io/b":   "node-template/taint/a.io/b",
		"k8s.io/cluster-autoscaler/node_template/lable/a":         "node-template/label/a",
		"k8s.io/clusterautoscaler/nodetemplate/label/a":           "node-template/label/a",
		"k8s.io/cluster-autoscaler/label/a":                       "node-template/label/a",
		"kubernetes.io/cluster-autoscaler/node-template/label/a":  `be "k8s.io/`,
		"k8s.io/cluster-autoscaler/node-template/annotation/a":    "After node-template/",
		"k8s.io/cluster-autoscaler/node-template/nvidia.com/gpu/": "After node-template/",
	} {
		if got := misspelling(tag); want == "" {
			assert.Empty(t, got, tag)
		} else {
			assert.Contains(t, got, want, tag)
		}
	}
}

func TestTagBudget(t *testing.T) {
	fill := func(tags int) func(*world) {
		return func(w *world) {
			unsync(w.gpu)
			for i := range tags {
				w.gpu.Tags[fmt.Sprint("cost-", i)] = "x"
			}
		}
	}
	runScenarios(t, "tag-budget", []scenario{
		{"room to spare", fill(30), "", ""},
		{"no room", fill(42), "warning gpu-a", "resources/ephemeral-storage"},
		{"a key that is too long", func(w *world) { w.gpu.Nodegroup.Labels[strings.Repeat("a", 25)+".io/"+strings.Repeat("b", 60)] = "x" },
			"warning gpu-a", "longer than 128"},
		{"two effects for a key", func(w *world) { addTaint(w.gpu, "dedicated=gpu", ekstypes.TaintEffectNoExecute) }, "info gpu-a", "one effect"},
	})
}
