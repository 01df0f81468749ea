package verdict

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
)

// Judge gives the verdicts for one moment. It is for one goroutine.
type Judge struct {
	// Snapshot has what Kubernetes said. It needs no groups, and any of its parts may be missing.
	Snapshot *cluster.Snapshot
	// Inventory has the groups. It is nil if nothing is known of them.
	Inventory *inventory.Inventory
	// Routing finds the objects that pods refer to.
	Routing routing.Cluster
	// Peers are the pods that are to be created together with the templates.
	Peers []fit.PodIdentity
	// OnlyFitting lets a result leave out the groups that the pod does not fit, which is much quicker. The verdict is the same.
	OnlyFitting bool

	// These are worked out when they are first needed.
	nodes          map[string]*corev1.Node
	arrivals       *arrivals
	repellers      []repeller
	seenAutoscaler *inventory.Autoscaler
}

// New returns a judge that takes all from the snapshot. Failed launches count only for groups whose activities it has.
func New(s *cluster.Snapshot) *Judge {
	j := &Judge{Snapshot: s, Routing: s.Routing}
	if s.NodeGroups.Err == nil {
		j.Inventory = s.Inventory()
	}
	return j
}

// Pod judges a pod that exists.
func (j *Judge) Pod(pod *corev1.Pod) Result { return j.judge(pod, true) }

// Template judges a pod that is yet to be created. Give it what admission would add, such as its priority and its pool's selector.
func (j *Judge) Template(pod *corev1.Pod) Result { return j.judge(pod, false) }

// inquiry holds what the checks of one pod share.
type inquiry struct {
	*Judge

	object     *corev1.Pod
	exists     bool
	pod        *fit.Pod
	now        time.Time
	autoscaler inventory.Autoscaler

	// unschedulable keeps the pod off every node. passedOver only keeps the autoscaler from adding one.
	unschedulable, passedOver *finding
	// doubts turn Wakes into Unknown.
	doubts []*finding
	// delay is how much longer the autoscaler ignores the pod. It is negative once that time is over.
	delay   time.Duration
	devices deviceClaims
	// neighbours is nil if other pods were not looked at.
	neighbours *neighbours
	groups     []*candidate

	result Result
}

func (j *Judge) judge(pod *corev1.Pod, exists bool) Result {
	q := &inquiry{Judge: j, object: pod, exists: exists, now: j.Snapshot.Now, result: Result{Groups: []Group{}}}
	volumes := j.Routing.PodVolumes(pod)
	q.pod = fit.NewPod(pod, volumes...)
	if !routing.OnFargate(pod) {
		q.findAutoscaler()
		if pod.Spec.NodeName == "" {
			q.unschedulable = cmp.Or(q.checkGates(), q.checkVolumes(volumes), q.checkDeviceClaims())
			q.passedOver = cmp.Or(q.passedOver, q.checkPassedOver())
			q.findNeighbours()
		}
		q.judgeEntries()
	}
	q.result.Verdict = q.conclude()
	return q.result
}

func (q *inquiry) doubt(f *finding) { q.doubts = append(q.doubts, f) }

// canRead reports whether the snapshot has all of the parts. It notes those that were never asked for, so that a caller can read them.
func (q *inquiry) canRead(parts cluster.Parts) bool {
	s := q.Snapshot
	if missing := parts &^ s.Parts; missing != 0 {
		q.result.Missing |= missing
		return false
	}
	failed := func(part cluster.Parts, err error) bool { return parts&part != 0 && err != nil }
	return !failed(cluster.Nodes, s.Nodes.Err) && !failed(cluster.AllPods, s.Pods.Err) &&
		!failed(cluster.DaemonSets, s.DaemonSets.Err) && !failed(cluster.Autoscaler, s.Deployments.Err)
}

// findAutoscaler prefers what the cluster shows now to what the inventory says.
func (q *inquiry) findAutoscaler() {
	if q.seenAutoscaler == nil {
		q.seenAutoscaler = new(q.Snapshot.AutoscalerSummary())
	}
	q.autoscaler = *q.seenAutoscaler
	if !q.canRead(cluster.Autoscaler) && q.Inventory != nil && q.Inventory.Autoscaler != nil {
		q.autoscaler = *q.Inventory.Autoscaler
	}
}

// marked reports whether a scheduler has tried every live node for the pod, and found none.
func (q *inquiry) marked() bool { return q.exists && autoscaler.Unschedulable(q.object) != nil }

// awaitsMark reports whether the autoscaler passes the pod over because no scheduler has marked it.
func (q *inquiry) awaitsMark() bool { return q.passedOver != nil && q.passedOver.reason == NotMarked }

// age is 0 for a template.
func (q *inquiry) age() time.Duration {
	if created := q.object.CreationTimestamp; q.exists && !created.IsZero() {
		return q.now.Sub(created.Time)
	}
	return 0
}

func (q *inquiry) ago(t time.Time) string { return text.Age(t, q.now) + " ago" }

// describePod is a fix that points to the pod's events.
func (q *inquiry) describePod() string {
	return "see the events in: kubectl describe pod -n " + q.object.Namespace + " " + q.object.Name
}

func (j *Judge) node(name string) *corev1.Node {
	if j.nodes == nil {
		j.nodes = make(map[string]*corev1.Node, len(j.Snapshot.Nodes.Value))
		for _, node := range j.Snapshot.Nodes.Value {
			j.nodes[node.Name] = node
		}
	}
	return j.nodes[name]
}
