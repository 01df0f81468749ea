package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/text"
)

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
		"all is well": {"node: " + large + ", template: " + large, true, true, false, ""},
		"too small":   {"node: " + small + ", template: " + small, false, false, true, "asks for 2 cpu"},
		"a tag too high": {
			"node: " + small + ", template: " + large, false, true, true, "in vain. To fix: put the true value in the node group's tag",
		},
		"a tag too low": {"node: " + large + ", template: " + small, true, false, true, "node-template/resources/cpu"},
		"full and running": {
			"node: " + large + ", template: " + large + ", ready: true, stuckReason: AtMaximum, stuck: at its maximum",
			true, false, false, "at its maximum",
		},
		"the first zone": {"node: {" + in + "[{name: a}, {name: b}]}, template: " + large, true, true, false, "may start in a zone"},
		"a later zone": {"node: {" + in + "[{name: b}, {name: a}]}, template: " + strings.Replace(large, ": a", ": b", 1),
			true, false, true, "use one group for each zone"},
	} {
		t.Run(name, func(t *testing.T) {
			inv := &inventory.Inventory{Time: time.Now()}
			require.NoError(t, yaml.Unmarshal([]byte("[{name: g, kind: group, "+c.entry+"}]"), &inv.Entries))
			report := Explainer{Config: config.Default(), Inventory: inv, Now: inv.Time}.Explain(m.Subjects)
			verdict := report[0].Groups[0]
			assert.Equal(t, []bool{c.fits, c.wakes, c.stranded}, []bool{verdict.Fits, verdict.Wakes, report[0].Stranded})
			assert.Contains(t, verdict.Reason, c.reason)
			for line := range strings.Lines(report.Text()) {
				assert.LessOrEqual(t, len(line), text.Width+1, line)
			}
		})
	}
}
