package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const clean = `apiVersion: nodewake.io/v1alpha1
kind: Config
cluster: prod
pools:
  - name: gpu
    match:
      - resources: ["nvidia.com/*"]
    nodeSelector: {usage: gpu, since: "2026-01-02", "42": "yes"}
    tolerations:
      - {key: dedicated, operator: Exists}
  - name: system
    match:
      - namespaces: [kube-system]
        podSelector: {matchLabels: {tier: core}}
    nodeSelector: {usage: system, since: "2026-01-02", "42": "yes"}
    tolerations:
      - {key: dedicated, operator: Exists}
`

func TestFilesAsPeopleSaveThemReadTheSame(t *testing.T) {
	want, err := Parse([]byte(clean))
	require.NoError(t, err)
	asJSON, err := json.MarshalIndent(want, "", "\t")
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)

	for name, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":               "\ufeff" + clean,
		"BOM, then comment": "\ufeff# pools\r\n---\r\n" + clean,
		"UTF-16":            utf16,
		"comments":          strings.ReplaceAll(clean, "\n", " # why\n"),
		"document markers":  "---\n# nothing\n---\n" + clean + "...\n---\n",
		"unquoted":          strings.NewReplacer(`"2026-01-02"`, "2026-01-02", `"42": "yes"`, "42: yes").Replace(clean),
		"JSON with tabs":    string(asJSON),
		"JSON with a BOM":   "\ufeff" + strings.ReplaceAll(string(asJSON), "\n", "\r\n"),
		"JSON with escapes": strings.ReplaceAll(string(asJSON), "/", `\/`),
		"anchors": `
cluster: prod
pools:
  - &first
    name: gpu
    match: [{resources: ["nvidia.com/*"]}]
    nodeSelector: &labels {usage: gpu, since: "2026-01-02", "42": "yes"}
    tolerations: [{key: dedicated, operator: Exists}]
  - name: system
    <<: *first
    match: [{namespaces: [kube-system], podSelector: {matchLabels: {tier: core}}}]
    nodeSelector: {<<: *labels, usage: system}
`,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Parse([]byte(text))
			require.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
}

func TestAWrongConfigIsRefusedByName(t *testing.T) {
	pool := func(fields string) string { return "pools: [{name: a, " + fields + "}]" }
	for text, want := range map[string]string{
		"":                              "empty",
		"# all gone":                    "empty",
		"- name: gpu":                   "want a mapping",
		"pools: [":                      "line 1",
		"mode: audit\n---\nmode: audit": "second document",
		"mode: audit\nmode: enforce":    `"mode" already defined`,
		"mode: watch":                   `mode: Unsupported value: "watch"`,
		"apiVersion: v1":                "apiVersion",
		"Pools: []":                     `unknown field "Pools"`,
		"sync: {exclude: old}":          "sync.exclude: found string, want a list",
		"sync: {exclude: ['[']}":        "sync.exclude[0]",
		"pools: [{}]":                   "pools[0].name: Required",
		"pools: [{name: none}]":         "reserved",
		"pools: [{name: a}, {name: a}]": "pools[1].name: Duplicate",

		strings.Repeat("#", MaxSize+1): "1 MiB",

		pool("nodeSelecter: {}"):                                `unknown field "pools[0].nodeSelecter"`,
		pool("nodeSelector: {gpu: true}"):                       "nodeSelector: found bool, want text (quote it)",
		pool("nodeSelector: {gpu: }"):                           "nodeSelector.gpu",
		pool("nodeSelector: {'a b': c}"):                        "pools[0].nodeSelector",
		pool("placement: pinned"):                               "pools[0].placement",
		pool("verify: maybe"):                                   "verify: found string, want true or false",
		pool("match: [{}]"):                                     "pools[0].match[0]: Required",
		pool("match: [{resources: []}]"):                        "pools[0].match[0].resources",
		pool("match: [{namespaces: [a], podSelector: }]"):       "podSelector",
		pool(`match: [{namespaces: ["a') || true"]}]`):          "pools[0].match[0].namespaces[0]",
		pool("match: [{priorityClasses: [High]}]"):              "priorityClasses[0]",
		pool("match: [{namespaces: [a]}], failurePolicy: Fail"): "resources alone",

		pool("match: [{podSelector: {matchExpressions: [{key: a, operator: In}]}}]"): "podSelector.matchExpressions[0].values",
		pool("match: [{namespaceSelector: {team: a}}]"):                              `unknown field "pools[0].match[0].namespaceSelector.team"`,

		pool("tolerations: [{value: a}]"):                                              "tolerations[0].operator",
		pool("tolerations: [{key: a, operator: Exists, value: b}]"):                    "tolerations[0].value",
		pool("tolerations: [{key: a, effect: NO_SCHEDULE}]"):                           "tolerations[0].effect",
		pool("tolerations: [{key: a, tolerationSeconds: 5}]"):                          "must be NoExecute",
		pool("tolerations: [{key: startup-taint.cluster-autoscaler.kubernetes.io/x}]"): "start-up taint",
		pool("provision: {from: a, resources: {limits: {memory: 8GB}}}"):               `memory: "8GB" is not a quantity`,
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, want, "%.80s", text)
	}
}

