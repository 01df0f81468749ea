package wake

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
)

type standIns = map[string][]string

// expect checks the held pods and the stand-ins after some more seconds.
func (w *world) expect(after time.Duration, want standIns, held ...string) {
	w.Helper()
	w.run(after)
	assert.Equal(w, want, w.standIns(), "stand-ins")
	assert.ElementsMatch(w, held, w.held(), "held pods")
}

func TestAPlainPodIsLetGoAndThenHeldForItsNode(t *testing.T) {
	w := newWorld(t, "", "a", "b")
	w.addPod("p")
	w.expect(time.Second, standIns{})
	w.request("a", 1)
	w.expect(time.Second, standIns{}, "p")
	node := w.join("a", w.launch("a"))
	removeGPUs(node)
	w.expect(5*time.Minute, standIns{}, "p")
}

func TestFallbackFollowsPrefer(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b", "c", "d")
	w.addPod("p")
	w.expect(time.Second, standIns{"p": {"a"}}, "p")
	for _, step := range []struct {
		failed string
		next   []string
	}{{"a", []string{"b"}}, {"b", []string{"c", "d"}}, {"d", []string{"c"}}} {
		w.request(step.failed, 1)
		w.expect(8*time.Second, standIns{}, "p")
		w.fail(step.failed, rig.NoSpotCapacity)
		w.expect(tick, standIns{"p": step.next}, "p")
	}
	w.request("c", 1)
	w.run(8 * time.Second)
	w.fail("c", rig.MissingImage)
	w.expect(tick, standIns{})

	w.run(time.Minute)
	const dry = "could not deliver a node (NoCapacity): There is no Spot capacity available that matches your request."
	assert.Equal(t, []string{
		"p Waking: Asking the autoscaler for a node in node group a.",
		"p LaunchFailed: Node group a " + dry + " Trying node group b next.",
		"p Waking: Asking the autoscaler for a node in node group b.",
		"p LaunchFailed: Node group b " + dry + " Trying one of the node groups c, d next.",
		"p Waking: Asking the autoscaler for a node in one of the node groups c, d.",
		"p Waking: AWS has been asked for a node in node group d.",
		"p LaunchFailed: Node group d " + dry + " Trying node group c next.",
		"p Waking: Asking the autoscaler for a node in node group c.",
		"p LaunchFailed: Node group c could not deliver a node (LaunchFailed): The AMI ID ami-0123456789abcdef0 does not exist. " +
			"No other healthy group fits the pod.",
	}, w.events[:9])
	assert.Len(t, w.events, 10)
	assert.Contains(t, w.events[9], "p CannotWake: ")
}

func TestTheFirstChoiceIsTriedAgainOnceItIsHealthy(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.fail("a", rig.NoSpotCapacity)
	early := w.addPod("early")
	w.expect(time.Second, standIns{"early": {"b"}}, "early")
	w.removePod(early)
	w.run(3 * time.Minute)
	w.addPod("late")
	w.expect(time.Second, standIns{"late": {"a"}}, "late")
}

func TestARetryThatSucceedsEndsTheFallback(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("p")
	w.request("a", 1)
	w.run(time.Second)
	w.fail("a", rig.NoSpotCapacity)
	w.expect(5*time.Second, standIns{"p": {"b"}}, "p")
	w.launch("a")
	w.expect(tick, standIns{}, "p")
}

func TestALaunchThatMayStillSucceedGetsNoFallback(t *testing.T) {
	t.Run("a zone is untried", func(t *testing.T) {
		w := newWorld(t, preferAB, "a", "b")
		w.group("a").Zones = append(w.group("a").Zones, fit.Zone{Name: "us-east-1b"})
		w.addPod("p")
		w.request("a", 1)
		w.fail("a", rig.LaunchFailure{Text: "We currently do not have sufficient capacity in the Availability Zone you requested (us-east-1a)."})
		w.expect(55*time.Second, standIns{}, "p")
		w.expect(10*time.Second, standIns{"p": {"b"}}, "p")
	})
	t.Run("the failure is older than the request", func(t *testing.T) {
		w := newWorld(t, preferAB, "a", "b")
		w.fail("a", rig.NoSpotCapacity)
		w.run(time.Minute)
		w.request("a", 1)
		w.addPod("p")
		w.expect(10*time.Second, standIns{}, "p")
	})
	t.Run("AWS gives no answer", func(t *testing.T) {
		w := newWorld(t, preferAB, "a", "b")
		w.request("a", 1)
		w.addPod("p")
		w.expect(59*time.Second, standIns{}, "p")
		w.expect(3*time.Second, standIns{})
	})
}

