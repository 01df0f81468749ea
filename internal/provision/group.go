package provision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Why a group is closed, as its closing taint says.
const (
	closedIdle     = "idle"
	closedOutdated = "outdated"
	closedUnwanted = "unwanted"
)

// group is a node group that exists, the provisioner's or not.
type group struct {
	*cluster.Group

	// pool is empty unless the provisioner created the group.
	pool string
	// closing is empty unless the group has the closing taint.
	closing string
	// node is nil while the group can get no nodes.
	node *fit.Node
	// learned is what real nodes have shown of CPU, memory, pods and disk.
	learned corev1.ResourceList
}

func newGroup(existing *cluster.Group) *group {
	g := &group{Group: existing, closing: catalog.Closing(existing.Group)}
	if pool, ours := catalog.Owner(existing.Group); ours {
		g.pool = pool
	}
	if !g.Modelled() || g.Closed() != "" {
		return g
	}
	g.node = &g.Node
	for key, value := range g.Plan.Model.Learned {
		if quantity, err := fit.ParseQuantity(value); err == nil && nodemodel.DependsOnLaunch(key) {
			g.learned = fit.Requests{corev1.ResourceName(key.Name): quantity}.AddTo(g.learned)
		}
	}
	return g
}

// failed reports whether EKS gave up creating the group.
func (g *group) failed() bool { return g.Is(ekstypes.NodegroupStatusCreateFailed) }

// changeable reports whether EKS would take a change to the group now.
func (g *group) changeable() bool {
	return g.ASG != nil && !g.Deleting() && g.Is(ekstypes.NodegroupStatusActive, ekstypes.NodegroupStatusDegraded)
}

func (g *group) desired() int32 {
	if g.ASG == nil {
		return 0
	}
	return aws.ToInt32(g.ASG.DesiredCapacity)
}

// busy reports whether the group has a node, or has been asked for one.
func (g *group) busy() bool {
	return g.ASG != nil && !g.Deleting() && (g.desired() > 0 || len(g.ASG.Instances) > 0)
}

func (g *group) issues() string {
	return cmp.Or(strings.Join(g.HealthIssues(), "; "), "EKS gives no cause")
}

// outdated names a setting that differs from the spec's, and that only a new group can have without draining nodes.
func (g *group) outdated(spec *catalog.Spec) string {
	have, want := g.Nodegroup, spec.Nodegroup
	runs, err := version.ParseGeneric(aws.ToString(have.Version))
	if cluster, unknown := version.ParseGeneric(aws.ToString(want.Version)); err == nil && unknown == nil && !g.CustomAMI() && runs.LessThan(cluster) {
		return fmt.Sprintf("its Kubernetes version is %s, not %s", runs, cluster)
	}
	for _, setting := range []struct {
		name string
		of   func(*ekstypes.Nodegroup) string
	}{
		{"launch template", launchTemplate},
		{"AMI type", func(ng *ekstypes.Nodegroup) string { return string(ng.AmiType) }},
		{"capacity type", func(ng *ekstypes.Nodegroup) string { return string(ng.CapacityType) }},
		{"role", func(ng *ekstypes.Nodegroup) string { return aws.ToString(ng.NodeRole) }},
		{"disk size", func(ng *ekstypes.Nodegroup) string { return fmt.Sprint(aws.ToInt32(ng.DiskSize), " GiB") }},
		{"list of subnets", func(ng *ekstypes.Nodegroup) string { return fmt.Sprint(slices.Sorted(slices.Values(ng.Subnets))) }},
	} {
		// EKS fills in a disk size that the spec leaves open.
		if setting.of(have) != setting.of(want) && (setting.name != "disk size" || want.DiskSize != nil) {
			return fmt.Sprintf("its %s is %s, not %s", setting.name, setting.of(have), setting.of(want))
		}
	}
	return ""
}

func launchTemplate(ng *ekstypes.Nodegroup) string {
	if ng.LaunchTemplate == nil {
		return "none"
	}
	return aws.ToString(ng.LaunchTemplate.Id) + " version " + aws.ToString(ng.LaunchTemplate.Version)
}
