package kube

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/test/sample"
)

func TestReplicasShareWhatTheyHaveInCommon(t *testing.T) {
	pod := sample.New(1).Job(t.Name(), 0)
	first, second := trimPod(pod.DeepCopy()), trimPod(pod.DeepCopy())
	assert.Same(t, &first.Spec.Containers[0], &second.Spec.Containers[0])
}

func TestSharingChangesNoPod(t *testing.T) {
	source := sample.New(1)
	containers := source.Pod("", "").Spec.Containers
	for i := range 500 {
		pod := source.Pod(t.Name(), fmt.Sprint("pod-", i))
		pod.OwnerReferences, pod.Spec.Containers = nil, containers
		alone := trimPod(pod.DeepCopy())
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web"}}
		alone.OwnerReferences = pod.OwnerReferences
		assert.Equal(t, alone, trimPod(pod))
	}
}
