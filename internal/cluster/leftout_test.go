package cluster

import (
	"errors"
	"testing"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

func TestEveryNodeOutsideTheGroupsIsLeftOutUnderOneKind(t *testing.T) {
	node := func(name string, labels map[string]string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.NodeSpec{ProviderID: "aws:///z/i-" + name}}
	}
	s := New(Facts{Request: Request{Config: config.Default()}, Nodes: ReadOf([]*corev1.Node{
		node("karpenter", map[string]string{autoscaler.LabelKarpenterPool: "a"}),
		node("auto", map[string]string{autoscaler.LabelKarpenterPool: "a", "eks.amazonaws.com/compute-type": "auto"}),
		node("fargate", map[string]string{"eks.amazonaws.com/compute-type": "fargate"}),
		node("managed", map[string]string{autoscaler.LabelNodegroup: "new"}),
		node("worker", nil), node("stray", nil),
	}, nil)})
	workers := &cloud.Group{Name: "workers", ASG: &asgtypes.AutoScalingGroup{Instances: []asgtypes.Instance{{InstanceId: new("i-worker")}}}}
	namesByKind := func(skipped Read[[]*cloud.Group]) map[OmissionKind][]string {
		names := map[OmissionKind][]string{}
		for _, omission := range s.LeftOut(skipped) {
			names[omission.Kind] = omission.Names
		}
		return names
	}

	assert.Equal(t, map[OmissionKind][]string{
		SelfManaged: {"workers"}, Karpenter: {"karpenter"}, AutoMode: {"auto"}, Fargate: {"fargate"}, OtherNodes: {"stray"},
	}, namesByKind(ReadOf([]*cloud.Group{workers}, nil)))

	unlisted := namesByKind(Read[[]*cloud.Group]{Err: errors.New("denied")})
	assert.Contains(t, unlisted, SelfManaged)
	assert.NotContains(t, unlisted, OtherNodes, "any node may be in a group that could not be listed")
}
