package catalog

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// Names and tags are stored formats: groups made by one release must be known to the next.
const (
	// NamePrefix starts the name of every provisioned group, so that IAM can confine the provisioner to them.
	NamePrefix = "nw-"
	// PoolTag names a provisioned group's pool.
	PoolTag = "nodewake.io/pool"
	// OwnerTag holds the format's version and the cluster. Only a group with both tags is the provisioner's.
	OwnerTag = "nodewake.io/provisioned"

	formatVersion = "v1"
	maxNameLength = 63
)

// Tags returns the tags that mark a group as the provisioner's.
func Tags(cluster, pool string) map[string]string {
	return map[string]string{PoolTag: pool, OwnerTag: ownerValue(cluster)}
}

func ownerValue(cluster string) string { return formatVersion + ":" + cluster }

// Owner returns the pool that the provisioner created a group for.
func Owner(g *cloud.Group) (pool string, provisioned bool) {
	if g.Nodegroup == nil || !strings.HasPrefix(g.Name, NamePrefix) {
		return "", false
	}
	tags := g.Nodegroup.Tags
	return tags[PoolTag], tags[PoolTag] != "" && tags[OwnerTag] == ownerValue(g.Cluster)
}

// Closing returns the value of a group's closing taint, which says why it is closed. It is empty for an open group.
func Closing(g *cloud.Group) string {
	if g.Nodegroup != nil {
		for _, t := range g.Nodegroup.Taints {
			if taint := cloud.Taint(t); taint.Key == config.ClosingTaint {
				return taint.Value
			}
		}
	}
	return ""
}

// Name names a pool's group of one instance type. The zone is empty for a group that spans them.
// A pool whose name EKS cannot spell, or has no room for, is cut short and told apart by a hash.
func Name(pool, instanceType, zone string) string {
	suffix := strings.TrimSuffix("-"+strings.ReplaceAll(instanceType, ".", "-")+"-"+zone, "-")
	name := NamePrefix + pool + suffix
	if len(name) <= maxNameLength && !strings.Contains(pool, ".") {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	hash := fmt.Sprintf("-%x", sum[:4])
	room := maxNameLength - len(NamePrefix) - len(hash)
	pool = pool[:min(len(pool), max(room-len(suffix), 1))]
	kept := strings.ReplaceAll(pool, ".", "-") + suffix
	return NamePrefix + kept[:min(len(kept), room)] + hash
}

// Labels returns the labels of a pool's groups of one instance type.
func Labels(pool *config.Pool, t *cloud.InstanceType) map[string]string {
	labels := map[string]string{config.BalanceLabel: Name(pool.Name, t.Name, "")}
	if t.Accelerators[accelerator.NvidiaGPU] > 0 && t.WholeGPUs > 0 && offersWholeGPUs(pool) {
		labels[autoscaler.LabelAccelerator] = accelerator.LabelValue(accelerator.NvidiaGPU, t.GPUModel)
	}
	maps.Copy(labels, pool.GroupLabels())
	return labels
}

// offersWholeGPUs is false where nodes may offer GPUs only as slices or claims, and would for ever seem unready.
func offersWholeGPUs(pool *config.Pool) bool {
	if mig, ok := pool.NodeSelector["nvidia.com/mig.config"]; ok && mig != "all-disabled" {
		return false
	}
	return !slices.ContainsFunc(pool.Match, func(m config.Match) bool {
		sliced := slices.ContainsFunc(m.Resources, func(g config.Glob) bool { return strings.HasPrefix(string(g), "nvidia.com/") })
		return m.DeviceClasses != nil || sliced && !m.Resources.Match(string(accelerator.NvidiaGPU))
	})
}

// contradicted names a label of the selector that a group cannot set and its nodes do not have.
func contradicted(selector, node map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if node[key] != selector[key] {
			return fmt.Errorf("the nodeSelector wants %s=%s, but %s nodes like from's have %q", key, selector[key], node[corev1.LabelInstanceTypeStable], node[key])
		}
	}
	return nil
}
