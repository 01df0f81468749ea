package explain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/internal/verdict"
)

func gpuGroup(name string, gpus, maximum int) string {
	node := fmt.Sprintf("{allocatable: {cpu: 8, pods: 20, nvidia.com/gpu: %d}}", gpus)
	return fmt.Sprintf("{name: %s, kind: group, maxNodes: %d, node: %s, template: %s}", name, maximum, node, node)
}

func explainerOf(t *testing.T, entries ...string) Explainer {
	t.Helper()
	inv, err := ReadInventory(strings.NewReader("{version: 1, autoscaler: {state: Running}, entries: [" + strings.Join(entries, ", ") + "]}"))
	require.NoError(t, err)
	inv.Time = time.Now()
	return Explainer{Config: config.Default(), Inventory: inv, Now: inv.Time}
}

func TestNodeCounts(t *testing.T) {
	const (
		gpu        = "template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}"
		cpu        = "template: {spec: {containers: [{resources: {limits: {cpu: 1}}}]}}"
		deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: a}\nspec: "
		custom     = "apiVersion: example.com/v1\nkind: Training\nspec: "
	)
	one, four := []string{gpuGroup("one", 1, 4)}, []string{gpuGroup("four", 4, 2)}
	for name, c := range map[string]struct {
		input  string
		groups []string
		// want has, for each role, the nodes needed, whether they are allowed, and the state.
		want []string
		text string
	}{
		"within the maximum": {deployment + "{replicas: 4, " + gpu + "}", one, []string{"4 true Wakes"}, "may have 4, which is enough"},
		"above it":           {deployment + "{replicas: 5, " + gpu + "}", one, []string{"5 false Blocked"}, "group one to at least 5"},
		"pods share a node":  {deployment + "{replicas: 5, " + gpu + "}", four, []string{"2 true Wakes"}, "4 pods on a node of four"},
		"groups add up": {deployment + "{replicas: 11, " + gpu + "}", append(one, four...),
			[]string{"5 true Wakes"}, "groups four, one may have 6"},
		"a Job's pods wait their turn": {"apiVersion: batch/v1\nkind: Job\nspec: {parallelism: 9, " + gpu + "}", one,
			[]string{"9 false Wakes"}, "some pods would wait"},
		"a scaler lowers the minimum": {deployment + "{replicas: 9, " + gpu + "}\n---\napiVersion: autoscaling/v2\n" +
			"kind: HorizontalPodAutoscaler\nspec: {scaleTargetRef: {kind: Deployment, name: a}, maxReplicas: 12}", one,
			[]string{"9 false Wakes"}, "9 at first, and up to 12"},
		"roles share the maximum": {custom + "{lead: {" + gpu + "}, rest: {replicas: 4, " + gpu + "}}", one,
			[]string{"1 true Wakes", "4 false Blocked"}, "other roles need some of them"},
		"roles share nodes": {custom + "{lead: {" + cpu + "}, rest: {replicas: 4, " + gpu + "}}", one,
			[]string{"1 true Wakes", "4 true Wakes"}, "role rest"},
		"a host port needs a node each": {deployment + "{replicas: 3, template: {spec: {containers: [{ports: [{hostPort: 80}]}]}}}", four,
			[]string{"3 false Blocked"}, "takes 3 nodes"},
		"an unknown maximum": {deployment + "{replicas: 9, " + gpu + "}", []string{gpuGroup("old", 1, 0)},
			[]string{"9 unknown Wakes"}, "it is not known"},
		"a huge count": {deployment + "{replicas: 2000000000, " + gpu + "}", four, []string{"500000000 false Blocked"}, "may have only 2"},
	} {
		t.Run(name, func(t *testing.T) {
			report := explainerOf(t, c.groups...).Explain(read(t, c.input).Subjects)
			var got []string
			for _, x := range report {
				allowed := "unknown"
				if x.Nodes.Allowed != nil {
					allowed = fmt.Sprint(*x.Nodes.Allowed)
				}
				got = append(got, fmt.Sprint(x.Nodes.Needed, " ", allowed, " ", x.Verdict.State))
				assert.Equal(t, x.Verdict.State == verdict.Blocked, x.Verdict.Reason == verdict.TooFewNodes)
			}
			assert.Equal(t, c.want, got)
			assert.Contains(t, strings.Join(strings.Fields(report.Text()), " "), c.text)
			for line := range strings.Lines(report.Text()) {
				assert.LessOrEqual(t, len(line), text.Width+1, line)
			}
		})
	}
}
