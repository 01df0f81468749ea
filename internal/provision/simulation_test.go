package provision

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

const (
	tick         = 30 * time.Second
	bootTime     = 90 * time.Second
	unneededTime = 10 * time.Minute
	day          = 24 * time.Hour

	smallOnly = "{limits: {cpu: 2}}"
	largeOnly = "{requests: {cpu: 16}, limits: {cpu: 16}}"
	allSizes  = "{limits: {cpu: 16}}"
)

// amounts holds thousandths of CPU, memory, pods and GPUs. The simulation judges the planner, so it does not share its packer.
type amounts [4]int64

func amountsOf(amountOf func(corev1.ResourceName) resource.Quantity) (a amounts) {
	for i, name := range []corev1.ResourceName{"cpu", "memory", "pods", "nvidia.com/gpu"} {
		a[i] = new(amountOf(name)).MilliValue()
	}
	return a
}

func (a *amounts) holds(need amounts) bool {
	return a[0] >= need[0] && a[1] >= need[1] && a[2] >= need[2] && a[3] >= need[3]
}

func (a *amounts) take(need amounts) {
	for i := range a {
		a[i] -= need[i]
	}
}

type job struct {
	arrives, runs    time.Duration
	milliCPU, memory int64
	pod              *corev1.Pod
	need             amounts
	machine          *machine
	finishes         time.Duration
}

// dayOfJobs draws Poisson arrivals that peak at 14:00 and fall to a fifth of that at night.
func dayOfJobs(seed uint64, load float64) (jobs []job) {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most int64) int64 { return least + random.Int64N(most-least+1) }
	for at := time.Duration(0); at < day; at += tick {
		daylight := 0.6 + 0.4*math.Cos((at.Hours()-14)*math.Pi/12)
		for _, kind := range []struct {
			perHour            float64
			pods, cpu, minutes [2]int64
		}{
			{6, [2]int64{1, 1}, [2]int64{250, 1500}, [2]int64{5, 60}},
			{1.5, [2]int64{1, 1}, [2]int64{2000, 6000}, [2]int64{10, 60}},
			{0.25, [2]int64{1, 1}, [2]int64{9000, 15000}, [2]int64{20, 90}},
			{0.2, [2]int64{10, 30}, [2]int64{500, 1500}, [2]int64{10, 20}},
		} {
			if random.Float64() > kind.perHour*load*daylight*tick.Hours() {
				continue
			}
			cpu := between(kind.cpu[0], kind.cpu[1])
			memory := cpu * between(1024, 3584) / 1000
			for range between(kind.pods[0], kind.pods[1]) {
				jobs = append(jobs,
					job{arrives: at, milliCPU: cpu, memory: memory, runs: time.Duration(between(kind.minutes[0], kind.minutes[1])) * time.Minute})
			}
		}
	}
	return jobs
}

// machine is an instance, which has a node once it has booted.
type machine struct {
	group             string
	vCPUs             int64
	whole, room       amounts
	node              *corev1.Node
	boots, lastNeeded time.Duration
}

// outcome is what one or more days cost.
type outcome struct {
	idleHours, usedHours float64
	waits                []time.Duration
	neverRan             int
	added, flaps         int
}

// simulation plays the scheduler and Cluster Autoscaler, with their default settings, around the real planner.
type simulation struct {
	*world
	*outcome

	// movable is false if the jobs forbid their eviction, so that only empty nodes go.
	movable  bool
	at       time.Duration
	jobs     []*job
	machines []*machine
	// changed is when each size last came or went.
	changed map[string]time.Duration
	present map[string]bool
}

func simulate(t testing.TB, sizes string, movable bool, arrivals []job, total *outcome) {
	s := &simulation{
		world: newWorld(t, "abc", "maxNodesPerGroup: 20, resources: "+sizes), outcome: total, movable: movable,
		changed: map[string]time.Duration{}, present: map[string]bool{},
	}
	s.pass()
	s.lag = 2 * time.Minute
	s.daemon("250m", "400Mi")
	for ; s.at < day+4*time.Hour; s.at += tick {
		for ; len(arrivals) > 0 && arrivals[0].arrives <= s.at; arrivals = arrivals[1:] {
			j := new(arrivals[0])
			j.pod = s.pod(fmt.Sprint(j.milliCPU, "m"), fmt.Sprint(j.memory, "Mi"))
			j.need = amountsOf(fit.RequestsOf(j.pod).Of)
			s.jobs = append(s.jobs, j)
		}
		s.work()
		s.scaleDown()
		s.scaleUp(s.schedule())
		// A pool of one size gives the provisioner nothing to do.
		if s.at%time.Minute == 0 && sizes == allSizes {
			s.provisionerPass()
		}
		s.advance(tick)
	}
	s.neverRan += len(s.jobs)
	assert.Len(t, s.groups, 3, "only the smallest size outlasts the jobs")
}

