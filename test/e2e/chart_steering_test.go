package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
)

// steeringRelease is an installed chart, with a client that has its syncer's identity.
type steeringRelease struct {
	chartRelease

	syncer kubernetes.Interface
	// waiting is a tenant's pod.
	waiting *corev1.Pod
	owner   *batchv1.Job
}

var dryRunAll = []string{metav1.DryRunAll}

func TestChartConfinesSteering(t *testing.T) {
	t.Parallel()
	cluster, ctx := rig.NewCluster(t, rig.ClusterOptions{ControllerManager: true}), t.Context()
	asSyncer := *cluster.Config
	asSyncer.Impersonate.UserName = "system:serviceaccount:nodewake:nodewake-sync"
	r := steeringRelease{chartRelease: chartRelease{Cluster: cluster, account: newAWS(t)}, syncer: kubernetes.NewForConfigOrDie(&asSyncer)}
	r.upgrade(t, "")

	pod := rig.Pod("default", "train", rig.Resources{"cpu": "2", "nvidia.com/gpu": "1"})
	pod.Labels, pod.Annotations = map[string]string{"app": "train"}, map[string]string{"team": "ml", steering.DelayAnnotation: "5s"}
	var err error
	r.waiting, err = r.CreatePod(ctx, pod)
	require.NoError(t, err)
	// The policies take a moment to come into force.
	rig.Eventually(t, func(t *assert.CollectT) {
		_, err := r.syncer.CoreV1().Pods("nodewake").Create(ctx, rig.Pod("nodewake", "other", nil), metav1.CreateOptions{DryRun: dryRunAll})
		assert.ErrorContains(t, err, "only stand-ins")
		pods, patch := r.syncer.CoreV1().Pods("default"), []byte(`{"metadata": {"labels": null}}`)
		_, err = pods.Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{DryRun: dryRunAll})
		assert.ErrorContains(t, err, "nodewake's syncer")
		assert.ErrorContains(t, pods.Delete(ctx, pod.Name, metav1.DeleteOptions{DryRun: dryRunAll}), "nodewake's syncer")
	})
	r.owner, err = (&steering.Owners{Client: r.syncer, Namespace: "nodewake"}).Current(ctx)
	require.NoError(t, err)
	// This owner must not expire during the test.
	r.kubectl(t, "patch", "job", r.owner.Name, "--patch", `{"spec": {"ttlSecondsAfterFinished": 3600}}`)

	t.Run("the syncer can hold a pod and change nothing else in it", r.testHolds)
	t.Run("the syncer can create stand-ins and no other pod", r.testStandIns)
	t.Run("the syncer can mark a stand-in and change no other status", r.testStatus)
	t.Run("the syncer can create owners and no other Job", r.testOwners)
	t.Run("the syncer can report its state", r.testSignal)
	t.Run("no pod that runs can have the priority of stand-ins", r.testPriority)
	t.Run("a stand-in ends with its owner", r.testOwnerExpires)
	t.Run("uninstalling leaves no stand-in", r.testUninstallRemovesStandIns)
}

func (r steeringRelease) newStandIn(t *testing.T, owner *batchv1.Job) *corev1.Pod {
	t.Helper()
	standIn, err := steering.NewStandIn(steering.Needs{Pod: r.waiting, Groups: []string{"gpu"}}, owner)
	require.NoError(t, err)
	return standIn
}

func (r steeringRelease) createStandIn(t *testing.T, owner *batchv1.Job) *corev1.Pod {
	t.Helper()
	standIn, err := r.syncer.CoreV1().Pods("nodewake").Create(t.Context(), r.newStandIn(t, owner), metav1.CreateOptions{})
	require.NoError(t, err)
	return standIn
}

func assertPolicyDenies(t *testing.T, err error, attempt string) {
	t.Helper()
	assert.ErrorContains(t, err, "ValidatingAdmissionPolicy", attempt)
	assert.True(t, apierrors.IsForbidden(err), "%s: %v", attempt, err)
}

