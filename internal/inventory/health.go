package inventory

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/health"
)

// Health is what a pod's verdict needs to know about a group, beyond the shape of its nodes.
// It holds points in time and no ages, so that it changes only when the group does.
type Health struct {
	// Problems rule the group out now. Those that Entry.Stuck gives are left out. One about an instance has no message: see Newest.
	Problems []health.Problem `json:"problems,omitempty"`
	// LastFailure is the last failed launch, unless a later one succeeded.
	LastFailure *health.Problem `json:"lastFailure,omitempty"`
	// LaunchesUnread is set if the group's launches could not be read, or one is under way and they were not asked for.
	LaunchesUnread bool `json:"launchesUnread,omitempty"`
	// Issues are what EKS finds wrong with a managed group.
	Issues []string `json:"issues,omitempty"`
	// Unlaunched counts the instances that AWS was asked for and has not started.
	Unlaunched int `json:"unlaunched,omitempty"`
	// Coming counts the instances that are starting and are not overdue.
	Coming int `json:"coming,omitempty"`
	// Newest is the last instance that has not finished starting.
	Newest *Instance `json:"newest,omitempty"`
	// Limit is the autoscaler's flag, with its value, that forbids one more node of the group.
	Limit string `json:"limit,omitempty"`

	// Seen is set once a node of the group has shown what it offers.
	Seen bool  `json:"seen,omitempty"`
	Gaps []Gap `json:"gaps,omitempty"`
	// DRADriver is set if the cluster has a DRA driver for the group's accelerator.
	DRADriver bool `json:"draDriver,omitempty"`
	// ShedTaints are the keys of the taints that the group's nodes lose as they start.
	ShedTaints []string `json:"shedTaints,omitempty"`
}

// Instance is an instance that has not finished starting.
type Instance struct {
	ID string `json:"id"`
	// Node is empty while the instance is joining.
	Node     string       `json:"node,omitempty"`
	Stage    health.Stage `json:"stage"`
	Launched time.Time    `json:"launched,omitzero"`
	Overdue  bool         `json:"overdue,omitempty"`
}

// Problem describes an instance that has stayed at its stage.
func (i *Instance) Problem(now time.Time) health.Problem {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: i.Node}}
	instance := health.Instance{ID: i.ID, Stage: i.Stage, Launched: i.Launched, Node: node}
	return instance.Problem(now)
}

// GapReason says why a group's nodes do not offer a resource.
type GapReason string

// The reasons for a gap. Only PluginNotFound may be a false alarm, since plugins are recognised by their names.
const (
	NoDriver       GapReason = "NoDriver"
	PluginShutOut  GapReason = "PluginShutOut"
	PluginNotFound GapReason = "PluginNotFound"
	NotOffered     GapReason = "NotOffered"
)

// Gap is a resource that a group should have, by its hardware or its tags, and that its nodes do not get.
type Gap struct {
	Resource corev1.ResourceName `json:"resource"`
	Reason   GapReason           `json:"reason"`
	Message  string              `json:"message"`
}

// AutoscalerState says whether an autoscaler is at work.
type AutoscalerState string

// The states of the autoscaler.
const (
	AutoscalerRunning      AutoscalerState = "Running"
	AutoscalerNotFound     AutoscalerState = "NotFound"
	AutoscalerUnread       AutoscalerState = "Unread"
	AutoscalerScaledToZero AutoscalerState = "ScaledToZero"
	AutoscalerUnavailable  AutoscalerState = "Unavailable"
	// AutoscalerHalted means that it runs, but does not scale because too many nodes are unready.
	AutoscalerHalted AutoscalerState = "Halted"
)

// Autoscaler is what a pod's verdict needs to know about the autoscaler.
type Autoscaler struct {
	State AutoscalerState `json:"state"`
	// Name is its Deployment's namespace and name, if that was found.
	Name  string `json:"name,omitempty"`
	Minor uint   `json:"minor,omitempty"`
	// OtherGroups counts the groups in its status that nodewake does not read.
	OtherGroups int `json:"otherGroups,omitempty"`
	// Flags holds only those that decide which pods get a node.
	Flags autoscaler.Flags `json:"flags,omitempty"`
}
