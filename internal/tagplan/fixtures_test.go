package tagplan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgapi "github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/test/rig"
)

const prefix = autoscaler.TemplatePrefix

type (
	tags      = map[string]string
	resources = map[corev1.ResourceName]string
)

// world is one g5.12xlarge group, with four GPUs, and its nodes. It is also the Auto Scaling API.
type world struct {
	t *testing.T
	Planner
	*cloud.Group

	// others are the cluster's other groups.
	others []*cloud.Group
	// callsLeft, if not negative, is how many calls succeed before the syncer is killed.
	callsLeft int
	launched  int
}

var errKilled = errors.New("killed")

func newWorld(t *testing.T) *world {
	return &world{
		t: t, callsLeft: -1,
		Planner: Planner{Config: config.Default(), Nodes: nodemodel.Nodes{}, Now: time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)},
		Group: &cloud.Group{
			Name:      "gpu",
			Nodegroup: &ekstypes.Nodegroup{AmiType: "AL2023_x86_64_NVIDIA", CapacityType: "SPOT", Labels: tags{}, Tags: tags{}},
			ASG:       &asgtypes.AutoScalingGroup{AutoScalingGroupName: aws.String("eks-gpu"), MaxSize: aws.Int32(5)},
			Tags:      tags{"eks:cluster-name": "prod", "eks:nodegroup-name": "gpu", "aws:reserved": "not counted"},
			Zones:     []fit.Zone{{Name: "us-east-1a", ID: "use1-az1"}},
			Launch:    &cloud.Launch{ID: "lt-1", Version: 1},
			Types: []*cloud.InstanceType{{
				Name: "g5.12xlarge", Architecture: "amd64", VCPUs: 48, MemoryMiB: 196608, Interfaces: 15, AddressesPerInterface: 50, Nitro: true,
				WholeGPUs: 4, Accelerators: map[corev1.ResourceName]int64{accelerator.NvidiaGPU: 4},
			}},
		},
	}
}

func (w *world) call(batch []asgtypes.Tag) error {
	if w.callsLeft == 0 {
		return errKilled
	}
	w.callsLeft--
	require.NotEmpty(w.t, batch)
	require.LessOrEqual(w.t, len(batch), 25)
	return nil
}

func (w *world) CreateOrUpdateTags(_ context.Context, in *asgapi.CreateOrUpdateTagsInput,
	_ ...func(*asgapi.Options),
) (*asgapi.CreateOrUpdateTagsOutput, error) {
	if err := w.call(in.Tags); err != nil {
		return nil, err
	}
	for _, tag := range in.Tags {
		require.False(w.t, *tag.PropagateAtLaunch)
		require.LessOrEqual(w.t, len(*tag.Key), 128)
		require.LessOrEqual(w.t, len(*tag.Value), 256)
		require.True(w.t, *tag.Key == MarkerKey || strings.HasPrefix(*tag.Key, prefix), "the IAM policy allows no other key")
		w.Tags[*tag.Key] = *tag.Value
	}
	require.LessOrEqual(w.t, len(w.Tags), maxTags+1, "one tag is AWS's own")
	return nil, nil
}

func (w *world) DeleteTags(_ context.Context, in *asgapi.DeleteTagsInput, _ ...func(*asgapi.Options)) (*asgapi.DeleteTagsOutput, error) {
	if err := w.call(in.Tags); err != nil {
		return nil, err
	}
	for _, tag := range in.Tags {
		require.Nil(w.t, tag.Value)
		delete(w.Tags, *tag.Key)
	}
	return nil, nil
}

// read returns the group as a pass would find it, unaffected by later writes.
func (w *world) read() *cloud.Group {
	g := *w.Group
	g.Tags = maps.Clone(w.Tags)
	return &g
}

func (w *world) plan() *Plan { return w.Plans(append([]*cloud.Group{w.read()}, w.others...))[0] }

// sync makes a pass, and checks that a second one would write nothing.
func (w *world) sync() *Plan {
	w.t.Helper()
	plan := w.plan()
	require.NoError(w.t, plan.Apply(w.t.Context(), w))
	assert.Equal(w.t, plan.After(), w.Tags)
	assert.Empty(w.t, w.plan().calls(), "a converged pass writes nothing")
	return plan
}

// template returns the node-template tags without their prefix.
func (w *world) template() tags {
	short := tags{}
	for key, value := range w.Tags {
		if name, ok := strings.CutPrefix(key, prefix); ok && !IsBookkeeping(key) {
			short[name] = value
		}
	}
	return short
}

func (w *world) taint(key, value string, effect ekstypes.TaintEffect) {
	w.Nodegroup.Taints = append(w.Nodegroup.Taints, ekstypes.Taint{Key: &key, Value: &value, Effect: effect})
}

// fill adds other people's tags until only free are left.
func (w *world) fill(free int) {
	for i := 0; len(w.Tags)-1 < maxTags-free; i++ {
		w.Tags[fmt.Sprint("cost-center-", i)] = "x"
	}
}

// join adds a node that has been Ready for an hour, and whose allocatable equals its capacity.
func (w *world) join(capacity resources, labels tags) *corev1.Node {
	w.launched++
	id := fmt.Sprint("i-", w.launched)
	created := metav1.NewTime(w.Now.Add(time.Duration(w.launched)*time.Second - 2*time.Hour))
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-" + id, Labels: labels, CreationTimestamp: created}}
	node.Spec.ProviderID = "aws:///us-east-1a/" + id
	if w.Nodegroup != nil {
		for _, taint := range w.Nodegroup.Taints {
			node.Spec.Taints = append(node.Spec.Taints, cloud.Taint(taint))
		}
	}
	node.Status.Capacity = corev1.ResourceList{}
	for name, quantity := range capacity {
		node.Status.Capacity[name] = resource.MustParse(quantity)
	}
	node.Status.Allocatable = node.Status.Capacity.DeepCopy()
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: created}}
	w.Nodes[id] = node
	w.ASG.Instances = append(w.ASG.Instances, asgtypes.Instance{
		InstanceId: &id, InstanceType: new(w.Type().Name),
		LaunchTemplate: &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: &w.Launch.ID, Version: new(fmt.Sprint(w.Launch.Version))},
	})
	return node
}

// visit adds a node, makes a pass, and takes the group back to zero.
func (w *world) visit(capacity resources) {
	w.t.Helper()
	w.join(capacity, nil)
	w.sync()
	w.empty()
	w.sync()
}

// daemonSet returns a DaemonSet that tolerates every taint.
func daemonSet(name string, requests resources) *appsv1.DaemonSet {
	d := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
	d.Spec.Template.Spec = rig.Pod("", "", requests).Spec
	d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return d
}

func (w *world) empty() { w.ASG.Instances, w.Nodes = nil, nodemodel.Nodes{} }
