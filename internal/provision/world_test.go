package provision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// world is a cluster in memory, on a clock that the test moves.
type world struct {
	Options

	t          testing.TB
	now        time.Time
	config     *config.Config
	version    string
	from       *cloud.Group
	subnets    []catalog.Subnet
	offers     []catalog.Offer
	groups     map[string]*cloud.Group
	nodes      nodemodel.Nodes
	pods       []*corev1.Pod
	daemonSets []*appsv1.DaemonSet
	// state is kept as it is stored, so that every pass is a restart.
	state string
	// lag is how long EKS takes to create or delete a group, and due when it will be done with each.
	lag    time.Duration
	due    map[string]time.Time
	serial int
	// activities holds each group's launches, newest first.
	activities map[string]cluster.Read[[]asgtypes.Activity]
	// intercept, if set, may answer a call in place of EKS.
	intercept func(*Action) (handled bool, err error)
	// untagged keeps new groups from getting their first tags.
	untagged bool
}

// families are as EC2 describes them, up to 8xlarge: m5, and g5 and g6 with one GPU.
func families(zones ...string) (offers []catalog.Offer) {
	for _, family := range []string{"m5", "g5", "g6"} {
		for _, size := range []struct {
			name                         string
			vCPUs, interfaces, addresses int64
		}{{"large", 2, 3, 10}, {"xlarge", 4, 4, 15}, {"2xlarge", 8, 4, 15}, {"4xlarge", 16, 8, 30}, {"8xlarge", 32, 8, 30}} {
			t := &cloud.InstanceType{
				Name: family + "." + size.name, Architecture: "amd64", VCPUs: size.vCPUs, MemoryMiB: size.vCPUs * 4096,
				Interfaces: size.interfaces, AddressesPerInterface: size.addresses, Nitro: true,
			}
			if family != "m5" {
				t.WholeGPUs, t.GPUModel, t.Accelerators = 1, family, map[corev1.ResourceName]int64{"nvidia.com/gpu": 1}
			}
			if family == "m5" || size.vCPUs > 2 {
				offers = append(offers, catalog.Offer{Zones: zones, InstanceType: t})
			}
		}
	}
	return offers
}

// newWorld has the pool "p" with these fields in its provision block, in zones of these letters.
func newWorld(t testing.TB, zones, provision string) *world {
	w := &world{
		Options: Options{Paced: true, Quota: 30}, t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), version: "1.34",
		groups: map[string]*cloud.Group{}, nodes: nodemodel.Nodes{}, due: map[string]time.Time{}, state: `{"version": 1}`,
	}
	w.offers, w.activities = families(strings.Split(zones, "")...), map[string]cluster.Read[[]asgtypes.Activity]{}
	for _, letter := range zones {
		w.subnets = append(w.subnets, catalog.Subnet{ID: "subnet-" + string(letter), Zone: fit.Zone{Name: string(letter)}})
	}
	w.from = &cloud.Group{
		Name: "base", Cluster: "prod", Types: []*cloud.InstanceType{w.offers[0].InstanceType},
		Nodegroup: &ekstypes.Nodegroup{AmiType: ekstypes.AMITypesAl2023X8664Standard, NodeRole: new("role"), DiskSize: new(int32(20))},
	}
	w.provision(provision)
	return w
}

func (w *world) provision(fields string) {
	w.configure(`pools: [{name: p, nodeSelector: {usage: p}, provision: {from: base, ` + fields + `}}]`)
}

func (w *world) configure(text string) {
	var err error
	w.config, err = config.Parse([]byte(text))
	require.NoError(w.t, err)
}

