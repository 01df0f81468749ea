package autoscaler

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/fit"
)

// The annotations by which people overrule the autoscaler.
const (
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	SafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeLocalVolumes  = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

// The minor versions that changed the drain rules.
const (
	systemPodTimeoutSince = 33
	onCompletionSince     = 36
)

// BlockReason is a reason why the autoscaler does not evict a pod, and so keeps its node.
type BlockReason string

// The reasons.
const (
	NotSafeToEvict    BlockReason = "NotSafeToEvict"
	AwaitsCompletion  BlockReason = "AwaitsCompletion"
	NoController      BlockReason = "NoController"
	CustomController  BlockReason = "CustomController"
	SystemPod         BlockReason = "SystemPod"
	LocalStorage      BlockReason = "LocalStorage"
	NoDisruptionsLeft BlockReason = "NoDisruptionsLeft"
)

// Block is what keeps a pod on its node. The zero value means that the pod may be evicted.
type Block struct {
	Reason BlockReason
	// Budget is set for NoDisruptionsLeft.
	Budget *policyv1.PodDisruptionBudget
	// Until is set if the block ends by itself at a known time.
	Until time.Time
}

// String describes the pods that are blocked in this way.
func (b Block) String() string {
	switch b.Reason {
	case NotSafeToEvict:
		return "pods annotated " + SafeToEvict + "=false"
	case AwaitsCompletion:
		return "pods annotated " + SafeToEvict + "=on-completion"
	case NoController:
		return "pods with no controller"
	case CustomController:
		return "pods of a controller that the autoscaler does not know"
	case SystemPod:
		return "kube-system pods with no PodDisruptionBudget"
	case LocalStorage:
		return "pods with local storage"
	case NoDisruptionsLeft:
		return "pods whose PodDisruptionBudget " + b.Budget.Namespace + "/" + b.Budget.Name + " allows no disruption"
	default:
		return ""
	}
}

// DrainRules decide which pods the autoscaler would evict from a node that it wants to remove.
// They assume that a pod's controller exists and has at least --min-replica-count replicas.
type DrainRules struct {
	flags Flags
	minor uint
	// budgets holds them by namespace. It is nil if they could not be read.
	budgets map[string][]budget
}

type budget struct {
	*policyv1.PodDisruptionBudget

	selector labels.Selector
}

// NewDrainRules takes the autoscaler's flags and minor version. Version 0 is unknown, and gets the newest rules.
// Budgets is nil if they could not be read.
func NewDrainRules(flags Flags, minor uint, budgets []*policyv1.PodDisruptionBudget) *DrainRules {
	r := &DrainRules{flags: flags, minor: minor}
	if budgets != nil {
		r.budgets = map[string][]budget{}
	}
	for _, b := range budgets {
		if selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil {
			r.budgets[b.Namespace] = append(r.budgets[b.Namespace], budget{b, selector})
		}
	}
	return r
}

var knownControllers = []string{"ReplicaSet", "StatefulSet", "Job", "ReplicationController"}

// MustMove reports whether the autoscaler needs a place for the pod on another node before it removes the pod's node.
func (r *DrainRules) MustMove(pod *corev1.Pod, now time.Time) bool {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !finished && !fit.IsMirror(pod) && !fit.IsDaemon(pod) && !r.flags.IsExpendable(pod) && !isLongTerminating(pod, now)
}

// Check says what keeps a pod on its node. As in the autoscaler, the first rule that applies decides.
func (r *DrainRules) Check(pod *corev1.Pod, now time.Time) Block {
	if !r.MustMove(pod, now) {
		return Block{}
	}
	budgets := r.budgetsOf(pod)
	switch owner, safe := metav1.GetControllerOfNoCopy(pod), pod.Annotations[SafeToEvict]; {
	case safe == "true":
		// The autoscaler then ignores budgets in its plan, but the API server still refuses the eviction.
	case safe == "on-completion" && r.since(onCompletionSince):
		return Block{Reason: AwaitsCompletion}
	case owner == nil:
		return Block{Reason: NoController}
	case !slices.Contains(knownControllers, owner.Kind) && r.skipsNodesWith("custom-controller-pods"):
		return Block{Reason: CustomController}
	case pod.Namespace == metav1.NamespaceSystem && r.skipsNodesWith("system-pods") && r.budgets != nil && len(budgets) == 0:
		return r.checkSystemPod(pod, now)
	case safe == "false":
		return Block{Reason: NotSafeToEvict}
	case hasLocalStorage(pod) && r.skipsNodesWith("local-storage"):
		return Block{Reason: LocalStorage}
	}
	for _, b := range budgets {
		if b.Status.DisruptionsAllowed < 1 {
			return Block{Reason: NoDisruptionsLeft, Budget: b}
		}
	}
	return Block{}
}

// checkSystemPod judges a kube-system pod with no budget. After the timeout it is evicted whatever its annotations and volumes.
func (r *DrainRules) checkSystemPod(pod *corev1.Pod, now time.Time) Block {
	if !r.since(systemPodTimeoutSince) || pod.CreationTimestamp.IsZero() {
		return Block{Reason: SystemPod}
	}
	// The flag really is spelt this way.
	timeout, _ := r.flags.Duration("blocking-system-pod-distruption-timeout", time.Hour)
	until := pod.CreationTimestamp.Add(timeout)
	if now.After(until) {
		return Block{}
	}
	return Block{Reason: SystemPod, Until: until}
}

func (r *DrainRules) budgetsOf(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	var matching []*policyv1.PodDisruptionBudget
	for _, b := range r.budgets[pod.Namespace] {
		if b.selector.Matches(labels.Set(pod.Labels)) {
			matching = append(matching, b.PodDisruptionBudget)
		}
	}
	return matching
}

func (r *DrainRules) since(minor uint) bool { return r.minor == 0 || r.minor >= minor }

func (r *DrainRules) skipsNodesWith(kind string) bool {
	return r.flags.Enabled("skip-nodes-with-"+kind, true)
}

func isLongTerminating(pod *corev1.Pod, now time.Time) bool {
	const margin = 30 * time.Second
	grace := time.Duration(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
	return pod.DeletionTimestamp != nil && now.After(pod.DeletionTimestamp.Add(grace+margin))
}

func hasLocalStorage(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		local := v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		return local && !slices.Contains(strings.Split(pod.Annotations[safeLocalVolumes], ","), v.Name)
	})
}
