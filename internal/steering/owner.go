package steering

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	// OwnerLifetime is the longest that a stand-in lives, even if nodewake dies. It must end before its pod's hold lapses:
	// the stand-in would take the coming node in the autoscaler's plan, and the pod would start a second one.
	OwnerLifetime = 20 * time.Second
	// ownerReuse is how long new stand-ins get the same owner. Each can so live for at least 15 seconds.
	ownerReuse = 5 * time.Second
)

// NewOwner builds a Job that bounds the life of stand-ins. It has no work, so it makes no pod and is complete at once.
// Kubernetes deletes it after OwnerLifetime, and its stand-ins with it.
// The Job in turn belongs to the chart's PriorityClass, so that uninstalling the chart deletes them at once.
func NewOwner(namespace string, class *schedulingv1.PriorityClass) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: newMeta(namespace), Spec: batchv1.JobSpec{
		Completions: new(int32(0)), Parallelism: new(int32(0)), TTLSecondsAfterFinished: new(int32(OwnerLifetime.Seconds())),
		Template: corev1.PodTemplateSpec{Spec: inertSpec(namespace)},
	}}
	job.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "scheduling.k8s.io/v1", Kind: "PriorityClass", Name: class.Name, UID: class.UID},
	}
	return job
}

// Owners creates owners as they are needed. Nothing has to delete them. It is for one goroutine.
type Owners struct {
	Client    kubernetes.Interface
	Namespace string

	current *batchv1.Job
	created time.Time
}

// Current returns the owner for stand-ins that are created now.
func (o *Owners) Current(ctx context.Context) (*batchv1.Job, error) {
	if time.Since(o.created) < ownerReuse {
		return o.current, nil
	}
	class, err := o.Client.SchedulingV1().PriorityClasses().Get(ctx, PriorityClassName(o.Namespace), metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the PriorityClass for stand-ins, which the chart creates: %w", err)
	}
	job, err := o.Client.BatchV1().Jobs(o.Namespace).Create(ctx, NewOwner(o.Namespace, class), metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("create the Job that owns stand-ins: %w", err)
	}
	o.current, o.created = job, time.Now()
	return job, nil
}
