package webhook

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nodewake/nodewake/internal/routing"
)

func fill(unit string) string { return strings.Repeat(unit, hugeBody/len(unit)) }

// growth is how many times its own size a review allocates, garbage included.
func growth(h *Handler, place, value string) float64 {
	body := reviewOf(strings.Replace(gpuPod, `"spec":{`, strings.Replace(place, "_", value, 1), 1))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	post(h, body, len(body))
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc-before.TotalAlloc) / float64(len(body))
}

func TestItemsAreCountedWithoutBeingKept(t *testing.T) {
	million := "[" + repeated("{}", 1<<20) + "]"
	assert.Less(t, growth(newTestHandler(t, &routing.Cluster{}), `"spec":{"initContainers":_,`, million), 7.0)
}

func TestNoValueInAnyPlaceTakesManyTimesItsSize(t *testing.T) {
	values := map[string]string{
		"objects": "[" + fill("{},") + "{}]", "nulls": "[" + fill("null,") + "{}]", "entries": "{" + fill(`"a":"",`) + `"a":""}`,
		"letters": `"` + fill("a") + `"`, "escapes": `"` + fill(`a\n`) + `"`, "accents": `"` + fill(`é\n`) + `"`,
		"half pairs": `"` + fill(`é\ud800`) + `"`, "stray bytes": `"` + fill("\xff") + `"`, "a long key": `{"` + fill(`a\n`) + `":"1"}`,
		"digits": fill("1"), "nesting": fill("[[") + fill("]]"),
	}
	places := []string{
		`"spec":{"skipped":_,`, `"spec":{"schedulerName":_,`, `"spec":{"nodeSelector":_,`, `"spec":{"overhead":{"a":_},`,
		`"spec":{"volumes":_,`, `"spec":{"volumes":[{"skipped":_}],`, `"spec":{"tolerations":_,`,
		`"spec":{"tolerations":[{"tolerationSeconds":_}],`, `"spec":{"initContainers":[{"ports":_}],`,
		`"metadata":{"annotations":{"nodewake.io/added":_}},"spec":{`,
		`"metadata":{"labels":{"nodewake.io/pinned-to":""},"managedFields":[{"fieldsV1":_}]},"spec":{`,
		`"spec":{"initContainers":_,`, `"spec":{"initContainers":[{"image":_}],`, `"spec":{"initContainers":[{"resources":{"limits":_}}],`,
		`"metadata":{"annotations":_},"spec":{`, `"metadata":{"annotations":{"a":_}},"spec":{`, `"metadata":{"labels":{"a":_}},"spec":{`,
	}
	h := newTestHandler(t, &routing.Cluster{})
	for _, place := range places {
		for name, value := range values {
			assert.Less(t, growth(h, place, value), 20.0, "%s in %s", name, place)
		}
	}
}