func TestPoolsDefaultOnlyWhenTheKeyIsAbsent(t *testing.T) {
	for text, pools := range map[string]int{"cluster: a": 2, "pools: []": 0, "pools:\n# - name: gpu": 0} {
		c, err := Parse([]byte(text))
		require.NoError(t, err)
		assert.Len(t, c.Pools, pools, text)
	}
	assert.Empty(t, Default().validate())
	for _, pool := range Default().Pools {
		assert.Equal(t, Preferred, pool.Placement, "nothing is pinned until someone writes it down")
	}
}

func TestGlobs(t *testing.T) {
	assert.True(t, Glob("nvidia.com/*").Match("nvidia.com/mig-1g.5gb"))
	assert.True(t, Glob("*gpu").Match("amd.com/gpu"))
	assert.True(t, Glob("team-[a-c]?").Match("team-b2"))
	assert.False(t, Glob("nvidia.com/*").Match("nvidiaxcom/gpu"))
	assert.False(t, Glob("kube").Match("kube-system"))

	globs, names := rapid.StringMatching(`([ab./*?-]|\[a-b\]|\[\^a\]){1,5}`), rapid.StringMatching(`[abc./-]{0,5}`)
	for seed := range 2000 {
		glob, name := Glob(globs.Example(seed)), names.Example(-seed)
		require.True(t, glob.valid(), glob)
		assert.Equal(t, regexp.MustCompile("^"+glob.Regexp()+"$").MatchString(name), glob.Match(name), "%s on %q", glob, name)
	}
}

func TestReloadKeepsTheLastGoodConfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	live, registry := NewLive(path, Default()), prometheus.NewRegistry()
	save := func(text, wantCluster string, wantValid float64) {
		t.Helper()
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			families, err := registry.Gather()
			require.NoError(t, err)
			require.Len(t, families, 1)
			assert.Equal(t, wantValid, families[0].GetMetric()[0].GetGauge().GetValue())
			assert.Equal(t, wantCluster, live.Current().Cluster)
		}, time.Minute, 10*time.Millisecond, text)
	}
	go live.Watch(t.Context(), slog.New(slog.DiscardHandler), registry, func(c *Config) error {
		if c.Cluster == "refused" {
			return errors.New("no")
		}
		return nil
	})
	save("cluster: a", "a", 1)
	save("clutser: b", "a", 0)
	save("cluster: c", "c", 1)
	save("cluster: refused", "c", 0)
	save("cluster: d", "d", 1)
	save("", "d", 0)
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte(`{"pools":[{"name":"a","nodeSelector":{"a":"b"},` +
		`"provision":{"from":"b","maxNodesPerGroup":1,"resources":{"limits":{"cpu":2}}}}]}`))
	f.Add([]byte("sync: &a {exclude: [*a]}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := Parse(data)
		if err != nil || len(parsed.Pools) == 0 {
			return
		}
		// Whatever is accepted can be written out and read back.
		first, err := json.Marshal(parsed)
		require.NoError(t, err)
		again, err := Parse(first)
		require.NoError(t, err)
		if second, _ := json.Marshal(again); len(parsed.Sync.LearnLabels) > 0 && !bytes.Equal(first, second) {
			t.Errorf("%s reads back as %s", first, second)
		}
	})
}