func (r steeringRelease) testHolds(t *testing.T) {
	patch := func(patch []byte) (*corev1.Pod, error) {
		return r.syncer.CoreV1().Pods("default").Patch(t.Context(), r.waiting.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	}
	held, err := patch(steering.HoldPatch(r.waiting, time.Now().Add(steering.HoldLength)))
	require.NoError(t, err)
	assert.True(t, steering.HoldOf(held).Active(time.Now()))
	_, err = patch(steering.ReleasePatch(r.waiting))
	assert.True(t, apierrors.IsConflict(err), "a patch from an old copy of the pod: %v", err)
	released, err := patch(steering.ReleasePatch(held))
	require.NoError(t, err)
	assert.Equal(t, r.waiting.Annotations, released.Annotations)

	for _, attempt := range []string{
		`{"metadata": {"annotations": {"team": "other"}}}`,
		`{"metadata": {"annotations": {"team": null}}}`,
		`{"metadata": {"annotations": {"nodewake.io/hold": "1s", "nodewake.io/routed-to": "gpu"}}}`,
		`{"metadata": {"labels": {"app": "other"}}}`,
		`{"metadata": {"finalizers": ["example.com/keep"]}}`,
		`{"metadata": {"generateName": "other-"}}`,
		`{"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "gone"}]}}`,
		`{"spec": {"containers": [{"name": "` + r.waiting.Spec.Containers[0].Name + `", "image": "example.invalid/other"}]}}`,
		`{"spec": {"activeDeadlineSeconds": 1}}`,
	} {
		_, err := patch([]byte(attempt))
		assertPolicyDenies(t, err, attempt)
	}
}

func (r steeringRelease) testStandIns(t *testing.T) {
	ctx, pods := t.Context(), r.syncer.CoreV1().Pods("nodewake")
	secret := corev1.LocalObjectReference{Name: "nodewake-tls"}
	for attempt, change := range map[string]func(*corev1.Pod){
		"a real scheduler": func(p *corev1.Pod) { p.Spec.SchedulerName, p.Spec.PriorityClassName = "", "" },
		"a node":           func(p *corev1.Pod) { p.Spec.NodeName = "node" },
		"preemption":       func(p *corev1.Pod) { p.Spec.PriorityClassName = "system-node-critical" },
		"an identity":      func(p *corev1.Pod) { p.Spec.ServiceAccountName = "nodewake-webhook" },
		"a token":          func(p *corev1.Pod) { p.Spec.AutomountServiceAccountToken = nil },
		"a volume":         func(p *corev1.Pod) { p.Spec.Volumes = []corev1.Volume{{Name: "scratch"}} },
		"the host":         func(p *corev1.Pod) { p.Spec.HostNetwork = true },
		"privileges":       func(p *corev1.Pod) { p.Spec.Containers[0].SecurityContext = nil },
		"another image":    func(p *corev1.Pod) { p.Spec.Containers[0].Image = "busybox" },
		"a command":        func(p *corev1.Pod) { p.Spec.Containers[0].Command = []string{"sh"} },
		"a secret": func(p *corev1.Pod) {
			p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: secret}}}
		},
		"an init container":    func(p *corev1.Pod) { p.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "pause"}} },
		"no owner":             func(p *corev1.Pod) { p.OwnerReferences = nil },
		"a controlling owner":  func(p *corev1.Pod) { p.OwnerReferences[0].Controller = new(true) },
		"a finalizer":          func(p *corev1.Pod) { p.Finalizers = []string{"example.com/keep"} },
		"another name":         func(p *corev1.Pod) { p.Name = "db-0" },
		"the webhook's label":  func(p *corev1.Pod) { p.Labels["app.kubernetes.io/component"] = "webhook" },
		"a ReplicaSet's label": func(p *corev1.Pod) { p.Labels["pod-template-hash"] = "abc" },
	} {
		pod := r.newStandIn(t, r.owner)
		change(pod)
		_, err := pods.Create(ctx, pod, metav1.CreateOptions{})
		assertPolicyDenies(t, err, attempt)
	}

	r.kubectl(t, "label", "namespace", "nodewake", "pod-security.kubernetes.io/enforce=restricted")
	defer r.kubectl(t, "label", "namespace", "nodewake", "pod-security.kubernetes.io/enforce-")
	standIn := r.createStandIn(t, r.owner)
	assert.EqualValues(t, 1_000_000_000, *standIn.Spec.Priority)
	assert.Equal(t, corev1.PreemptNever, *standIn.Spec.PreemptionPolicy)
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: standIn.Name}, Target: corev1.ObjectReference{Name: "node"}}
	assert.True(t, apierrors.IsForbidden(pods.Bind(ctx, binding, metav1.CreateOptions{})))
	assert.NoError(t, pods.Delete(ctx, standIn.Name, metav1.DeleteOptions{}))
}