func TestOnlyTheMissingNodesFallBack(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	for i := range 3 {
		w.addPod(fmt.Sprint("p", i))
	}
	w.request("a", 3)
	w.run(8 * time.Second)
	w.launch("a")
	w.fail("a", rig.NoOnDemandCapacity)
	w.fail("a", rig.NoOnDemandCapacity)
	w.expect(tick, standIns{"p1": {"b"}, "p2": {"b"}}, "p0", "p1", "p2")

	// AWS may show the activity before the group lists its instance.
	w.group("a").ASG.Instances = nil
	w.expect(5*time.Second, standIns{"p1": {"b"}, "p2": {"b"}}, "p0", "p1", "p2")
}

func TestAPodTriesEveryGroupBeforeItTriesOneAgain(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b", "c")
	w.addPod("p")
	for _, group := range []string{"a", "b"} {
		w.run(time.Second)
		w.fail(group, rig.NoSpotCapacity)
	}
	w.Now = w.Now.Add(4 * time.Minute)
	w.memory = Memory{}
	w.expect(5*time.Second, standIns{"p": {"c"}}, "p")
}

func TestStandInsCoverThePodsOnComingNodesOfTheirGroups(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("first")
	w.request("a", 1)
	w.run(5 * time.Second)
	instance := w.launch("a")
	second := w.addPod("second")
	w.expect(time.Second, standIns{"first": {"a"}, "second": {"a"}}, "first", "second")

	// The autoscaler does not count a Ready node that lacks its device, and would start another for the first pod's stand-in.
	removeGPUs(w.join("a", instance))
	w.expect(time.Second, standIns{"second": {"a"}}, "first", "second")
	w.removePod(second)
	w.expect(tick, standIns{}, "first")
}

func TestAPlainPodGetsAStandInOnlyIfItsNeighboursMustStayHeld(t *testing.T) {
	w := newWorld(t, "", "a")
	w.addPod("first")
	w.request("a", 1)
	instance := w.launch("a")
	w.run(time.Second)
	w.addPod("second")
	w.expect(time.Second, standIns{})
	removeGPUs(w.join("a", instance))
	w.addPod("third")
	w.expect(3*time.Second, standIns{"second": {"a"}, "third": {"a"}}, "first", "second", "third")
	w.expect(30*time.Second, standIns{})
}

func TestAPodKeepsToTheGroupThatWasAskedForIt(t *testing.T) {
	w := newWorld(t, "prefer: [{groups: [b, c]}]", "a", "b", "c")
	within := func(groups ...string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			required := fit.InZones(groups...)
			required.NodeSelectorTerms[0].MatchExpressions[0].Key = autoscaler.LabelNodegroup
			pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
		}
	}
	w.addPod("p", within("a", "c"))
	w.addPod("q", within("a", "b"))
	w.expect(time.Second, standIns{"p": {"c"}, "q": {"b"}}, "p", "q")
	w.request("c", 1)
	w.request("a", 1)
	w.expect(time.Second, standIns{}, "p", "q")
}

func TestAPodThatWasNotHeldWaitsForTheAutoscalersLoopToEnd(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("p", func(pod *corev1.Pod) { pod.Annotations = nil })
	w.expect(loopLength, standIns{}, "p")
	w.expect(time.Second, standIns{"p": {"a"}}, "p")
}

func TestNoStandInGoesOnOldNewsFromAWS(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.unread = true
	w.addPod("p")
	w.expect(10*time.Second, standIns{}, "p")
	w.expect(25*time.Second, standIns{})
}

