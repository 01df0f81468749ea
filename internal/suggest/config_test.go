package suggest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/doctor"
	"github.com/nodewake/nodewake/test/sample"
)

// managed returns a group with a device, which may be empty. A trait is a label such as a=b, or a taint such as !a=b.
func managed(name string, device corev1.ResourceName, traits ...string) *cloud.Group {
	ng := &ekstypes.Nodegroup{AmiType: ekstypes.AMITypesAl2023X8664Standard, Labels: map[string]string{}}
	for _, trait := range traits {
		key, value, _ := strings.Cut(trait, "=")
		if key, isTaint := strings.CutPrefix(key, "!"); isTaint {
			ng.Taints = append(ng.Taints, ekstypes.Taint{Key: &key, Value: &value, Effect: ekstypes.TaintEffectNoSchedule})
		} else {
			ng.Labels[key] = value
		}
	}
	t := &cloud.InstanceType{Name: "x1.large", Architecture: "amd64", VCPUs: 4, MemoryMiB: 16384}
	if device != "" {
		t.Accelerators = map[corev1.ResourceName]int64{device: 1}
	}
	return &cloud.Group{Name: name, Nodegroup: ng, ASG: &asgtypes.AutoScalingGroup{MaxSize: new(int32(5))}, Types: []*cloud.InstanceType{t}}
}

func with(g *cloud.Group, change func(*cloud.Group)) *cloud.Group {
	change(g)
	return g
}

func snapshotOf(groups ...*cloud.Group) *cluster.Snapshot {
	return cluster.New(cluster.Facts{Request: cluster.Request{Config: config.Default()}, NodeGroups: cluster.ReadOf(groups, nil)})
}

func suggested(t *testing.T, groups []*cloud.Group) (*config.Config, string) {
	t.Helper()
	snapshot := snapshotOf(groups...)
	snapshot.Autoscaler.Flags = autoscaler.ParseFlags([]string{"--startup-taint=example.com/warming"})
	written, err := Config("007", snapshot, nil)
	require.NoError(t, err)
	cfg, err := config.Parse([]byte(written))
	require.NoError(t, err, written)
	require.Equal(t, "007", cfg.Cluster)
	return cfg, written
}

// brief spells a pool as "name match {selector} tolerations".
func brief(pool config.Pool) string {
	words := []string{pool.Name}
	for _, match := range pool.Match {
		words = append(words, fmt.Sprint(append(match.Resources, match.Namespaces...)))
	}
	words = append(words, "{"+labels.Set(pool.NodeSelector).String()+"}")
	for _, toleration := range pool.Tolerations {
		words = append(words, strings.TrimSuffix(toleration.Key+"="+toleration.Value, "="))
	}
	return strings.Join(words, " ")
}

