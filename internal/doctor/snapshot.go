package doctor

import (
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// Read is the outcome of one read.
type Read[T any] struct {
	Value T
	Err   error
}

func outcome[T any](value T, err error) Read[T] { return Read[T]{value, err} }

// Snapshot is all that the checks know. A field that is left empty is a read that found nothing.
type Snapshot struct {
	Target

	Config *config.Config
	// ConfigFrom is the namespace of the chart's ConfigMap, if Config came from there.
	ConfigFrom string

	EKS    Read[*ekstypes.Cluster]
	Groups Read[[]*cloud.Group]
	// Activities holds each group's latest scaling activities by its name, newest first.
	Activities map[string]Read[[]asgtypes.Activity]
	// Refusals says, by pool, why the provisioner could make no groups for it.
	Refusals map[string]error
	// Sizes holds every size of the system pool's instance families.
	Sizes Read[[]*cloud.InstanceType]

	ServerVersion        Read[string]
	Nodes                Read[[]*corev1.Node]
	Pods                 Read[[]*corev1.Pod]
	Namespaces           Read[[]*corev1.Namespace]
	Volumes              Read[[]*corev1.PersistentVolume]
	VolumeClaims         Read[[]*corev1.PersistentVolumeClaim]
	DeviceClaims         Read[[]*resourcev1.ResourceClaim]
	DeviceClaimTemplates Read[[]*resourcev1.ResourceClaimTemplate]
	DaemonSets           Read[[]*appsv1.DaemonSet]
	Deployments          Read[[]*appsv1.Deployment]
	Budgets              Read[[]*policyv1.PodDisruptionBudget]
	// AutoscalerLease names whoever holds Cluster Autoscaler's lease.
	AutoscalerLease Read[string]
	Webhook         Webhook
}

// Blind reports whether neither the node groups nor the nodes could be read.
func (s *Snapshot) Blind() bool { return s.Groups.Err != nil && s.Nodes.Err != nil }
