package provision

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/health"
)

const gpuBootTime = 3 * time.Minute

// gpuJob takes the one GPU of a node.
type gpuJob struct {
	arrives, runs time.Duration
	cpus          int64
	pod           *corev1.Pod
}

type gpuMachine struct {
	group *cloud.Group
	node  *corev1.Node
	job   *gpuJob
	// busyUntil is when the machine's job ends or, before it has one, when it has booted.
	boots, busyUntil time.Duration
}

// gpuDay plays EC2's shortages, and an autoscaler that waking steers, around the real planner.
// Jobs and shortages follow from the seed alone, so every pool meets the same day.
type gpuDay struct {
	*world
	*gpuOutcome

	random *rand.Rand
	at     time.Duration
	// dry holds the families that lack spot capacity, such as "g5", and those that a zone has run out of, such as "g5/a".
	dry      map[string]bool
	failedAt map[string]time.Duration
	waiting  []*gpuJob
	machines []*gpuMachine
}

type gpuOutcome struct {
	outcome

	spotHours  float64
	mostGroups int
}

func simulateGPUDay(t testing.TB, seed uint64, choices string, total *gpuOutcome) {
	s := &gpuDay{
		world: newWorld(t, "abc", choices+"maxNodesPerGroup: 4, resources: {limits: {cpu: 16}}"), gpuOutcome: total,
		random: rand.New(rand.NewPCG(seed, 1)), dry: map[string]bool{}, failedAt: map[string]time.Duration{},
	}
	s.Quota = 29 // The group that is copied takes one place.
	s.pass()
	s.lag = 2 * time.Minute
	for ; s.at < day || len(s.waiting)+len(s.machines) > 0 && s.at < 2*day; s.at += tick {
		s.changeShortages()
		s.arrive()
		s.work()
		s.wake()
		// With no pod waiting, a pass only moves the clocks of idle sizes.
		if s.at%time.Minute == 0 && len(s.waiting) > 0 || s.at%(10*time.Minute) == 0 {
			s.pods = nil
			for _, j := range s.waiting {
				s.pods = append(s.pods, j.pod)
			}
			s.pass()
			s.mostGroups = max(s.mostGroups, len(s.groups))
		}
		s.advance(tick)
	}
	s.neverRan += len(s.waiting)
}

// changeShortages starts and ends shortages at random, so that each lasts so long on average and holds for that share of the time.
func (s *gpuDay) changeShortages() {
	change := func(key string, lasts time.Duration, share float64) {
		chance := float64(tick) / float64(lasts)
		if !s.dry[key] {
			chance *= share / (1 - share)
		}
		s.dry[key] = s.dry[key] != (s.random.Float64() < chance)
	}
	for _, family := range []string{"g5", "g6"} {
		change(family, 90*time.Minute, 0.25)
		for _, zone := range []string{"a", "b", "c"} {
			change(family+"/"+zone, time.Hour, 0.3)
		}
	}
}

func (s *gpuDay) arrive() {
	daylight := 0.6 + 0.4*math.Cos((s.at.Hours()-14)*math.Pi/12)
	if s.at >= day || s.random.Float64() > 6*daylight*tick.Hours() {
		return
	}
	j := &gpuJob{arrives: s.at, runs: time.Duration(20+s.random.IntN(101)) * time.Minute, cpus: 3}
	if s.random.IntN(4) == 0 {
		j.cpus = 6
	}
	j.pod = s.gpuPod(strconv.FormatInt(j.cpus, 10))
	s.waiting = append(s.waiting, j)
}

// work boots machines, starts and ends jobs, removes the nodes that have been idle for long enough, and counts one tick.
func (s *gpuDay) work() {
	s.machines = slices.DeleteFunc(s.machines, func(m *gpuMachine) bool {
		if m.node == nil && s.at >= m.boots {
			m.node = s.join(m.group.Name)
		}
		if m.node != nil && s.at >= m.busyUntil {
			m.job = nil
			if at := slices.IndexFunc(s.waiting, func(j *gpuJob) bool { return j.cpus < m.group.Type().VCPUs }); at >= 0 {
				m.job = s.waiting[at]
				s.waiting = slices.Delete(s.waiting, at, at+1)
				m.busyUntil, s.waits = s.at+m.job.runs, append(s.waits, s.at-m.job.arrives)
			}
		}
		switch {
		case m.job == nil && s.at >= m.busyUntil+unneededTime:
			s.leave(m.group.Name, m.node)
			return true
		case m.job == nil:
			s.idleHours += tick.Hours()
		case m.group.CapacityType() == "SPOT":
			s.spotHours += tick.Hours()
			fallthrough
		default:
			s.usedHours += tick.Hours()
		}
		return false
	})
}

