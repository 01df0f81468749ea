package wake

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/packing"
)

// simulation adds AWS, kubelets, a scheduler and an autoscaler to a world. All its nodes are alike, so the right number of them is known.
// The autoscaler packs pods in a random order and picks groups at random, which is the worst that the real one may do.
type simulation struct {
	*world

	random *rand.Rand
	gpus   int64
	// left is how many instances each group can still launch.
	left map[string]int
	// deviceDelay is the time from Ready to a node's GPUs, in which the autoscaler does not count the node.
	deviceDelay time.Duration
	backedOff   map[string]bool
	timers      map[time.Time][]func()
	launched    int
}

func (s *simulation) after(delay time.Duration, do func()) {
	s.timers[s.Now.Add(delay)] = append(s.timers[s.Now.Add(delay)], do)
}

func (s *simulation) grow(group string, nodes int) {
	s.request(group, int32(nodes))
	for range nodes {
		s.after(8*time.Second, func() {
			if s.left[group] == 0 {
				s.fail(group, rig.NoOnDemandCapacity)
				s.after(40*time.Second, func() { s.backedOff[group] = true; s.request(group, -1) })
				return
			}
			s.left[group]--
			s.launched++
			instance := s.launch(group)
			s.after(20*time.Second, func() {
				node := s.join(group, instance)
				status := *node.Status.DeepCopy()
				removeGPUs(node)
				s.after(s.deviceDelay+tick, func() { node.Status = status })
			})
		})
	}
}

// freeGPUs counts what a node has left.
func (s *simulation) freeGPUs(node *corev1.Node) int64 {
	free := node.Status.Allocatable.Name(accelerator.NvidiaGPU, "").Value()
	for _, pod := range s.Pods.Value {
		if pod.Spec.NodeName == node.Name {
			free--
		}
	}
	return free
}

func (s *simulation) pending() []*corev1.Pod {
	pods := slices.DeleteFunc(slices.Clone(s.Pods.Value), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	shuffle(s.random, pods)
	return pods
}

func (s *simulation) schedule() {
	for _, pod := range s.pending() {
		if at := slices.IndexFunc(s.Nodes.Value, func(n *corev1.Node) bool { return s.freeGPUs(n) > 0 }); at >= 0 && !steering.IsStandIn(pod) {
			pod.Spec.NodeName = s.Nodes.Value[at].Name
		}
	}
}

func (s *simulation) autoscale() {
	groups := slices.Clone(s.input.Snapshot.Groups)
	shuffle(s.random, groups)
	var packer fit.Packer
	for _, g := range groups {
		registered := 0
		for _, node := range s.Nodes.Value {
			if node.Labels["eks.amazonaws.com/nodegroup"] == g.Name {
				registered++
			}
		}
		packer.Add(&g.Node, int(*g.ASG.DesiredCapacity)-registered)
	}
	pods := s.pending()
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(b.Spec.PriorityClassName, a.Spec.PriorityClassName) })
	var unplaced []*fit.Pod
	for _, pod := range pods {
		if needs := fit.NewPod(pod); packer.Place(needs) == nil && !steering.HoldOf(pod).Active(s.Now) {
			unplaced = append(unplaced, needs)
		}
	}
	for _, g := range groups {
		if nodes := packing.NodesFor(unplaced, &g.Node); nodes > 0 && !s.backedOff[g.Name] {
			s.grow(g.Name, nodes)
			return
		}
	}
}

// checkPromises holds after every decision.
func (s *simulation) checkPromises() {
	held := s.held()
	for name := range s.standIns() {
		require.Contains(s, held, name, "a stand-in's pod must be held")
	}
	if len(s.plan.Send) > 0 {
		require.Len(s, held, len(s.pending())-len(s.StandIns()), "stand-ins need every waiting pod to be held")
	}
	for _, hold := range s.plan.Hold {
		require.LessOrEqual(s, hold.Until.Sub(s.Now), steering.HoldLength)
	}
}

func TestRandomShortagesCostNoNeedlessNode(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := &simulation{
				world: newWorld(t, []string{"", preferAB}[random.IntN(2)]), random: random, gpus: 1 + random.Int64N(3),
				left:        map[string]int{"a": random.IntN(3), "b": random.IntN(3), "c": random.IntN(3), "d": 100},
				deviceDelay: time.Duration(random.IntN(2)) * 40 * time.Second, backedOff: map[string]bool{}, timers: map[time.Time][]func(){},
			}
			for _, name := range slices.Sorted(maps.Keys(s.left)) {
				s.addGroup(name, s.gpus)
			}
			pods := 1 + random.IntN(8)
			for i := range pods {
				s.after(time.Duration(random.IntN(4)*random.IntN(20))*time.Second, func() { s.addPod(fmt.Sprint("p", i)) })
			}
			s.after(time.Duration(random.IntN(60))*time.Second, func() { s.memory = Memory{} })

			for end := s.Now.Add(4 * time.Minute); len(s.timers)+len(s.pending()) > 0 && s.Now.Before(end); s.Now = s.Now.Add(tick) {
				for _, do := range s.timers[s.Now] {
					do()
				}
				delete(s.timers, s.Now)
				s.schedule()
				s.decide()
				s.checkPromises()
				s.autoscale()
			}
			require.Empty(t, s.pending(), "every pod must get a node")
			require.EqualValues(t, (int64(pods)+s.gpus-1)/s.gpus, s.launched, "instances launched")
		})
	}
}
