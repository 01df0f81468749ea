package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/text"
)

// OmissionKind is a kind of group or node that nodewake leaves out. Its values are public.
type OmissionKind string

// The kinds.
const (
	SelfManaged OmissionKind = "SelfManagedGroups"
	Excluded    OmissionKind = "ExcludedGroups"
	Karpenter   OmissionKind = "Karpenter"
	AutoMode    OmissionKind = "AutoMode"
	Fargate     OmissionKind = "Fargate"
	OtherNodes  OmissionKind = "OtherNodes"
)

// Omission is one kind of thing in the cluster that nodewake leaves out.
type Omission struct {
	Kind OmissionKind `json:"kind"`
	// Names are those of the groups or nodes, in order. They are empty if there are none now, or they could not be listed.
	Names []string `json:"names"`
	// Message says what is left out, and Fix how to include it. Each is a sentence with no full stop.
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

func (o Omission) String() string { return o.Message + ". " + o.Fix + "." }

// SkippedGroups lists the self-managed groups, if the config leaves them out. It costs one call, and reads nothing of their nodes.
// It may run beside another read.
func (s *Source) SkippedGroups(ctx context.Context, cfg *config.Config) Read[[]*cloud.Group] {
	if s.AWS.Err != nil || cfg.Sync.SelfManaged {
		return Read[[]*cloud.Group]{}
	}
	return ReadOf(s.AWS.Value.SelfManagedGroups(ctx))
}

// LeftOut says what nodewake does not look at. It takes the result of Source.SkippedGroups,
// and uses the parts Nodes, Autoscaler and EKSCluster where the snapshot has them.
func (s *Snapshot) LeftOut(skipped Read[[]*cloud.Group]) []Omission {
	names := s.leftOutNames(skipped)
	var omissions []Omission
	add := func(kind OmissionKind, present bool, message, fix string) {
		if found := append([]string{}, names[kind]...); present || len(found) > 0 {
			if slices.Sort(found); len(found) > 0 {
				message += ": " + text.Some(found, 3)
			}
			omissions = append(omissions, Omission{Kind: kind, Names: found, Message: message, Fix: fix})
		}
	}
	selfManaged := "Self-managed groups are left out"
	if skipped.Err != nil {
		selfManaged = fmt.Sprintf("Self-managed groups are left out, and could not be listed: %v", skipped.Err)
	}
	add(SelfManaged, skipped.Err != nil && s.NodeGroups.Err == nil, selfManaged, "To include them, set sync.selfManaged: true in the config")
	add(Excluded, false, "The groups in sync.exclude get no tags", "To include one, take it out of sync.exclude in the config")
	const ownNodes = "It needs no tags, and pools can still route pods to its nodes. nodewake wakes only node groups"
	add(Karpenter, s.OtherAutoscaler() == Karpenter, "Karpenter's nodes are left out", ownNodes)
	add(AutoMode, s.OtherAutoscaler() == AutoMode, "EKS Auto Mode's nodes are left out", ownNodes)
	add(Fargate, false, "Fargate nodes are left out", "Each runs one pod and needs no waking. nodewake wakes only node groups")
	add(OtherNodes, false, "Nodes that are in no known group are left out",
		"If they are in an Auto Scaling group, tag it kubernetes.io/cluster/CLUSTER=owned and set sync.selfManaged: true in the config")
	return omissions
}

func (s *Snapshot) leftOutNames(skipped Read[[]*cloud.Group]) map[OmissionKind][]string {
	names, inSkipped := map[OmissionKind][]string{}, map[*corev1.Node]bool{}
	for _, g := range skipped.Value {
		if !g.Deleting() {
			names[SelfManaged] = append(names[SelfManaged], g.Name)
		}
		for _, node := range s.Instances.Of(g) {
			inSkipped[node] = true
		}
	}
	groupsKnown := s.NodeGroups.Err == nil && skipped.Err == nil
	for _, g := range s.Groups {
		groupsKnown = groupsKnown && g.Err == nil
		if g.Plan.Excluded && !g.Deleting() {
			names[Excluded] = append(names[Excluded], g.Name)
		}
	}
	for _, node := range s.Nodes.Value {
		// A node of a managed group can be newer or older than the reading of its group.
		grouped := s.GroupOf(node) != nil || inSkipped[node] || node.Labels[autoscaler.LabelNodegroup] != ""
		if kind := makerOf(node); kind != OtherNodes || groupsKnown && !grouped {
			names[kind] = append(names[kind], node.Name)
		}
	}
	return names
}

// makerOf goes by a node's labels. It returns OtherNodes if they name no maker.
func makerOf(node *corev1.Node) OmissionKind {
	switch {
	case nodemodel.IsFargate(node):
		return Fargate
	case nodemodel.IsAutoMode(node):
		return AutoMode
	case node.Labels[autoscaler.LabelKarpenterPool] != "":
		return Karpenter
	default:
		return OtherNodes
	}
}

// OtherAutoscaler returns AutoMode or Karpenter if one of them makes nodes in the cluster. Otherwise it is empty.
func (s *Snapshot) OtherAutoscaler() OmissionKind {
	hasNodes := func(kind OmissionKind) bool {
		return slices.ContainsFunc(s.Nodes.Value, func(node *corev1.Node) bool { return makerOf(node) == kind })
	}
	isKarpenter := func(d *appsv1.Deployment) bool {
		return autoscaler.IsKarpenter(d.Spec.Template.Labels, &d.Spec.Template.Spec)
	}
	switch eks := s.EKS.Value; {
	case eks != nil && eks.ComputeConfig != nil && aws.ToBool(eks.ComputeConfig.Enabled), hasNodes(AutoMode):
		return AutoMode
	case slices.ContainsFunc(s.Deployments.Value, isKarpenter), hasNodes(Karpenter):
		return Karpenter
	default:
		return ""
	}
}
