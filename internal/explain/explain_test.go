package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
)

const chart = `---
# Source: chart/templates/nothing.yaml
---
apiVersion: v1
kind: Service
metadata: {name: web}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {template: &pod {spec: {containers: [{name: main}]}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: not-a-batch-job}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Pod, metadata: {generateName: once-}, spec: {containers: [{name: main}], future: true}}
  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: nightly}
    spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: main}]}}}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  template: {spec: {containers: [{name: main}]}}
  volumeClaimTemplates: [{metadata: {name: data}}]
`

func read(t *testing.T, input string) *Manifests {
	t.Helper()
	m := &Manifests{Namespace: "default"}
	require.NoError(t, m.Read(strings.NewReader(input)))
	return m
}

func TestReadFindsEveryPod(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(chart)
	require.NoError(t, err)
	for _, input := range []string{chart, "\ufeff" + strings.ReplaceAll(chart, "\n", "\r\n"), utf16, strings.ReplaceAll(chart, "\n", "\r"), strings.ReplaceAll(chart, "---", "--- # next")} {
		subjects := read(t, input).Subjects
		var names []string
		for _, s := range subjects {
			names = append(names, s.Kind+" "+s.Pod.Namespace+"/"+s.Pod.Name)
		}
		require.Equal(t, []string{"Deployment shop/web", "Pod default/once-", "CronJob default/nightly", "StatefulSet default/db"}, names)
		assert.Equal(t, "data-db-0", subjects[3].Pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName)
	}
	const pod = `{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{}]}}`
	assert.Len(t, read(t, "\ufeff"+pod+"\r\n"+pod).Subjects, 2)
}

func TestReadNamesWhatIsWrong(t *testing.T) {
	for input, want := range map[string]string{
		"kind: Pod\nspec: {}":    "document 1: not a Kubernetes object",
		"---\n# nothing\n":       "no objects",
		"Error: no such chart":   "not a Kubernetes object",
		chart + "---\n\tkind: [": "document 7",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\ncontainers: [{}]":                           "Pod a: its pod has no containers",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{}], nodeSelector: {a: true}}": "nodeSelector",
		strings.Repeat("#", maxFileSize+1): "64 MiB",
	} {
		assert.ErrorContains(t, (&Manifests{}).Read(strings.NewReader(input)), want, "%.60s", input)
	}
}

func TestClaimsInTheInputCount(t *testing.T) {
	m := read(t, `
apiVersion: v1
kind: Pod
spec: {containers: [{}], resourceClaims: [{resourceClaimTemplateName: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com}}]}}}
`)
	cfg, err := config.Parse([]byte("pools: [{name: dra, match: [{deviceClasses: [gpu.nvidia.com]}]}]"))
	require.NoError(t, err)
	assert.Equal(t, "dra", Explainer{Config: cfg, Cluster: m.Over(routing.Cluster{})}.Explain(m.Subjects)[0].Pool)
}

func TestVerdicts(t *testing.T) {
	const (
		zone  = "topology.kubernetes.io/zone"
		large = `{labels: {` + zone + `: a}, allocatable: {cpu: 8, pods: 9}}`
		small = `{labels: {` + zone + `: a}, allocatable: {cpu: 1, pods: 9}}`
		in    = `allocatable: {cpu: 8, pods: 9}, zones: `
	)
	m := read(t, "{apiVersion: v1, kind: Pod, spec: {nodeSelector: {"+zone+": a}, containers: [{resources: {limits: {cpu: 2}}}]}}")
	for name, c := range map[string]struct {
		entry                 string
		fits, wakes, stranded bool
		reason                string
	}{
		"all is well":      {"node: " + large + ", template: " + large, true, true, false, ""},
		"too small":        {"node: " + small + ", template: " + small, false, false, true, "asks for 2 cpu"},
		"a tag too high":   {"node: " + small + ", template: " + large, false, true, true, "in vain. To fix: put the true value in the node group's tag"},
		"a tag too low":    {"node: " + large + ", template: " + small, true, false, true, "node-template/resources/cpu"},
		"full and running": {"node: " + large + ", template: " + large + ", ready: true, stuckReason: AtMaximum, stuck: at its maximum", true, false, false, "at its maximum"},
		"the first zone":   {"node: {" + in + "[{name: a}, {name: b}]}, template: " + large, true, true, false, "may start in a zone"},
		"a later zone": {"node: {" + in + "[{name: b}, {name: a}]}, template: " + strings.Replace(large, ": a", ": b", 1),
			true, false, true, "use one group for each zone"},
	} {
		t.Run(name, func(t *testing.T) {
			inv := &inventory.Inventory{Time: time.Now()}
			require.NoError(t, yaml.Unmarshal([]byte("[{name: g, kind: group, "+c.entry+"}]"), &inv.Entries))
			report := Explainer{Config: config.Default(), Inventory: inv, Now: inv.Time}.Explain(m.Subjects)
			verdict := report[0].Groups[0]
			assert.Equal(t, []bool{c.fits, c.wakes, c.stranded}, []bool{verdict.Fits, verdict.Wakes, report.Stranded()})
			assert.Contains(t, verdict.Reason, c.reason)
			for line := range strings.Lines(report.Text()) {
				assert.LessOrEqual(t, len(line), text.Width+1, line)
			}
		})
	}
}

func TestAnEndlessQuantityIsRefusedByName(t *testing.T) {
	const endless = "1e-999999999"
	for spec, want := range map[string]string{
		`"containers": [{"resources": {"requests": {"cpu": "` + endless + `"}}}]`:                        "requests.cpu",
		`"containers": [{"resources": {"limits": {"memory": ` + endless + `}}}]`:                         "limits.memory",
		`"containers": [{"env": [{"valueFrom": {"resourceFieldRef": {"divisor": "` + endless + `"}}}]}]`: "resourceFieldRef.divisor",
		`"containers": [{}], "volumes": [{"emptyDir": {"sizeLimit": "` + endless + `"}}]`:                "emptyDir.sizeLimit",
		`"containers": [{}], "overhead": {"cpu": "lots"}`:                                                "overhead.cpu",
	} {
		assert.ErrorContains(t, (&Manifests{}).Read(strings.NewReader(`{"apiVersion": "v1", "kind": "Pod", "spec": {`+spec+`}}`)), want)
	}
	// A commit's hash can look just the same.
	m := read(t, `{apiVersion: v1, kind: Pod, metadata: {labels: {limits: "12e34567"}}, spec: {containers: [{env: [{value: "12e34567"}]}]}}`)
	assert.Len(t, m.Subjects, 1)
}
