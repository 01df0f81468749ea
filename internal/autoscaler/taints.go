package autoscaler

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// IsStartupTaint reports whether the key has a prefix that the autoscaler reserves for start-up taints.
func IsStartupTaint(key string) bool {
	return strings.HasPrefix(key, "startup-taint.cluster-autoscaler.kubernetes.io/") ||
		strings.HasPrefix(key, "ignore-taint.cluster-autoscaler.kubernetes.io/")
}

// startupTaintName matches the keys that agents such as Istio's, Cilium's and the CSI drivers' remove once they are up,
// and those of two controllers that do the same for any DaemonSet.
var startupTaintName = regexp.MustCompile(`(?i)(not[-_.]?ready|uninitialized)$|^(readiness\.k8s\.io|nidhogg\.uswitch\.com)/`)

// IsKnownStartupTaint reports whether a node loses the taint once it has started, going by the key's name
// and by the autoscaler's flags, which may be nil. A pod should never be made to tolerate such a taint.
func IsKnownStartupTaint(key string, flags Flags) bool {
	return flags.WaitsForTaint(key) || startupTaintName.MatchString(key)
}

// WaitsForTaint reports whether an autoscaler with these flags takes a node with the taint to be still starting.
func (f Flags) WaitsForTaint(key string) bool { return IsStartupTaint(key) || f.namesStartupTaint(key) }

func (f Flags) namesStartupTaint(key string) bool {
	return slices.Contains(f.StartupTaints(), key) ||
		slices.ContainsFunc(f["startup-taint-prefix"], func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// IsPassingTaint reports whether the key describes a node's current state, and not the kind of node.
// The autoscaler leaves such taints out of its templates, whatever its flags.
func IsPassingTaint(key string) bool {
	switch key {
	case removingTaint, unneededTaint, "NodeWithImpairedVolumes",
		corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeUnschedulable, corev1.TaintNodeNetworkUnavailable,
		corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure,
		"node.cloudprovider.kubernetes.io/uninitialized", "node.cloudprovider.kubernetes.io/shutdown":
		return true
	}
	return IsStartupTaint(key) || strings.HasPrefix(key, "status-taint.cluster-autoscaler.kubernetes.io/")
}

// IgnoresTaint reports whether an autoscaler with these flags leaves the taint out of its templates.
func (f Flags) IgnoresTaint(key string) bool {
	return IsPassingTaint(key) || f.namesStartupTaint(key) || slices.Contains(f["status-taint"], key)
}
