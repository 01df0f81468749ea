package tagplan

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/cloud"
)

// firstRelease returns a group of the end-to-end twin cases, at zero, with the tags that the first release wrote on it.
func firstRelease(t *testing.T, name string) *world {
	data, err := os.ReadFile("testdata/first-release.json")
	require.NoError(t, err)
	var groups []*cloud.Group
	require.NoError(t, json.Unmarshal(data, &groups))
	w := newWorld(t)
	for _, g := range groups {
		if g.Name == name {
			w.Group = g
		}
	}
	require.Equal(t, name, w.Name)
	return w
}

func TestTheFirstReleasesTagsAreCorrected(t *testing.T) {
	const wholeGPUs, memory, gone = "resources/" + gpu, "resources/memory", ""
	for name, want := range map[string]tags{
		"mig-by-label":               {wholeGPUs: "0", "resources/" + slice: "56", "label/" + product: "A100-SXM4-40GB"},
		"mig-with-gpu-label":         {wholeGPUs: gone, "resources/" + slice: "56"},
		"mig-tried-by-hand":          {wholeGPUs: gone, "resources/" + slice: "56"},
		"mig-disabled":               {wholeGPUs: gone},
		"amd-with-gpu-label":         {wholeGPUs: gone, "resources/amd.com/gpu": "1"},
		"time-sliced":                {wholeGPUs: "4"},
		"gpu-product":                {"label/" + product: "NVIDIA-A10G"},
		"huge-pages-tried-by-hand":   {memory: "31775Mi"},
		"tag-edited-by-hand":         {memory: "31775Mi"},
		"learned-cpu-beside-daemons": {memory: "30792Mi", "resources/cpu": "8010m", "resources/pods": "111"},
		"istio-taint":                {"taint/cni.istio.io/not-ready": gone},
	} {
		t.Run(name, func(t *testing.T) {
			for killedAfter := range 5 {
				w := firstRelease(t, name)
				before := w.template()
				w.callsLeft = killedAfter
				_ = w.plan().Apply(t.Context(), w)
				w.callsLeft = -1
				w.sync()
				after := w.template()
				for key, value := range want {
					assert.Equal(t, value, after[key], "%s, killed after %d calls", key, killedAfter)
				}
				for key, value := range before {
					if strings.HasPrefix(key, "label/") || key == "resources/"+slice {
						assert.Equal(t, value, after[key], "%s, killed after %d calls", key, killedAfter)
					}
				}
			}
		})
	}
}

func TestAnUnexplainedZeroGoesAtTheFirstPassThatSeesTheCluster(t *testing.T) {
	w := firstRelease(t, "mig-tried-by-hand")
	w.Nodes = nil
	assert.Contains(t, w.learned(), "resources/"+gpu)
	w.empty()
	assert.NotContains(t, w.learned(), "resources/"+gpu)
}
