package autoscaler

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
)

// The taints by which the autoscaler shows its plans for a node. The value of each is a Unix time.
const (
	unneededTaint = "DeletionCandidateOfClusterAutoscaler"
	removingTaint = "ToBeDeletedByClusterAutoscaler"
)

// IsBeingRemoved reports whether the autoscaler has begun to drain or end the node.
func IsBeingRemoved(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == removingTaint })
}

// UnneededSince is when the autoscaler marked the node as unneeded. It is zero if the node has no such mark.
func UnneededSince(node *corev1.Node) time.Time {
	for _, taint := range node.Spec.Taints {
		if seconds, err := strconv.ParseInt(taint.Value, 10, 64); taint.Key == unneededTaint && err == nil {
			return time.Unix(seconds, 0)
		}
	}
	return time.Time{}
}

// ScaleDownOptions are the autoscaler's limits for the nodes of one group.
type ScaleDownOptions struct {
	// UnneededTime is how long a ready node must be unneeded before it goes, and UnreadyTime how long an unready one.
	UnneededTime, UnreadyTime time.Duration
	// Threshold is the share of CPU or memory requests above which a node stays.
	Threshold float64
	// IgnoresDaemons is set if DaemonSet pods do not count towards that share.
	IgnoresDaemons bool
}

// ScaleDownOptions goes by a group's tags, then by the flags, and then by the defaults. A malformed tag is ignored.
func (f Flags) ScaleDownOptions(tags map[string]string) ScaleDownOptions {
	tag := func(option string) string { return tags[Key{Kind: Option, Name: option}.Tag()] }
	return ScaleDownOptions{
		UnneededTime:   firstValid(time.ParseDuration, 10*time.Minute, tag(UnneededTime.Name), f.Last("scale-down-unneeded-time")),
		UnreadyTime:    firstValid(time.ParseDuration, 20*time.Minute, tag(optionUnreadyTime), f.Last("scale-down-unready-time")),
		Threshold:      firstValid(parseShare, 0.5, tag(UtilizationThreshold.Name), f.Last("scale-down-utilization-threshold")),
		IgnoresDaemons: firstValid(strconv.ParseBool, false, tag(optionIgnoresDaemons), f.Last("ignore-daemonsets-utilization")),
	}
}

func parseShare(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

// CountsGPUsOf reports whether this version measures the node's use by its GPUs alone. If not, it goes by CPU and memory.
func CountsGPUsOf(node *corev1.Node, minor uint) bool {
	_, labelled := node.Labels[LabelAccelerator]
	return labelled || slices.ContainsFunc(accelerator.Vendors, func(v accelerator.Vendor) bool {
		return v.CountedSince > 0 && (minor == 0 || minor >= v.CountedSince) && !node.Status.Allocatable.Name(v.Device, "").IsZero()
	})
}

// Utilization is the larger of the shares of CPU and memory that the pods request.
func (o ScaleDownOptions) Utilization(node *corev1.Node, pods []*corev1.Pod) float64 {
	var requested, ignored corev1.ResourceList
	for _, pod := range pods {
		if o.IgnoresDaemons && fit.IsDaemon(pod) {
			ignored = fit.RequestsOf(pod).AddTo(ignored)
		} else {
			requested = fit.RequestsOf(pod).AddTo(requested)
		}
	}
	share := func(name corev1.ResourceName) float64 {
		room := node.Status.Allocatable.Name(name, "").AsApproximateFloat64() - ignored.Name(name, "").AsApproximateFloat64()
		if room <= 0 {
			return 0
		}
		return requested.Name(name, "").AsApproximateFloat64() / room
	}
	return max(share(corev1.ResourceCPU), share(corev1.ResourceMemory))
}