// work ends the jobs that are done, boots the machines that are due, and counts one tick of their vCPUs.
func (s *simulation) work() {
	s.jobs = slices.DeleteFunc(s.jobs, func(j *job) bool {
		if j.machine == nil {
			return false
		}
		if s.at < j.finishes {
			s.idleHours -= float64(j.milliCPU) / 1000 * tick.Hours()
			s.usedHours += float64(j.milliCPU) / 1000 * tick.Hours()
			return false
		}
		for i := range j.need {
			j.machine.room[i] += j.need[i]
		}
		return true
	})
	for _, m := range s.machines {
		s.idleHours += float64(m.vCPUs) * tick.Hours()
		if m.node == nil && s.at >= m.boots {
			m.node = s.join(m.group)
		}
	}
}

// scaleDown removes the nodes that have been unneeded for long enough, of those with jobs one at a time.
func (s *simulation) scaleDown() {
	for _, m := range slices.Clone(s.machines) {
		jobs := slices.DeleteFunc(slices.Clone(s.jobs), func(j *job) bool { return j.machine != m })
		if m.node == nil || len(jobs) > 0 && !s.couldMove(m, jobs) {
			m.lastNeeded = s.at
		}
		if s.at-m.lastNeeded < unneededTime {
			continue
		}
		s.leave(m.group, m.node)
		s.machines = slices.DeleteFunc(s.machines, func(other *machine) bool { return other == m })
		for _, j := range jobs {
			j.machine, j.pod.Spec.NodeName, j.runs, j.arrives = nil, "", j.finishes-s.at, s.at
		}
		if len(jobs) > 0 {
			return
		}
	}
}

// couldMove reports whether a node is less than half used, and the other nodes have room for its jobs.
func (s *simulation) couldMove(m *machine, jobs []*job) bool {
	var rooms []amounts
	for _, other := range s.machines {
		if other != m && other.node != nil {
			rooms = append(rooms, other.room)
		}
	}
	allocatable := amountsOf((&fit.Node{Allocatable: m.node.Status.Allocatable}).Free)
	return s.movable && 2*m.room[0] > allocatable[0] && 2*m.room[1] > allocatable[1] &&
		!slices.ContainsFunc(jobs, func(j *job) bool { return !firstFit(rooms, j) })
}

// schedule puts each job on the node that has the largest share left, and returns those that fit none.
func (s *simulation) schedule() (waiting []*job) {
	for _, j := range s.jobs {
		if j.machine != nil {
			continue
		}
		left := func(m *machine) float64 {
			return float64(m.room[0]-j.need[0])/float64(m.whole[0]) + float64(m.room[1]-j.need[1])/float64(m.whole[1])
		}
		for _, m := range s.machines {
			if m.node != nil && m.room.holds(j.need) && (j.machine == nil || left(m) > left(j.machine)) {
				j.machine = m
			}
		}
		if j.machine == nil {
			waiting = append(waiting, j)
			continue
		}
		j.machine.room.take(j.need)
		if j.finishes == 0 {
			s.waits = append(s.waits, s.at-j.arrives)
		}
		j.pod.Spec.NodeName, j.finishes = j.machine.node.Name, s.at+j.runs
	}
	return waiting
}

func firstFit(rooms []amounts, j *job) bool {
	at := slices.IndexFunc(rooms, func(room amounts) bool { return room.holds(j.need) })
	if at >= 0 {
		rooms[at].take(j.need)
	}
	return at >= 0
}