// wake makes one launch for each waiting job that no booting machine will take: in the best group that has not just failed.
func (s *gpuDay) wake() {
	coming := slices.DeleteFunc(slices.Clone(s.machines), func(m *gpuMachine) bool { return m.node != nil })
	for _, j := range s.waiting {
		if at := slices.IndexFunc(coming, func(m *gpuMachine) bool { return j.cpus < m.group.Type().VCPUs }); at >= 0 {
			coming = slices.Delete(coming, at, at+1)
			continue
		}
		g := s.bestGroup(j)
		if g == nil {
			continue
		}
		if family := cloud.Family(g.Type().Name); s.dry[family+"/"+g.Zones[0].Name] || s.dry[family] && g.CapacityType() == "SPOT" {
			s.failedAt[g.Name] = s.at
			s.failLaunch(g.Name, noCapacity)
			continue
		}
		delete(s.activities, g.Name)
		delete(s.failedAt, g.Name)
		*g.ASG.DesiredCapacity++
		s.machines = append(s.machines, &gpuMachine{group: g, boots: s.at + gpuBootTime, busyUntil: s.at + gpuBootTime})
	}
}

func (s *gpuDay) bestGroup(j *gpuJob) (best *cloud.Group) {
	order := s.config.Pools[0].Preferences()
	rank := func(g *cloud.Group) int {
		rank := order.Rank(g.Name, g.Nodegroup.InstanceTypes, config.CapacityType(g.CapacityType()))
		// As in waking, a group that has failed since the job arrived comes after all that have not.
		if failedAt, failed := s.failedAt[g.Name]; failed && failedAt >= j.arrives {
			return rank + len(order) + 1
		}
		return rank
	}
	for _, name := range s.names() {
		g := s.groups[name]
		failedAt, failed := s.failedAt[name]
		if !g.IsOpen() || catalog.Closing(g) != "" || g.AtMaximum() || j.cpus >= g.Type().VCPUs || failed &&
			s.at-failedAt < health.FailureMemory {
			continue
		}
		if best == nil || cmp.Or(cmp.Compare(rank(g), rank(best)), cmp.Compare(g.Type().VCPUs, best.Type().VCPUs)) < 0 {
			best = g
		}
	}
	return best
}

func (o *outcome) longWait() time.Duration {
	return slices.Sorted(slices.Values(o.waits))[len(o.waits)*99/100]
}

func runGPUDays(t testing.TB, days uint64, choices string) *gpuOutcome {
	o := &gpuOutcome{}
	for seed := range days {
		simulateGPUDay(t, seed, choices, o)
	}
	n := float64(days)
	t.Logf("%s a day: %.0f jobs, %.0f GPU-hours used, %.0f%% on spot, %.1f idle; wait mean %s, p99 %s; at most %d groups", choices,
		float64(len(o.waits))/n, o.usedHours/n, 100*o.spotHours/o.usedHours, o.idleHours/n, o.meanWait(), o.longWait(), o.mostGroups)
	assert.Zero(t, o.neverRan)
	assert.Less(t, o.mostGroups, 29, "one place stays free for a successor")
	return o
}

const oneSpotFamily = "instanceFamily: g5, capacityType: SPOT, "

func TestSeveralChoicesShortenTheWaitsOfADayWithShortages(t *testing.T) {
	t.Parallel()
	one, several := runGPUDays(t, 1, oneSpotFamily), runGPUDays(t, 1, fourChoices)
	assert.Less(t, several.meanWait(), one.meanWait())
	assert.Less(t, several.longWait(), one.longWait()/2)
}

// The figures in docs/provisioning.md are this benchmark's log.
func BenchmarkGPUDays(b *testing.B) {
	for b.Loop() {
		for _, choices := range []string{oneSpotFamily, "instanceFamily: g5, capacityType: ON_DEMAND, ", fourChoices} {
			runGPUDays(b, 5, choices)
		}
	}
}
