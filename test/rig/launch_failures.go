package rig

import (
	"strings"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// LaunchFailure is one way in which a launch fails. The zero value is a launch that succeeds.
type LaunchFailure struct {
	// Code is EC2's error code. A failure with no code has only the bare form.
	Code string
	// Text is AWS's message. {type}, {zone}, {otherZones} and {subnet} are filled in.
	Text string
	// Cancelled ends the activity as Cancelled instead of Failed, and leaves the text as it is.
	// AWS does so when an instance starts and then dies. Cluster Autoscaler does not notice it.
	Cancelled bool
}

// The failures, in AWS's words.
var (
	NoOnDemandCapacity = LaunchFailure{
		Code: "InsufficientInstanceCapacity",
		Text: "We currently do not have sufficient {type} capacity in the Availability Zone you requested ({zone}). " +
			"Our system will be working on provisioning additional capacity. You can currently get {type} capacity " +
			"by not specifying an Availability Zone in your request or choosing {otherZones}.",
	}
	NoSpotCapacity = LaunchFailure{
		Code: "InsufficientInstanceCapacity", Text: "There is no Spot capacity available that matches your request.",
	}
	UnfulfillableCapacity = LaunchFailure{
		Code: "UnfulfillableCapacity",
		Text: "Unable to fulfill capacity due to your request configuration. Please adjust your request and try again.",
	}
	VCPUQuota = LaunchFailure{
		Code: "VcpuLimitExceeded",
		Text: "You have requested more vCPU capacity than your current vCPU limit of 0 allows for the instance bucket " +
			"that the specified instance type belongs to.",
	}
	SpotQuota  = LaunchFailure{Code: "MaxSpotInstanceCountExceeded", Text: "Max spot instance count exceeded."}
	SubnetFull = LaunchFailure{
		Code: "InsufficientFreeAddressesInSubnet",
		Text: "There are not enough free addresses in subnet '{subnet}' to satisfy the requested number of instances.",
	}
	TypeNotInZone = LaunchFailure{
		Code: "InvalidFleetConfiguration",
		Text: "Your requested instance type ({type}) is not supported in your requested Availability Zone ({zone}).",
	}
	NotInFreeTier = LaunchFailure{
		Code: "InvalidParameterCombination", Text: "The specified instance type is not eligible for Free Tier.",
	}
	MissingImage = LaunchFailure{Text: "The AMI ID ami-0123456789abcdef0 does not exist."}
	BadKMSKey    = LaunchFailure{
		Text: "Instance became unhealthy while waiting for instance to be in InService state. Termination Reason: " +
			"Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state",
		Cancelled: true,
	}
)

// Bare returns the failure in AWS's other form, which has no error code.
func (f LaunchFailure) Bare() LaunchFailure {
	f.Code = ""
	return f
}

func (f LaunchFailure) status() asgtypes.ScalingActivityStatusCode {
	if f.Cancelled {
		return asgtypes.ScalingActivityStatusCodeCancelled
	}
	return asgtypes.ScalingActivityStatusCodeFailed
}

// message returns the StatusMessage of a failed launch of this group in this zone.
func (f LaunchFailure) message(asg *asgState, zone, subnet string) string {
	var otherZones []string
	for _, letter := range "abcdef" {
		if other := Region + string(letter); other != zone {
			otherZones = append(otherZones, other)
		}
	}
	text := strings.NewReplacer(
		"{type}", asg.next.instanceType, "{zone}", zone, "{subnet}", subnet, "{otherZones}", strings.Join(otherZones, ", "),
	).Replace(f.Text)
	if f.Cancelled {
		return text
	}
	text += " Launching EC2 instance failed."
	switch {
	case f.Code == "":
		return text
	case asg.spot:
		return "Could not launch Spot Instances. " + f.Code + " - " + text
	default:
		return "Could not launch On-Demand Instances. " + f.Code + " - " + text
	}
}
