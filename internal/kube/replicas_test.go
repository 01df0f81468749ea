package kube

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/sample"
)

func TestOnlySmallReplicasOnNodesShareMemory(t *testing.T) {
	for name, c := range map[string]struct {
		node, label string
		want        bool
	}{
		"on a node": {node: "n", want: true},
		"waiting":   {},
		"large":     {node: "n", label: strings.Repeat("x", maxReplicaBytes)},
	} {
		pod := sample.New(1).Job(name, 0)
		pod.Spec.NodeName, pod.Labels["note"] = c.node, c.label
		first, second := trimPod(pod.DeepCopy()), trimPod(pod.DeepCopy())
		assert.Equal(t, c.want, &first.Spec.Containers[0] == &second.Spec.Containers[0], name)
	}
}

func TestSharingChangesNoPod(t *testing.T) {
	source := sample.New(1)
	containers := source.Pod("", "").Spec.Containers
	for i := range 500 {
		pod := source.Pod(t.Name(), fmt.Sprint("pod-", i))
		pod.OwnerReferences, pod.Spec.Containers, pod.Spec.NodeName = nil, containers, "n"
		alone := trimPod(pod.DeepCopy())
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web"}}
		alone.OwnerReferences = pod.OwnerReferences
		assert.Equal(t, alone, trimPod(pod))
	}
}
