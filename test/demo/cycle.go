package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/internal/wake"
)

const podName = "train"

// shownReasons are those of the pod's events that nodewake writes.
var shownReasons = sets.New(wake.ReasonWaking, wake.ReasonLaunchFailed, wake.ReasonNodeStarting, wake.ReasonLeft)

// report prints one line of the timeline.
func (d *demo) report(reason, message string) {
	var line strings.Builder
	text.Hang(&line, fmt.Sprintf("%3.0fs  %-13s ", time.Since(d.podCreated).Seconds(), reason), message)
	fmt.Print(&line)
}

func await(ctx context.Context, done wait.ConditionWithContextFunc) error {
	return wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 3*time.Minute, true, done)
}

// wake creates the pod, and shows its events until it runs.
func (d *demo) wake(ctx context.Context) error {
	if err := d.kubectl(ctx, "create", "-f", "train.yaml"); err != nil {
		return err
	}
	d.podCreated = time.Now()
	pods := d.Client.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Get(ctx, podName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	pool, selector := pod.Annotations[routing.RoutedAnnotation], labels.Set(pod.Spec.NodeSelector)
	d.report("Routed", fmt.Sprintf("To pool %s, with the nodeSelector %s.", pool, selector))

	shown := sets.New[string]()
	err = await(ctx, func(ctx context.Context) (_ bool, err error) {
		if pod, err = pods.Get(ctx, podName, metav1.GetOptions{}); err != nil {
			return false, err
		}
		return pod.Status.Phase == corev1.PodRunning, d.showNewEvents(ctx, shown)
	})
	if err != nil {
		return fmt.Errorf("the pod does not run: %w", err)
	}
	node, err := d.Client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	if err == nil {
		d.report("Running", "On a node of "+node.Labels[autoscaler.LabelNodegroup]+".")
	}
	return err
}

func (d *demo) showNewEvents(ctx context.Context, shown sets.Set[string]) error {
	// An event's name ends with its time, so the list is in order.
	ofPod := metav1.ListOptions{FieldSelector: "involvedObject.name=" + podName}
	events, err := d.Client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, ofPod)
	if err != nil {
		return err
	}
	for _, event := range events.Items {
		if shownReasons.Has(event.Reason) && !shown.Has(event.Name) {
			shown.Insert(event.Name)
			d.report(event.Reason, event.Message)
		}
	}
	return nil
}

// returnToZero deletes the pod, and waits for the autoscaler to remove its node.
func (d *demo) returnToZero(ctx context.Context) error {
	if err := d.kubectl(ctx, "delete", "pod", podName); err != nil {
		return err
	}
	if err := d.awaitZero(ctx, "gpu-on-demand"); err != nil {
		return err
	}
	d.report("Idle", "The autoscaler has removed the node.")
	// The autoscaler takes back its request for a spot node only when it next reads the groups.
	if err := d.awaitZero(ctx, "gpu-spot"); err != nil {
		return err
	}
	d.report("Zero", "Both groups are at zero again.")
	return nil
}

func (d *demo) awaitZero(ctx context.Context, group string) error {
	err := await(ctx, func(ctx context.Context) (bool, error) {
		desired, err := d.AWS.DesiredCapacity(ctx, group)
		return desired == 0, err
	})
	if err != nil {
		return fmt.Errorf("%s does not return to zero: %w", group, err)
	}
	return nil
}