func TestTerminatingPodsGetTheAutoscalersThirtySeconds(t *testing.T) {
	for settings, then := range map[string]standIns{"": {}, preferAB: {"p": {"a"}}} {
		w := newWorld(t, settings, "a", "b")
		node := w.addNode("b")
		w.Now = w.Now.Add(time.Hour)
		old := w.addPod("old", func(pod *corev1.Pod) {
			pod.Spec.NodeName, pod.DeletionTimestamp = node.Name, new(metav1.NewTime(w.Now))
		})
		w.addPod("p")
		w.expect(29*time.Second, standIns{}, "p")
		w.run(2 * time.Second)
		assert.Equal(t, then, w.standIns())
		assert.Len(t, w.held(), len(then))

		w.removePod(old)
		w.run(tick)
		assert.Empty(t, w.standIns(), "the scheduler will use the room")
	}
}

func TestTheUsersOwnDelayRunsOutFirst(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	pod := w.addPod("p", func(pod *corev1.Pod) { pod.Annotations = map[string]string{steering.DelayAnnotation: "1m"} })
	w.expect(50*time.Second, standIns{})
	w.expect(10*time.Second, standIns{}, "p")
	w.expect(time.Second, standIns{"p": {"a"}}, "p")
	w.expect(time.Minute, standIns{})
	assert.Equal(t, map[string]string{steering.DelayAnnotation: "1m"}, pod.Annotations)
}

func TestAnInstanceThatNeverJoinsLeavesTimeForAFallback(t *testing.T) {
	w := newWorld(t, preferAB+", startTimeout: 5m", "a", "b")
	w.addPod("p")
	w.request("a", 1)
	w.launch("a")
	w.expect(3*time.Minute, standIns{}, "p")
	w.expect(2*time.Minute, standIns{})
	w.expect(5*time.Second, standIns{"p": {"b"}}, "p")
}

func TestAQuietClusterReadsNothingFromAWS(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	node := w.addNode("a")
	w.addPod("running", func(pod *corev1.Pod) { pod.Spec.NodeName = node.Name })
	w.addPod("fits-nothing", func(pod *corev1.Pod) { pod.Spec.NodeSelector["disk"] = "nvme" })
	w.addPod("not-yet-seen-by-the-scheduler", func(pod *corev1.Pod) { pod.Status.Conditions = nil })
	w.run(time.Minute)
	assert.Empty(t, w.plan.Follow)
	assert.Equal(t, againQuiet, w.plan.Again)
}

func TestTheIdleTimeoutTagIsWithdrawnOnceForEachLaunch(t *testing.T) {
	w := newWorld(t, "", "a")
	w.group("a").Tags[autoscaler.UnneededTime.Tag()] = "1m"
	for _, want := range []bool{false, true, false} {
		w.run(tick)
		assert.Equal(t, want, w.plan.Retag)
		w.request("a", 1)
	}
}

func TestTheReportCountsEachThingOnce(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	pod := w.addPod("p")
	var total Report
	for _, happen := range []func(){
		func() {}, func() { w.request("a", 1) }, func() { w.fail("a", rig.SubnetFull) }, func() { w.request("b", 1) },
		func() { w.launch("b") }, func() { pod.Spec.NodeName = "node" },
	} {
		happen()
		for range 10 {
			w.run(tick)
			r := w.plan.Report
			total.Failures, total.Launches = append(total.Failures, r.Failures...), append(total.Launches, r.Launches...)
			total.Placements, total.Changes = append(total.Placements, r.Placements...), append(total.Changes, r.Changes...)
		}
	}
	assert.Len(t, total.Failures, 1)
	assert.Equal(t, []Wait{{"gpu", 20 * time.Second}}, total.Launches)
	assert.Equal(t, []Wait{{"gpu", 25 * time.Second}}, total.Placements)
	assert.Equal(t, Change{Pod: "ml/p", Pool: "gpu", Step: Asking, Groups: []string{"b"}, Fallback: true}, total.Changes[2])
	assert.Len(t, total.Changes, 5)
	assert.Equal(t, map[string]int{"gpu": 1}, w.plan.Report.HealthyGroups)
}

func TestOneStandInIsMarkedAgainUntilTheAutoscalerActs(t *testing.T) {
	w := newWorld(t, preferAB, "a", "b")
	w.addPod("p")
	w.addPod("q")
	w.run(time.Second)
	marks := 0
	for range 20 {
		w.run(tick)
		marks += len(w.plan.Send)
	}
	assert.Equal(t, 4, marks)
}