func (w *world) snapshot() *cluster.Snapshot {
	facts := cluster.Facts{Request: cluster.Request{Config: w.config}, Now: w.now}
	facts.Pods.Value, facts.DaemonSets.Value = w.pods, w.daemonSets
	facts.Nodes.Value = slices.AppendSeq([]*corev1.Node{}, maps.Values(w.nodes))
	facts.Activities = w.activities
	for _, name := range w.names() {
		facts.NodeGroups.Value = append(facts.NodeGroups.Value, w.groups[name])
	}
	env := catalog.Environment{From: w.from, Version: w.version, Subnets: w.subnets, Offers: w.offers, Groups: facts.NodeGroups.Value}
	for i := range w.config.Pools {
		if pool := &w.config.Pools[i]; pool.Provision != nil {
			listed, err := catalog.Build(pool, env)
			require.NoError(w.t, err)
			facts.Provisioned = append(facts.Provisioned, listed)
		}
	}
	return cluster.New(facts)
}

func (w *world) names() []string { return slices.Sorted(maps.Keys(w.groups)) }

// decide plans a pass, and changes nothing.
func (w *world) decide() *planner {
	state, err := decodeState(w.state)
	require.NoError(w.t, err)
	return decide(w.snapshot(), w.Options, state)
}

// run makes a whole pass in the provisioner's order. A call that returns context.Canceled stands for a kill.
func (w *world) run() *Plan {
	p, killed := w.decide(), false
	store := func() {
		text, err := json.Marshal(p.state)
		require.NoError(w.t, err)
		w.state = string(text)
	}
	store()
	p.execute(func(a *Action) error {
		if w.intercept != nil {
			if handled, err := w.intercept(a); handled {
				killed = errors.Is(err, context.Canceled)
				return err
			}
		}
		w.apply(a)
		return nil
	}, func(*Action) {})
	if killed {
		return p.plan
	}
	store()
	if len(p.plan.Actions) > 0 {
		p.Snapshot = w.snapshot()
	}
	for _, g := range p.Groups {
		if lacksFirstTags(g.Plan) && !w.untagged {
			g.Tags = g.Plan.After()
		}
	}
	return p.plan
}

// pass makes a whole pass, and returns what it did as "verb group".
func (w *world) pass() (done []string) {
	for _, a := range w.run().Actions {
		if a.Done {
			done = append(done, fmt.Sprint(a.Verb, " ", a.Group))
		}
	}
	return done
}

// failLaunch records a launch that has just failed with this message.
func (w *world) failLaunch(group, message string) {
	w.activities[group] = cluster.ReadOf([]asgtypes.Activity{{
		StatusCode: asgtypes.ScalingActivityStatusCodeFailed, StatusMessage: &message, StartTime: new(w.now), EndTime: new(w.now),
		Description: new("Launching a new EC2 instance.  Status Reason: " + message),
	}}, nil)
}

