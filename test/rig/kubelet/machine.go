package kubelet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/test/rig"
)

var notReady = corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}

// machine is the kubelet of one instance.
type machine struct {
	client    kubernetes.Interface
	instance  rig.LaunchedInstance
	boot      Boot
	name      string
	terminate context.CancelCauseFunc
	// ready and removed say which steps are done.
	ready, removed atomic.Bool

	// node and devices are read from AWS before the node joins.
	node    *corev1.Node
	devices corev1.ResourceList
}

// start takes each step of the boot when it is due. A step is repeated until the API server accepts it.
func (m *machine) start(ctx context.Context, account *rig.AWS) error {
	if err := m.readHardware(ctx, account); err != nil {
		return err
	}
	steps := []struct {
		delay time.Duration
		take  func(context.Context) error
	}{
		{m.boot.JoinAfter, m.join}, {m.boot.ReadyAfter, m.becomeReady},
		{m.boot.DevicesAfter, m.publishDevices}, {m.boot.ShedAfter, m.shedStartupTaints},
	}
	due := m.instance.LaunchedAt
	for _, step := range steps {
		due = due.Add(step.delay)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(due)):
		}
		if err := rig.Until(ctx, func() error { return step.take(ctx) }); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) join(ctx context.Context) error {
	// A step with no delay is part of the step before it, so that nobody sees a state that the test did not ask for.
	node := m.node.DeepCopy()
	setReady(node, m.boot.ReadyAfter == 0)
	if m.boot.ReadyAfter > 0 {
		node.Spec.Taints = append(node.Spec.Taints, notReady)
	} else if m.boot.DevicesAfter == 0 {
		m.addDevices(node)
	}
	_, err := m.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

func setReady(node *corev1.Node, ready bool) {
	condition := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
	if !ready {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, "KubeletNotReady", "cni plugin not initialized"
	}
	node.Status.Conditions = []corev1.NodeCondition{condition}
}

func (m *machine) addDevices(node *corev1.Node) {
	if m.boot.DRADriver == "" {
		maps.Copy(node.Status.Capacity, m.devices)
		maps.Copy(node.Status.Allocatable, m.devices)
	}
}

func (m *machine) becomeReady(ctx context.Context) error {
	m.ready.Store(true)
	if m.boot.ReadyAfter == 0 {
		return nil
	}
	err := m.updateStatus(ctx, func(node *corev1.Node) {
		setReady(node, true)
		if m.boot.DevicesAfter == 0 {
			m.addDevices(node)
		}
	})
	if err != nil {
		return err
	}
	return m.removeTaints(ctx, notReady)
}

func (m *machine) publishDevices(ctx context.Context) error {
	if m.boot.DRADriver == "" {
		if m.boot.DevicesAfter == 0 {
			return nil
		}
		return m.updateStatus(ctx, m.addDevices)
	}
	slice := &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: m.name},
		Spec: resourcev1.ResourceSliceSpec{
			Driver: m.boot.DRADriver, NodeName: &m.name, Pool: resourcev1.ResourcePool{Name: m.name, Generation: 1, ResourceSliceCount: 1},
		},
	}
	count := m.devices[accelerator.DeviceIn(m.devices)]
	for i := range count.Value() {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
			Name:       fmt.Sprint("gpu-", i),
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new("gpu")}},
		})
	}
	_, err := m.client.ResourceV1().ResourceSlices().Create(ctx, slice, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

func (m *machine) shedStartupTaints(ctx context.Context) error {
	if len(m.boot.StartupTaints) == 0 {
		return nil
	}
	return m.removeTaints(ctx, m.boot.StartupTaints...)
}

func (m *machine) updateStatus(ctx context.Context, edit func(*corev1.Node)) error {
	node, err := m.client.CoreV1().Nodes().Get(ctx, m.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	edit(node)
	_, err = m.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}

func (m *machine) removeTaints(ctx context.Context, taints ...corev1.Taint) error {
	node, err := m.client.CoreV1().Nodes().Get(ctx, m.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, taint := range taints {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return taint.MatchTaint(&t) })
	}
	_, err = m.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	return err
}

// remove does what the cloud controller and the garbage collector do for a node whose instance has gone.
func (m *machine) remove(ctx context.Context) {
	// It fails only when the fleet or the API server has stopped.
	_ = rig.Until(ctx, func() error {
		if err := m.client.CoreV1().Nodes().Delete(ctx, m.name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
			return err
		}
		return client.IgnoreNotFound(m.client.ResourceV1().ResourceSlices().Delete(ctx, m.name, metav1.DeleteOptions{}))
	})
	m.removed.Store(true)
}
