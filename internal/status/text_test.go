package status

import (
	"fmt"
	"strings"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
)

func TestLongNamesStayWholeWithin80Columns(t *testing.T) {
	w := newWorld(t)
	w.Since = 7 * day
	for length := 1; length <= 63; length += 4 {
		g := w.addGroup(strings.Repeat("n", length))
		g.Type().Name, g.Nodegroup.CapacityType = "p6-b200.48xlarge", ekstypes.CapacityTypesSpot
		g.Types, g.Zones = append(g.Types, g.Type()), []fit.Zone{{Name: "ap-southeast-2a"}, {Name: "ap-southeast-2b"}}
		w.addPod("train", w.join(g, fourGPUs), oneGPU)
		w.record(g, failed(launching, "VcpuLimitExceeded", now, now))
	}
	r := w.report()
	screen := prose(t, r)
	for _, g := range r.Groups {
		assert.Contains(t, screen, " "+g.Name+" p6-b200.48xlarge+1 spot ap-southeast-2a+1 1/20 1/4 QuotaExceeded")
		assert.Contains(t, screen, " "+g.Name+" 168.0 0% 0 1 failed: 1 QuotaExceeded")
	}
}

func TestAGroupOfTwoPoolsIsListedAndCountedOnce(t *testing.T) {
	w := newWorld(t)
	training := config.Pool{Name: "training", NodeSelector: w.Config.Pools[0].NodeSelector}
	w.Config.Pools = append(w.Config.Pools, training, config.Pool{Name: "spare"})
	w.join(w.addGroup("gpu-a"), fourGPUs)
	r := w.report()
	assert.Equal(t, []int{1, 1, 1}, []int{r.Total.Nodes, r.Pools[0].Total.Nodes, r.Pools[1].Total.Nodes})
	assert.Contains(t, prose(t, r), "Listed above: gpu-a Pools with no group: spare")
}

func TestAShortHistorySaysSo(t *testing.T) {
	w := newWorld(t)
	w.addGroup("old")
	w.addGroup("young").ASG.CreatedTime = new(hoursAgo(72))
	w.Since = 90 * day
	r := w.report()
	assert.Equal(t, &Period{From: now.Add(-42 * day), Shortened: true}, r.Period)
	assert.Contains(t, prose(t, r), "The last 42d: 0.0 node-hours, 0 failed launches. That is less than was asked for")
	assert.Contains(t, prose(t, r), "old 0.0 100% 0 0 young 0.0 100% 0 0 covers only 3d")
}

// largeWorld has 300 groups. Of each three, one has busy nodes, one is hidden from the autoscaler, and one is asleep.
// The last group has an idle node.
func largeWorld(t testing.TB, nodesPerGroup, podsPerNode, waiting int) *world {
	w := newWorld(t)
	for i := range 300 {
		switch g := w.addGroup(fmt.Sprintf("gpu-%03d", i)); {
		case i == 299:
			mark(w.join(g, fourGPUs), unneededTaint, time.Minute)
		case i%3 == 0:
			g.ASG.MaxSize = new(int32(100))
			for range nodesPerGroup + i/150 {
				node := w.join(g, fourGPUs)
				w.addPod("train", node, fourGPUs)
				for range podsPerNode - 1 {
					w.addPod("web", node, nil)
				}
			}
		case i%3 == 1:
			clear(g.Tags)
		}
	}
	for i := range waiting {
		w.addPod(fmt.Sprint("queued-", i%20), nil, oneGPU)
	}
	return w
}

func TestALargeClusterFitsOneScreen(t *testing.T) {
	w := largeWorld(t, 1, 1, 0)
	r := w.report()
	assert.LessOrEqual(t, strings.Count(r.Text(), "\n"), 50, r.Text())
	screen := prose(t, r)
	assert.Contains(t, screen, "101 of 300 groups awake, 100 unhealthy, 151 nodes (1 idle), 600/604 devices in use")
	assert.Contains(t, screen, "Pools awake: gpu (151 nodes) Used by: Job ml/train (600 devices)")
	assert.Contains(t, screen, "gpu-150 g5.12xlarge us-east-1a 2/100 8/8 Healthy used by: Job ml/train (8 devices)", "the largest")
	assert.Contains(t, screen, "idle: node-150: goes in 9m", "the smallest group has the only idle node")
	assert.Contains(t, screen, "Not shown: 94 of 289 groups awake, 96 unhealthy")
	assert.Contains(t, screen, "Health: 96 NotDiscovered")

	w.All = true
	screen = prose(t, w.report())
	assert.Equal(t, 300, strings.Count(screen, " g5.12xlarge "))
	assert.NotContains(t, screen, "Not shown")
}

func BenchmarkReport(b *testing.B) {
	w := largeWorld(b, 50, 10, 1000)
	w.report()
	for b.Loop() {
		_ = Build(w.Input).Text()
	}
}
