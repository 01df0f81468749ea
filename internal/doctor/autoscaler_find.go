package doctor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/routing"
)

// karpenterLabel is on the nodes that Karpenter or EKS Auto Mode made.
const karpenterLabel = "karpenter.sh/nodepool"

// clusterAutoscaler is a Deployment of Cluster Autoscaler.
type clusterAutoscaler struct {
	*appsv1.Deployment

	container corev1.Container
	// minor is 0 if the image's tag is no version.
	minor uint
	flags autoscaler.Flags
	// wantedTags are those of auto-discovery. An empty value asks only for the key.
	wantedTags map[string]string
	// findsSome is set if the flags can be read, and lead to at least one group.
	findsSome bool
}

func findAutoscalers(s *Snapshot) []clusterAutoscaler {
	var found []clusterAutoscaler
	for _, deployment := range s.Deployments.Value {
		template := &deployment.Spec.Template
		if len(template.Spec.Containers) == 0 || !routing.IsClusterAutoscaler(template.Labels, &template.Spec) {
			continue
		}
		at := slices.IndexFunc(template.Spec.Containers, func(c corev1.Container) bool { return strings.Contains(c.Name+c.Image, "autoscaler") })
		a := clusterAutoscaler{Deployment: deployment, container: template.Spec.Containers[max(at, 0)], wantedTags: map[string]string{}}
		image, _, _ := strings.Cut(a.container.Image, "@")
		a.minor, a.flags = minorOf(image[strings.LastIndexAny(image, ":/")+1:]), autoscaler.ParseFlags(slices.Concat(a.container.Command, a.container.Args))
		// The autoscaler merges the tags of all its discovery flags, and wants them all.
		for _, spec := range a.flags["node-group-auto-discovery"] {
			for tag := range strings.SplitSeq(strings.TrimPrefix(spec, "asg:tag="), ",") {
				key, value, _ := strings.Cut(tag, "=")
				a.wantedTags[key] = value
			}
		}
		a.findsSome = !a.usesVariables() && slices.ContainsFunc(s.Groups.Value, a.finds)
		found = append(found, a)
	}
	// A copy that is scaled to zero beside one that runs is a spare.
	if running := slices.DeleteFunc(slices.Clone(found), clusterAutoscaler.stopped); len(running) > 0 {
		return running
	}
	return found
}

func (a clusterAutoscaler) stopped() bool { return a.Spec.Replicas != nil && *a.Spec.Replicas == 0 }

// usesVariables reports whether the groups that the autoscaler finds depend on its environment.
func (a clusterAutoscaler) usesVariables() bool {
	return strings.Contains(strings.Join(slices.Concat(a.flags["node-group-auto-discovery"], a.flags["nodes"]), ""), "$")
}

func (a clusterAutoscaler) finds(g *cloud.Group) bool {
	named := slices.ContainsFunc(a.flags["nodes"], func(spec string) bool { return strings.HasSuffix(spec, ":"+g.ASGName()) })
	return g.ASG != nil && (named || len(a.wantedTags) > 0 && len(a.missingTags(g)) == 0)
}

func (a clusterAutoscaler) missingTags(g *cloud.Group) map[string]string {
	missing := map[string]string{}
	for key, want := range a.wantedTags {
		if have, ok := g.Tags[key]; !ok || want != "" && have != want {
			missing[key] = want
		}
	}
	return missing
}

func findOtherAutoscaler(s *Snapshot) string {
	if cluster := s.EKS.Value; cluster != nil && cluster.ComputeConfig != nil && aws.ToBool(cluster.ComputeConfig.Enabled) {
		return "EKS Auto Mode"
	}
	runs := slices.ContainsFunc(s.Deployments.Value, func(d *appsv1.Deployment) bool {
		return routing.IsKarpenter(d.Spec.Template.Labels, &d.Spec.Template.Spec)
	})
	if runs || slices.ContainsFunc(s.Nodes.Value, func(n *corev1.Node) bool { return n.Labels[karpenterLabel] != "" }) {
		return "Karpenter"
	}
	return ""
}

// minorOf reads the 34 from a version such as v1.34.2, and returns 0 for anything else.
func minorOf(text string) uint {
	if v, err := version.ParseGeneric(text); err == nil && v.Major() == 1 {
		return v.Minor()
	}
	return 0
}

func (s *Snapshot) clusterMinor() uint {
	var fromEKS string
	if s.EKS.Value != nil {
		fromEKS = aws.ToString(s.EKS.Value.Version)
	}
	return minorOf(cmp.Or(fromEKS, s.ServerVersion.Value))
}

// autoscalerMinor is the autoscaler's minor version, taken to be the cluster's where that is unknown. It may be 0.
func (f *facts) autoscalerMinor(g *group) uint {
	var minors []uint
	for i := range f.autoscalers {
		minors = append(minors, f.autoscalers[i].minor)
	}
	minors = append(minors, f.clusterMinor())
	if g != nil && g.Nodegroup != nil {
		minors = append(minors, minorOf(aws.ToString(g.Nodegroup.Version)))
	}
	return cmp.Or(minors...)
}
