package explain

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/workload"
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
kind: Queue
metadata: {name: no-pods}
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

func add(m *Manifests, input string) error {
	file, err := ReadFile("input.yaml", strings.NewReader(input))
	if err != nil {
		return err
	}
	return m.Add(file)
}

func read(t *testing.T, input string) *Manifests {
	t.Helper()
	m := &Manifests{Namespace: "default"}
	require.NoError(t, add(m, input))
	return m
}

func TestReadFindsEveryPod(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(chart)
	require.NoError(t, err)
	for _, input := range []string{
		chart, "\ufeff" + strings.ReplaceAll(chart, "\n", "\r\n"), utf16,
		strings.ReplaceAll(chart, "\n", "\r"), strings.ReplaceAll(chart, "---", "--- # next"),
		strings.ReplaceAll(chart, "---\napiVersion", "---\n\ufeffapiVersion"),
	} {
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
		strings.Repeat("#", workload.MaxFileSize+1):                                                         "64 MiB",
	} {
		assert.ErrorContains(t, add(&Manifests{}, input), want, "%.60s", input)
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

func TestAnEndlessQuantityIsRefusedByName(t *testing.T) {
	const endless = "1e-999999999"
	for spec, want := range map[string]string{
		`"containers": [{"resources": {"requests": {"cpu": "` + endless + `"}}}]`:                            "requests.cpu",
		`"containers": [{"resources": {"limits": {"memory": ` + endless + `}}}]`:                             "limits.memory",
		`"containers": [{}], "volumes": [{"downwardAPI": {"items": [{"a": {"divisor": ` + endless + `}}]}}]`: "a.divisor",
		`"containers": [{}], "volumes": [{"emptyDir": {"sizeLimit": "` + endless + `"}}]`:                    "emptyDir.sizeLimit",
		`"containers": [{}], "overhead": {"cpu": "lots"}`:                                                    "overhead.cpu",
	} {
		assert.ErrorContains(t, add(&Manifests{}, `{"apiVersion": "v1", "kind": "Pod", "spec": {`+spec+`}}`), want)
	}
	// A commit's hash can look just the same.
	m := read(t, `{apiVersion: v1, kind: Pod, metadata: {labels: {limits: "12e34567"}}, spec: {containers: [{env: [{value: "12e34567"}]}]}}`)
	assert.Len(t, m.Subjects, 1)
}
