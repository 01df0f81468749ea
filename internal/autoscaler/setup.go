package autoscaler

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
)

// LeaseName is the Lease that the leading autoscaler holds.
const LeaseName = "cluster-autoscaler"

// Setup is what a cluster shows of its autoscaler.
type Setup struct {
	// Deployments are those that run or, if none does, those that are scaled to zero. The likeliest to scale the cluster is first.
	Deployments []Deployment
	// Flags are those of the first Deployment. They are nil if there is none, and every flag then has its default.
	Flags Flags
	// Status is nil unless an autoscaler has written one lately.
	Status *Status
}

// Deployment is a Deployment of Cluster Autoscaler.
type Deployment struct {
	*appsv1.Deployment

	Image string
	// Minor is the minor version in the image's tag, or 0.
	Minor uint
	Flags Flags
}

// Find looks for the autoscaler among a cluster's Deployments and status ConfigMaps.
// One in kube-system or in nodewake's own namespace comes first, because tenants cannot write there.
func Find(deployments []*appsv1.Deployment, statuses []*corev1.ConfigMap, ownNamespace string, now time.Time) Setup {
	var s Setup
	for _, d := range deployments {
		if template := &d.Spec.Template; len(template.Spec.Containers) > 0 && IsClusterAutoscaler(template.Labels, &template.Spec) {
			s.Deployments = append(s.Deployments, newDeployment(d))
		}
	}
	if running := slices.DeleteFunc(slices.Clone(s.Deployments), Deployment.Stopped); len(running) > 0 {
		s.Deployments = running
	}
	rank := func(d Deployment) int {
		switch {
		case cmp.Or(d.Flags.Last("cloud-provider"), "aws") != "aws":
			return 2
		case d.Namespace != metav1.NamespaceSystem && d.Namespace != ownNamespace:
			return 1
		default:
			return 0
		}
	}
	slices.SortFunc(s.Deployments, func(a, b Deployment) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	if len(s.Deployments) > 0 {
		s.Flags = s.Deployments[0].Flags
	}
	for _, configMap := range statuses {
		if configMap.Namespace == s.statusNamespace() {
			s.Status = readStatus(configMap, now)
		}
	}
	return s
}

func (s *Setup) statusNamespace() string {
	namespace := cmp.Or(s.Flags.Last("namespace"), metav1.NamespaceSystem)
	// Such a variable is nearly always the pod's own namespace.
	if strings.Contains(namespace, "$") {
		return s.Deployments[0].Namespace
	}
	return namespace
}

// Minor is the autoscaler's minor version, or 0 if that is unknown.
func (s *Setup) Minor() uint {
	if len(s.Deployments) == 0 {
		return 0
	}
	return s.Deployments[0].Minor
}

func newDeployment(d *appsv1.Deployment) Deployment {
	containers := d.Spec.Template.Spec.Containers
	at := slices.IndexFunc(containers, func(c corev1.Container) bool { return strings.Contains(c.Name+c.Image, "autoscaler") })
	c := containers[max(at, 0)]
	_, tag := splitImage(c.Image)
	return Deployment{Deployment: d, Image: c.Image, Minor: MinorOf(tag), Flags: ParseFlags(slices.Concat(c.Command, c.Args))}
}

// Stopped reports whether the Deployment is scaled to zero.
func (d Deployment) Stopped() bool { return ptr.Deref(d.Spec.Replicas, 1) == 0 }

// Unavailable reports whether the Deployment's controller has found none of its pods available.
func (d Deployment) Unavailable() bool {
	return d.Status.ObservedGeneration > 0 && d.Status.AvailableReplicas == 0
}

// MinorOf reads the 34 from a version such as v1.34.2, and returns 0 for anything else.
func MinorOf(text string) uint {
	if v, err := version.ParseGeneric(text); err == nil && v.Major() == 1 {
		return v.Minor()
	}
	return 0
}