func (r steeringRelease) testStatus(t *testing.T) {
	patch := func(name string, patch []byte) (*corev1.Pod, error) {
		return r.syncer.CoreV1().Pods("nodewake").Patch(t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	standIn, err := patch(r.createStandIn(t, r.owner).Name, steering.UnschedulablePatch(time.Now()))
	require.NoError(t, err)
	assert.NotNil(t, autoscaler.Unschedulable(standIn))

	for _, attempt := range []string{
		`{"status": {"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}}`,
		`{"status": {"phase": "Running"}}`,
		`{"status": {"nominatedNodeName": "node"}}`,
		`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`,
		`{"metadata": {"labels": {"app.kubernetes.io/component": "webhook"}}}`,
	} {
		_, err := patch(standIn.Name, []byte(attempt))
		assertPolicyDenies(t, err, attempt)
	}
	neighbour, err := r.CreatePod(t.Context(), rig.Pod("nodewake", "neighbour", nil))
	require.NoError(t, err)
	_, err = patch(neighbour.Name, steering.UnschedulablePatch(time.Now()))
	assertPolicyDenies(t, err, "the status of another pod")
}

func (r steeringRelease) newOwner(t *testing.T) *batchv1.Job {
	t.Helper()
	class, err := r.syncer.SchedulingV1().PriorityClasses().Get(t.Context(), steering.PriorityClassName("nodewake"), metav1.GetOptions{})
	require.NoError(t, err)
	return steering.NewOwner("nodewake", class)
}

func (r steeringRelease) testOwners(t *testing.T) {
	for attempt, change := range map[string]func(*batchv1.JobSpec){
		"pods":               func(s *batchv1.JobSpec) { s.Parallelism = nil },
		"work to do":         func(s *batchv1.JobSpec) { s.Completions = nil },
		"no end":             func(s *batchv1.JobSpec) { s.TTLSecondsAfterFinished = nil },
		"a late end":         func(s *batchv1.JobSpec) { s.TTLSecondsAfterFinished = new(int32(3600)) },
		"a suspension":       func(s *batchv1.JobSpec) { s.Suspend = new(true) },
		"another controller": func(s *batchv1.JobSpec) { s.ManagedBy = new("example.com/other") },
		"an identity":        func(s *batchv1.JobSpec) { s.Template.Spec.ServiceAccountName = "nodewake-webhook" },
		"a real scheduler":   func(s *batchv1.JobSpec) { s.Template.Spec.SchedulerName = "" },
		"a selector": func(s *batchv1.JobSpec) {
			s.Template.Labels = map[string]string{"app": "other"}
			s.ManualSelector, s.Selector = new(true), &metav1.LabelSelector{MatchLabels: s.Template.Labels}
		},
	} {
		job := r.newOwner(t)
		change(&job.Spec)
		_, err := r.syncer.BatchV1().Jobs("nodewake").Create(t.Context(), job, metav1.CreateOptions{})
		assertPolicyDenies(t, err, attempt)
	}
}

func (r steeringRelease) testSignal(t *testing.T) {
	publisher := steering.Publisher{Leases: r.syncer.CoordinationV1().Leases("nodewake")}
	for _, state := range []steering.State{{Reason: steering.Steering}, {Reason: steering.Disabled, Message: "it is turned off"}} {
		require.NoError(t, publisher.Publish(t.Context(), state))
		signal, err := r.Client.CoordinationV1().Leases("nodewake").Get(t.Context(), steering.SignalName, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, state, steering.StateOf(signal, time.Now()))
		assert.Equal(t, steering.NoSyncer, steering.StateOf(signal, time.Now().Add(time.Minute)).Reason)
	}
}

func (r steeringRelease) testPriority(t *testing.T) {
	pod := rig.Pod("default", "urgent", nil)
	pod.Spec.PriorityClassName = steering.PriorityClassName("nodewake")
	_, err := r.CreatePod(t.Context(), pod)
	assertPolicyDenies(t, err, "a tenant's pod")
}

func (r steeringRelease) testOwnerExpires(t *testing.T) {
	ctx, jobs := t.Context(), r.Client.BatchV1().Jobs("nodewake")
	owner, err := r.syncer.BatchV1().Jobs("nodewake").Create(ctx, r.newOwner(t), metav1.CreateOptions{})
	require.NoError(t, err)
	standIn := r.createStandIn(t, owner)
	rig.Eventually(t, func(t *assert.CollectT) {
		job, err := jobs.Get(ctx, owner.Name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.NotNil(t, job.Status.CompletionTime, "the owner's time to live runs from its completion")
	})
	stored, err := r.Client.CoreV1().Pods("nodewake").Get(ctx, standIn.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, standIn.OwnerReferences, stored.OwnerReferences, "the Job controller leaves the stand-in alone")

	_, err = jobs.Patch(ctx, owner.Name, types.MergePatchType, []byte(`{"spec": {"ttlSecondsAfterFinished": 1}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	rig.Eventually(t, func(t *assert.CollectT) {
		_, err := r.Client.CoreV1().Pods("nodewake").Get(ctx, standIn.Name, metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err))
	})
}

func (r steeringRelease) testUninstallRemovesStandIns(t *testing.T) {
	ctx := t.Context()
	r.createStandIn(t, r.owner)
	_, err := r.Helm(ctx, "uninstall", "nodewake", "--namespace=nodewake")
	require.NoError(t, err)
	rig.Eventually(t, func(t *assert.CollectT) {
		left, err := r.Kubectl(ctx, "get", "pods,jobs", "--all-namespaces", "--selector", steering.Selector, "--output=name")
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}