func TestPools(t *testing.T) {
	const gpu = accelerator.NvidiaGPU
	selfManaged := func(tags map[string]string) func(*cloud.Group) {
		return func(g *cloud.Group) { g.Nodegroup, g.Tags = nil, tags }
	}
	for _, tc := range []struct {
		name   string
		groups []*cloud.Group
		want   []string
	}{
		{"no groups", nil, nil},
		{"plain groups need no pool", []*cloud.Group{managed("web", "", "team=web")}, nil},
		{"a pool for each vendor, before the system's", []*cloud.Group{
			managed("core", "", "role=core", "!CriticalAddonsOnly=true"),
			managed("inf", accelerator.Neuron, "chip=inf2", "!aws.amazon.com/neuron=true"),
			managed("amd", accelerator.AMDGPU, "usage=gpu", "maker=amd"), managed("a10", gpu, "usage=gpu", "maker=nvidia", "!dedicated=gpu"),
		}, []string{
			"gpu [nvidia.com/*] {maker=nvidia} dedicated=gpu", "amd-gpu [amd.com/*] {maker=amd}",
			"neuron [aws.amazon.com/neuron*] {chip=inf2} aws.amazon.com/neuron", "system [kube-system] {role=core} CriticalAddonsOnly",
		}},
		{"several groups share a pool", []*cloud.Group{
			managed("a", gpu, "env=prod", "usage=gpu", "size=s", "!nvidia.com/gpu=true"),
			managed("b", gpu, "env=prod", "usage=gpu", "!nvidia.com/gpu=present"),
		}, []string{"gpu [nvidia.com/*] {usage=gpu} nvidia.com/gpu"}},
		{"two labels where one is too wide", []*cloud.Group{
			managed("g", gpu, "a=1", "b=1"), managed("x", "", "a=1"), managed("y", "", "b=1"),
		}, []string{"gpu [nvidia.com/*] {a=1,b=1}"}},
		{"a group with no usable label", []*cloud.Group{
			managed("g", gpu, "env=prod", "alpha.eksctl.io/nodegroup-name=g"), managed("web", "", "env=prod"),
		}, []string{"gpu [nvidia.com/*] {eks.amazonaws.com/nodegroup=g}"}},
		{"several of them, of which none may be shut out", []*cloud.Group{managed("a", gpu, "!x"), managed("b", gpu, "!x")}, []string{
			"gpu [nvidia.com/*] {} x", "a {eks.amazonaws.com/nodegroup=a} x", "b {eks.amazonaws.com/nodegroup=b} x",
		}},
		{"a team's GPUs stay the team's", []*cloud.Group{
			managed("all", gpu, "usage=gpu"), managed("ml", gpu, "usage=gpu", "team=ml", "!team=ml"),
		}, []string{
			"gpu [nvidia.com/*] {usage=gpu}", "ml {team=ml} team=ml",
		}},
		{"even where every group is some team's", []*cloud.Group{
			managed("ml", gpu, "team=ml", "!team=ml"), managed("ads", gpu, "team=ads", "!team=ads"),
		}, []string{"ml {team=ml} team=ml", "ads {team=ads} team=ads"}},
		{"tainted groups are chosen by label", []*cloud.Group{
			managed("ci-a", "", "pool=ci", "!ci=yes"), managed("ci-b", "", "pool=ci", "!ci=yes"), managed("none", "", "!db"),
		}, []string{"ci {pool=ci} ci=yes", "none-2 {eks.amazonaws.com/nodegroup=none} db"}},
		{"so is Windows", []*cloud.Group{
			with(managed("win", ""), func(g *cloud.Group) { g.Nodegroup.AmiType = ekstypes.AMITypesWindowsCore2022X8664 }),
		}, []string{"win {kubernetes.io/os=windows}"}},
		{"start-up taints are not tolerated", []*cloud.Group{
			managed("a", "", "!node.cilium.io/agent-not-ready=true", "!startup-taint.cluster-autoscaler.kubernetes.io/x"),
			managed("b", "", "!cni.istio.io/not-ready"), managed("c", "", "!example.com/warming=true"),
		}, nil},
		{"kube-system is not pinned to a group's name", []*cloud.Group{
			managed("system-20260102", "", "!CriticalAddonsOnly"), managed("web", ""),
		}, []string{"system [kube-system] {} CriticalAddonsOnly"}},
		{"nor to a label that repeats it", []*cloud.Group{
			managed("system-v2", "", "nodegroup=system-v2"), managed("web", ""),
		}, []string{"system [kube-system] {}"}},
		{"a stale tag is no label", []*cloud.Group{with(managed("g", gpu), func(g *cloud.Group) {
			g.Tags = map[string]string{autoscaler.LabelKey("usage").Tag(): "gpu"}
		})}, []string{"gpu [nvidia.com/*] {eks.amazonaws.com/nodegroup=g}"}},
		{"a self-managed group has only tags", []*cloud.Group{with(managed("my asg\n: #1", ""), selfManaged(map[string]string{
			autoscaler.LabelKey("usage").Tag(): "db", autoscaler.TemplatePrefix + "taint/db": "x:NoSchedule",
		}))}, []string{"my-asg-1 {usage=db} db=x"}},
		{"a group that the provisioner has closed", []*cloud.Group{managed("g", gpu, "!"+config.ClosingTaint+"=idle")}, nil},
		{"a group that is being deleted", []*cloud.Group{
			with(managed("g", gpu), func(g *cloud.Group) { g.Nodegroup.Status = ekstypes.NodegroupStatusDeleting }),
		}, nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			cfg, written := suggested(t, tc.groups)
			var pools []string
			for _, pool := range cfg.Pools {
				pools = append(pools, brief(pool))
				assert.Equal(t, config.Required, pool.Placement)
			}
			assert.Equal(t, tc.want, pools, written)
		})
	}
}

func TestTextStaysText(t *testing.T) {
	for _, word := range []string{"true", "007", "null", "no", "on", "y", "1e3", "0x1F", "1_000", "1.10", "2026-01-02", "0o7", "NaN"} {
		cfg, written := suggested(t, []*cloud.Group{managed(word, "", word+"="+word, "!"+word+"="+word)})
		assert.Equal(t, fmt.Sprintf("%[1]s {%[1]s=%[1]s} %[1]s=%[1]s", word), brief(cfg.Pools[0]))

		// Helm reads the same text as YAML 1.1.
		var values struct{ Pools []map[string]any }
		require.NoError(t, yaml.Unmarshal([]byte(written), &values))
		assert.Equal(t, map[string]any{word: word}, values.Pools[0]["nodeSelector"])
	}
}

func TestAnUnreadGroupIsNotGuessedAt(t *testing.T) {
	unread := with(managed("g", ""), func(g *cloud.Group) { g.Partial = errors.New("denied") })
	_, err := Config("prod", snapshotOf(unread), nil)
	assert.EqualError(t, err, `node group "g": denied`)
}

func TestTheDoctorAcceptsEverySuggestion(t *testing.T) {
	traits := []string{
		"usage=gpu", "usage=system", "team=a", "team=007", "env=prod", "bad key=x",
		"!team=a", "!spot", "!nvidia.com/gpu=true", "!CriticalAddonsOnly",
	}
	for seed := range uint64(300) {
		s := sample.New(seed)
		var groups []*cloud.Group
		for i := range s.IntN(8) {
			var own []string
			for _, at := range s.Perm(len(traits))[:s.IntN(4)] {
				own = append(own, traits[at])
			}
			device := sample.Pick(s, "", "", accelerator.NvidiaGPU, accelerator.NvidiaGPU, accelerator.Neuron)
			groups = append(groups, managed(fmt.Sprint("g", i), device, own...))
		}
		cfg, written := suggested(t, groups)
		snapshot := cluster.New(cluster.Facts{Request: cluster.Request{Config: cfg}, NodeGroups: cluster.ReadOf(groups, nil)})
		for _, finding := range doctor.Judge(snapshot, &doctor.Details{}) {
			require.NotEqual(t, "pool-without-group", finding.Check, "seed %d: %s\n%s", seed, finding.Message, written)
		}
	}
}
