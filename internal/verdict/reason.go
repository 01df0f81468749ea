package verdict

import "github.com/nodewake/nodewake/internal/health"

// Reason is the cause of a verdict. Its values are public.
type Reason string

// The reasons for Running.
const (
	OnNode      Reason = "OnNode"
	Finished    Reason = "Finished"
	NodeHasRoom Reason = "NodeHasRoom"
)

// The reasons for Starting are its stages.
const (
	Launching      Reason = "Launching"
	Joining        Reason = "Joining"
	AwaitingDevice Reason = "AwaitingDevice"
	Scheduling     Reason = "Scheduling"
	PullingImage   Reason = "PullingImage"
)

// The reasons for Wakes.
const (
	GroupWakes  Reason = "GroupWakes"
	Steered     Reason = "Steered"
	Provisioned Reason = "Provisioned"
)

// The reasons that come from a group's health. A failed launch gives Unknown once it is no longer recent.
const (
	NoCapacity    = Reason(health.NoCapacity)
	QuotaExceeded = Reason(health.QuotaExceeded)
	SubnetFull    = Reason(health.SubnetFull)
	LaunchFailed  = Reason(health.LaunchFailed)
	NodeNotJoined = Reason(health.NodeNotJoined)
	NodeNotReady  = Reason(health.NodeNotReady)
	DeviceMissing = Reason(health.DeviceMissing)
	BackedOff     = Reason(health.BackedOff)
	NotDiscovered = Reason(health.NotDiscovered)
	AtMaximum     = Reason(health.AtMaximum)
)

// The other reasons that lie with a group or with the autoscaler.
const (
	NoGroupFits       Reason = "NoGroupFits"
	NotSeenYet        Reason = "NotSeenYet"
	WrongTags         Reason = "WrongTags"
	WrongZone         Reason = "WrongZone"
	NoDriver          Reason = "NoDriver"
	NoDevicePlugin    Reason = "NoDevicePlugin"
	GroupUnavailable  Reason = "GroupUnavailable"
	CannotGrow        Reason = "CannotGrow"
	NoProvisioner     Reason = "NoProvisioner"
	ClusterLimit      Reason = "ClusterLimit"
	AutoscalerStopped Reason = "AutoscalerStopped"
	NeedsLiveNode     Reason = "NeedsLiveNode"
	// TooFewNodes is for a workload whose replicas need more nodes than its groups may have.
	TooFewNodes Reason = "TooFewNodes"
)

// The reasons that lie with the pod.
const (
	Gated               Reason = "Gated"
	LowPriority         Reason = "LowPriority"
	OtherScheduler      Reason = "OtherScheduler"
	NotMarked           Reason = "NotMarked"
	DaemonSetPod        Reason = "DaemonSetPod"
	ProvisioningRequest Reason = "ProvisioningRequest"
	Delayed             Reason = "Delayed"
	ClaimMissing        Reason = "ClaimMissing"
	ClaimUnbound        Reason = "ClaimUnbound"
	ClaimInUse          Reason = "ClaimInUse"
	DeviceClaim         Reason = "DeviceClaim"
	PodAffinity         Reason = "PodAffinity"
	PodAntiAffinity     Reason = "PodAntiAffinity"
	TopologySpread      Reason = "TopologySpread"
	NotRouted           Reason = "NotRouted"
	Terminating         Reason = "Terminating"
	NodeMissing         Reason = "NodeMissing"
	ImagePullFailed     Reason = "ImagePullFailed"
	ContainerFailed     Reason = "ContainerFailed"
	PodRejected         Reason = "PodRejected"
)

// The reasons that give only Unknown.
const (
	AutoscalerNotFound Reason = "AutoscalerNotFound"
	OtherAutoscaler    Reason = "OtherAutoscaler"
	GroupsUnread       Reason = "GroupsUnread"
	InventoryOutdated  Reason = "InventoryOutdated"
	GroupDegraded      Reason = "GroupDegraded"
	NotChecked         Reason = "NotChecked"
	RoomUnknown        Reason = "RoomUnknown"
	// Overdue means that nothing seems wrong, but the pod should have got further by now.
	Overdue Reason = "Overdue"
)