// scaleUp grows the one group that would waste least on the jobs that no booting machine has room for.
func (s *simulation) scaleUp(waiting []*job) {
	var coming []amounts
	for _, m := range s.machines {
		if m.node == nil {
			coming = append(coming, m.room)
		}
	}
	slices.SortStableFunc(waiting, func(a, b *job) int { return cmp.Compare(b.milliCPU, a.milliCPU) })
	if waiting = slices.DeleteFunc(waiting, func(j *job) bool { return firstFit(coming, j) }); len(waiting) == 0 {
		return
	}
	var best machine
	count, leastWaste := 0, math.Inf(1)
	for _, name := range s.names() {
		g := s.groups[name]
		if !g.IsOpen() || catalog.Closing(g) != "" {
			continue
		}
		whole := amountsOf(new(nodemodel.New(g).Node().WithDaemons(fit.DaemonPods(s.daemonSets))).Free)
		var rooms []amounts
		var cpu, memory float64
		for _, j := range waiting {
			placed := firstFit(rooms, j)
			if !placed && whole.holds(j.need) && len(rooms) < int(*g.ASG.MaxSize-*g.ASG.DesiredCapacity) {
				rooms = append(rooms, whole)
				placed = firstFit(rooms, j)
			}
			if placed {
				cpu, memory = cpu+float64(j.milliCPU)/1000, memory+float64(j.memory)
			}
		}
		if t, n := g.Type(), float64(len(rooms)); n > 0 {
			if waste := 2 - cpu/(n*float64(t.VCPUs)) - memory/(n*float64(t.MemoryMiB)); waste < leastWaste {
				best, count, leastWaste = machine{group: name, vCPUs: t.VCPUs, whole: whole, room: whole, boots: s.at + bootTime}, len(rooms), waste
			}
		}
	}
	for range count {
		*s.groups[best.group].ASG.DesiredCapacity++
		s.machines = append(s.machines, new(best))
	}
}

// provisionerPass counts as a flap a size that goes within an hour of coming, or comes back within an hour for no pod's need.
func (s *simulation) provisionerPass() {
	s.pods = nil
	for _, j := range s.jobs {
		s.pods = append(s.pods, j.pod)
	}
	plan := s.run()
	state, _ := decodeState(s.state)
	for _, size := range plan.Pools[0].Sizes[1:] {
		if name := size.InstanceType; size.Present != s.present[name] {
			added := state.Pools["p"].Added
			paced := len(added) > 0 && added[len(added)-1].Size == name && added[len(added)-1].Time.Equal(s.now)
			if last, ok := s.changed[name]; ok && s.at-last < time.Hour && (paced || !size.Present) {
				s.flaps++
			}
			if size.Present {
				s.added++
			}
			s.present[name], s.changed[name] = size.Present, s.at
		}
	}
}

func (o *outcome) meanWait() time.Duration {
	var sum time.Duration
	for _, wait := range o.waits {
		sum += wait
	}
	return (sum / time.Duration(len(o.waits))).Round(time.Second)
}

// compare runs the same days on one small size, one large size and every size between them.
func compare(t testing.TB, days int, load float64, movable bool) (large, ranged *outcome) {
	run := func(name, sizes string) *outcome {
		o := &outcome{}
		for seed := range uint64(days) {
			simulate(t, sizes, movable, dayOfJobs(seed, load), o)
		}
		n := float64(days)
		t.Logf("%-10s a day: %4.0f vCPU-hours used, %4.0f idle, %3.0f pods ran, %3.0f never, %4.1f sizes added; wait mean %s, p99 %s",
			name, o.usedHours/n, o.idleHours/n, float64(len(o.waits))/n, float64(o.neverRan)/n, float64(o.added)/n,
			o.meanWait(), o.longWait())
		return o
	}
	small := run("m5.large", smallOnly)
	large, ranged = run("m5.4xlarge", largeOnly), run("all sizes", allSizes)
	assert.Positive(t, small.neverRan)
	assert.Zero(t, ranged.neverRan)
	assert.Zero(t, ranged.flaps)
	assert.Less(t, ranged.idleHours, large.idleHours)
	return large, ranged
}

func TestADayOfMixedJobsRunsEveryPodWithoutFlapping(t *testing.T) {
	t.Parallel()
	large, ranged := compare(t, 1, 1, true)
	assert.Less(t, ranged.idleHours, 0.7*large.idleHours)
}

// The figures in docs/provisioning.md are this benchmark's log.
func BenchmarkDays(b *testing.B) {
	for _, movable := range []bool{true, false} {
		for _, load := range []float64{0.25, 1, 4} {
			b.Run(fmt.Sprintf("evict=%t/load=%g", movable, load), func(b *testing.B) {
				for b.Loop() {
					large, ranged := compare(b, 5, load, movable)
					b.ReportMetric(100*ranged.idleHours/large.idleHours, "%-of-large")
				}
			})
		}
	}
}