func (w *world) apply(a *Action) {
	g := w.groups[a.Group]
	switch a.Verb {
	case Create:
		require.Nil(w.t, g, "%s is created twice", a.Group)
		g = new(*a.spec.Group)
		g.Nodegroup = new(*g.Nodegroup)
		g.Nodegroup.Status, g.Nodegroup.CreatedAt, g.Nodegroup.Tags = ekstypes.NodegroupStatusCreating, new(w.now), a.tags
		w.groups[a.Group], w.due[a.Group] = g, w.now.Add(w.lag)
	case Tag:
		g.Nodegroup.Tags = labels.Merge(g.Nodegroup.Tags, a.tags)
	case Delete:
		if g.Nodegroup.Status != ekstypes.NodegroupStatusCreateFailed {
			require.NotEmpty(w.t, catalog.Closing(g), "%s is deleted while open", a.Group)
			require.Zero(w.t, *g.ASG.DesiredCapacity, "%s is deleted with nodes", a.Group)
		}
		g.Nodegroup.Status, w.due[a.Group] = ekstypes.NodegroupStatusDeleting, w.now.Add(w.lag)
	default:
		ng, c := g.Nodegroup, a.change
		ng.Labels = maps.Clone(ng.Labels)
		maps.Copy(ng.Labels, c.SetLabels)
		maps.DeleteFunc(ng.Labels, func(key, _ string) bool { return slices.Contains(c.RemoveLabels, key) })
		ng.Taints = append(slices.DeleteFunc(slices.Clone(ng.Taints), func(t ekstypes.Taint) bool {
			taint := cloud.Taint(t)
			return slices.ContainsFunc(slices.Concat(c.SetTaints, c.RemoveTaints), func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
		}), cloud.EKSTaints(c.SetTaints)...)
		if c.Bounds != nil {
			ng.ScalingConfig = c.Bounds.scaling(*g.ASG.DesiredCapacity)
			g.ASG.MaxSize = ng.ScalingConfig.MaxSize
			*g.ASG.DesiredCapacity = max(*g.ASG.DesiredCapacity, aws.ToInt32(ng.ScalingConfig.DesiredSize))
		}
	}
	w.advance(0)
}

// advance moves the clock, and lets EKS finish what is due.
func (w *world) advance(by time.Duration) {
	w.now = w.now.Add(by)
	for name, due := range w.due {
		g := w.groups[name]
		switch ng := g.Nodegroup; {
		case due.After(w.now):
			continue
		case ng.Status == ekstypes.NodegroupStatusDeleting:
			delete(w.groups, name)
			delete(w.activities, name)
		case ng.Status == ekstypes.NodegroupStatusCreating:
			ng.Status, g.Tags = ekstypes.NodegroupStatusActive, map[string]string{}
			g.ASG = &asgtypes.AutoScalingGroup{
				AutoScalingGroupName: &name, DesiredCapacity: new(*ng.ScalingConfig.DesiredSize), MaxSize: ng.ScalingConfig.MaxSize,
			}
			for _, key := range autoscaler.DiscoveryTags(g.Cluster) {
				g.Tags[key] = "owned"
			}
		}
		delete(w.due, name)
	}
}

// join gives a group a Ready node that is as its model says, for an instance that has been asked for or a new one.
func (w *world) join(group string) *corev1.Node {
	g := w.groups[group]
	w.serial++
	id, model := fmt.Sprint("i-", w.serial), nodemodel.New(g).Node()
	g.ASG.Instances = append(g.ASG.Instances, asgtypes.Instance{InstanceId: &id})
	*g.ASG.DesiredCapacity = max(*g.ASG.DesiredCapacity, int32(len(g.ASG.Instances)))
	w.nodes[id] = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: id, Labels: model.Labels},
		Spec:       corev1.NodeSpec{ProviderID: "aws:///zone/" + id, Taints: model.Taints},
		Status: corev1.NodeStatus{Allocatable: model.Allocatable, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)},
		}},
	}
	return w.nodes[id]
}

func (w *world) leave(group string, node *corev1.Node) {
	asg := w.groups[group].ASG
	asg.Instances = slices.DeleteFunc(asg.Instances, func(i asgtypes.Instance) bool { return *i.InstanceId == node.Name })
	*asg.DesiredCapacity--
	delete(w.nodes, node.Name)
}

// pod adds a pod of pool "p" that the scheduler has found no node for.
func (w *world) pod(cpu, memory string) *corev1.Pod {
	w.serial++
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint("pod-", w.serial)},
		Spec: corev1.PodSpec{NodeSelector: map[string]string{"usage": "p"}, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory)},
			},
		}}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, LastTransitionTime: metav1.NewTime(w.now)},
		}},
	}
	w.pods = append(w.pods, pod)
	return pod
}

// daemon adds a DaemonSet that runs on every node of pool "p".
func (w *world) daemon(cpu, memory string) {
	daemonSet := &appsv1.DaemonSet{}
	daemonSet.Spec.Template.Spec = w.pod(cpu, memory).Spec
	w.daemonSets, w.pods = append(w.daemonSets, daemonSet), w.pods[:len(w.pods)-1]
}

// fill gives a group a node with one pod on it.
func (w *world) fill(group, cpu string) { w.pod(cpu, "1Gi").Spec.NodeName = w.join(group).Name }
