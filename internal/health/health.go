// Package health says whether a node group can deliver a working node now, and if not, why.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/text"
)

// Reason is why a group cannot deliver a node. Its values are public.
type Reason string

// The reasons.
const (
	NoCapacity    Reason = "NoCapacity"
	QuotaExceeded Reason = "QuotaExceeded"
	SubnetFull    Reason = "SubnetFull"
	LaunchFailed  Reason = "LaunchFailed"
	NodeNotJoined Reason = "NodeNotJoined"
	NodeNotReady  Reason = "NodeNotReady"
	DeviceMissing Reason = "DeviceMissing"
	BackedOff     Reason = "BackedOff"
	NotDiscovered Reason = "NotDiscovered"
	AtMaximum     Reason = "AtMaximum"
)

// Problem is one thing that rules a group out.
type Problem struct {
	Reason Reason `json:"reason"`
	// Message is a clause with no full stop. For a failed launch it is AWS's own text.
	Message string `json:"message"`
	// Time is when the launch failed, or the instance started. It is zero for the other reasons.
	Time time.Time `json:"time,omitzero"`
	// SeenOn is the group whose launch failed. It may be another group that draws on the same capacity, quota or subnet.
	SeenOn string `json:"seenOn,omitempty"`
}

// Health is the state of one group.
type Health struct {
	// Problems rule the group out now. The most telling is first.
	Problems []Problem
	// LastFailure is the group's own last failed launch, however old, unless a later one succeeded.
	LastFailure *Problem
	// Starting lists the instances that are not yet a Ready node with its devices, newest first.
	Starting []Instance
	// Unlaunched is how many instances the group has been asked for, and does not have.
	Unlaunched int
}

// Has reports whether one of the problems has this reason.
func (h *Health) Has(reason Reason) bool {
	return slices.ContainsFunc(h.Problems, func(p Problem) bool { return p.Reason == reason })
}

// For returns the first problem that keeps a new node from serving the pod, or nil.
func (h *Health) For(pod *fit.Pod) *Problem {
	for i, problem := range h.Problems {
		if problem.Reason != DeviceMissing || accelerator.DeviceIn(corev1.ResourceList(pod.Requests)) != "" {
			return &h.Problems[i]
		}
	}
	return nil
}

// Group is what is known about one group.
type Group struct {
	*cloud.Group

	// Activities are newest first. They are empty if they were not read.
	Activities []asgtypes.Activity
	Discovery  autoscaler.Discovery
	// Device is the accelerator that a plugin should offer on the group's nodes. It may be empty.
	Device       corev1.ResourceName
	StartTimeout time.Duration
}

// Cluster is what all groups are judged by.
type Cluster struct {
	// Nodes is nil if they could not be read.
	Nodes      nodemodel.Nodes
	Autoscaler *autoscaler.Setup
	Now        time.Time
}

// Assess returns the health of each group. One with no Auto Scaling group gets the zero value.
func (c Cluster) Assess(groups []Group) []Health {
	all, launches := make([]Health, len(groups)), make([][]Launch, len(groups))
	var shortages shortages
	for i, g := range groups {
		if g.ASG == nil {
			continue
		}
		launches[i], all[i].Unlaunched = Launches(g.Activities), unlaunched(g.Group)
		standing := standingFailures(launches[i], all[i].Unlaunched > 0)
		if len(standing) > 0 {
			all[i].LastFailure = new(standing[0].problem(g.Name))
		}
		shortages.add(g.Group, launches[i], standing, c.Now)
	}
	shortages.dropCleared()
	for i, g := range groups {
		if h := &all[i]; g.ASG != nil {
			h.Problems = shortages.ruleOut(g.Group)
			c.addInstances(h, g, launches[i])
			h.Problems = append(h.Problems, c.scalingProblems(g)...)
		}
	}
	return all
}

// scalingProblems are those that keep the autoscaler or AWS from trying a launch at all.
func (c Cluster) scalingProblems(g Group) []Problem {
	var problems []Problem
	add := func(reason Reason, message string) {
		problems = append(problems, Problem{Reason: reason, Message: message})
	}
	if slices.ContainsFunc(g.ASG.SuspendedProcesses, func(p asgtypes.SuspendedProcess) bool {
		return aws.ToString(p.ProcessName) == "Launch"
	}) {
		add(LaunchFailed, "the group's Launch process is suspended")
	}
	if c.Autoscaler.Status != nil {
		switch status := c.Autoscaler.Status.Groups[g.ASGName()]; status.ScaleUp {
		case autoscaler.Backoff:
			add(BackedOff, "the autoscaler has backed off from the group: "+
				text.Clause(cmp.Or(status.ErrorMessage, status.ErrorCode, "no cause given")))
		case autoscaler.Unhealthy:
			add(BackedOff, "the autoscaler does not grow the group, because too many of its nodes are unready")
		}
	}
	if !g.Discovery.Found {
		add(NotDiscovered, g.Discovery.Problem())
	}
	if g.AtMaximum() {
		add(AtMaximum, fmt.Sprintf("the group is at its maximum size of %d", aws.ToInt32(g.ASG.MaxSize)))
	}
	return problems
}
