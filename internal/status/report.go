// Package status says which node groups are awake, and why. Gather reads, and Build decides with no I/O.
package status

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/health"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/steering"
)

// Report is the state of a cluster's groups. Its JSON form is public. A figure that could not be read is left out.
type Report struct {
	Cluster    string                    `json:"cluster,omitempty"`
	Time       time.Time                 `json:"time"`
	Autoscaler inventory.AutoscalerState `json:"autoscaler"`
	Steering   steering.State            `json:"steering"`
	// Period is set if a history was asked for.
	Period *Period `json:"period,omitempty"`
	Total  Totals  `json:"total"`
	Pools  []Pool  `json:"pools"`
	// Groups is in order of name. A group may be in several pools, or in none.
	Groups  []*Group           `json:"groups"`
	Waiting []Waiting          `json:"waiting"`
	LeftOut []cluster.Omission `json:"leftOut"`
	Unread  []Unread           `json:"unread"`

	// unfolded makes Text list everything, however much there is.
	unfolded bool
}

func (r *Report) groupsOf(pool string) []*Group {
	return filter(r.Groups, func(g *Group) bool { return slices.Contains(g.Pools, pool) })
}

func filter(groups []*Group, keep func(*Group) bool) []*Group {
	return slices.DeleteFunc(slices.Clone(groups), func(g *Group) bool { return !keep(g) })
}

// Totals adds up some groups.
type Totals struct {
	Groups    int       `json:"groups"`
	Awake     int       `json:"awake"`
	Unhealthy int       `json:"unhealthy"`
	Nodes     int       `json:"nodes"`
	IdleNodes int       `json:"idleNodes"`
	Devices   []Devices `json:"devices,omitempty"`
	// NodeHours and FailedLaunches cover the groups that have a history.
	NodeHours      float64 `json:"nodeHours,omitempty"`
	FailedLaunches int     `json:"failedLaunches,omitempty"`
}

// Pool is a pool of the config, with the groups that its nodeSelector finds.
type Pool struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups"`
	Total  Totals   `json:"total"`
}

// Group is one node group.
type Group struct {
	Name          string              `json:"name"`
	Pools         []string            `json:"pools,omitempty"`
	InstanceTypes []string            `json:"instanceTypes,omitempty"`
	CapacityType  config.CapacityType `json:"capacityType,omitempty"`
	Zones         []string            `json:"zones,omitempty"`
	// Nodes counts the instances, or the nodes where AWS could not be read. It is nil if neither could be counted.
	Nodes   *int `json:"nodes,omitempty"`
	Min     *int `json:"min,omitempty"`
	Desired *int `json:"desired,omitempty"`
	Max     *int `json:"max,omitempty"`
	// Unlaunched is how many instances the group has been asked for, and does not have.
	Unlaunched int        `json:"unlaunched,omitempty"`
	Starting   []Starting `json:"starting,omitempty"`
	Devices    []Devices  `json:"devices,omitempty"`
	Health     Health     `json:"health"`
	// UsedBy has the workload with the most devices, or else the most pods, first.
	UsedBy []Use      `json:"usedBy,omitempty"`
	Idle   []IdleNode `json:"idle,omitempty"`
	// WaitingPods counts the waiting pods that would fit a node of the group.
	WaitingPods int      `json:"waitingPods,omitempty"`
	History     *History `json:"history,omitempty"`

	// useUnknown is set if the group may have nodes, and they or their pods could not be read.
	useUnknown bool
}

func (g *Group) nodes() int { return ptr.Deref(g.Nodes, 0) }

func (g *Group) hasHistory() bool { return g.History != nil }

// awake also holds for a group that has asked for its first node.
func (g *Group) awake() bool { return g.nodes()+g.Unlaunched > 0 }

// Starting is an instance that is not yet a Ready node with its devices.
type Starting struct {
	Instance string       `json:"instance"`
	Stage    health.Stage `json:"stage"`
	Launched time.Time    `json:"launched,omitzero"`
}

// Devices counts the accelerators that are offered as one resource.
type Devices struct {
	Resource corev1.ResourceName `json:"resource"`
	InUse    int64               `json:"inUse"`
	Total    int64               `json:"total"`
}

// Subject is something that status reads.
type Subject string

// The subjects.
const (
	NodeGroups        Subject = "NodeGroups"
	ScalingActivities Subject = "ScalingActivities"
	PlannedSizes      Subject = "PlannedSizes"
	Kubernetes        Subject = "Kubernetes"
)

// Unread is a read that failed.
type Unread struct {
	Subject Subject `json:"subject"`
	// Groups is empty unless the read failed for certain groups.
	Groups []string `json:"groups,omitempty"`
	Error  string   `json:"error"`
}
