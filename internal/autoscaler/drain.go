package autoscaler

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/fit"
)

// The annotations by which people overrule the autoscaler.
const (
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	SafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeLocalVolumes  = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

// BlockReason is a reason why the autoscaler does not evict a pod, and so keeps its node.
type BlockReason string

// The reasons.
const (
	NotSafeToEvict    BlockReason = "NotSafeToEvict"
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
}

// String describes the pods that are blocked in this way.
func (b Block) String() string {
	switch b.Reason {
	case NotSafeToEvict:
		return "pods annotated " + SafeToEvict + "=false"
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

// NewDrainRules takes the autoscaler's flags and minor version. Budgets is nil if they could not be read.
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

// Check says what keeps a pod on its node.
func (r *DrainRules) Check(pod *corev1.Pod, now time.Time) Block {
	if fit.IsMirror(pod) || fit.IsDaemon(pod) || pod.Annotations[SafeToEvict] == "true" {
		return Block{}
	}
	budgets := slices.DeleteFunc(slices.Clone(r.budgets[pod.Namespace]), func(b budget) bool {
		return !b.selector.Matches(labels.Set(pod.Labels))
	})
	switch owner := metav1.GetControllerOfNoCopy(pod); {
	case pod.Annotations[SafeToEvict] == "false":
		return Block{Reason: NotSafeToEvict}
	case owner == nil:
		return Block{Reason: NoController}
	case !slices.Contains(knownControllers, owner.Kind) && r.skipsNodesWith("custom-controller-pods"):
		return Block{Reason: CustomController}
	case pod.Namespace == metav1.NamespaceSystem && r.skipsNodesWith("system-pods") && r.budgets != nil && len(budgets) == 0:
		// From 1.35 such a pod keeps its node only for its first hour.
		if r.minor >= 35 && now.Sub(pod.CreationTimestamp.Time) > time.Hour {
			return Block{}
		}
		return Block{Reason: SystemPod}
	case hasLocalStorage(pod) && r.skipsNodesWith("local-storage"):
		return Block{Reason: LocalStorage}
	}
	for _, b := range budgets {
		if b.Status.DisruptionsAllowed < 1 {
			return Block{Reason: NoDisruptionsLeft, Budget: b.PodDisruptionBudget}
		}
	}
	return Block{}
}

func (r *DrainRules) skipsNodesWith(kind string) bool {
	return r.flags.Enabled("skip-nodes-with-"+kind, true)
}

func hasLocalStorage(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		local := v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory
		return local && !slices.Contains(strings.Split(pod.Annotations[safeLocalVolumes], ","), v.Name)
	})
}
