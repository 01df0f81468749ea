// Package cluster gathers what every command and loop needs to know about a cluster, once and in one way.
// A Source reads Facts from AWS and Kubernetes, and New works out a Snapshot from them with no I/O.
package cluster

import (
	"errors"
	"slices"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
)

// Parts is a set of things to read.
type Parts uint

// The parts that come from AWS.
const (
	ManagedGroups Parts = 1 << iota
	// SelfManagedGroups are read only if the config turns them on.
	SelfManagedGroups
	EKSCluster
	// ProvisionedPools are the sizes and zones of the pools that have a provision block.
	ProvisionedPools
	// Activities costs one more call for each group.
	Activities

	// The parts that come from Kubernetes.

	Nodes
	DaemonSets
	// Autoscaler is its Deployment and its status.
	Autoscaler
	UnscheduledPods
	// AllPods adds the pods that have a node and have not finished.
	AllPods
	// PodReferences are the namespaces, volumes and claims that pods refer to.
	// Without this part, each is fetched when it is first needed, which is quicker for a few pods.
	PodReferences
	// DeviceClaims are also read with PodReferences, if a pool matches pods by them.
	DeviceClaims
	DisruptionBudgets
	// SteeringSignal is the syncer's report of whether it steers the autoscaler.
	SteeringSignal
)

// Sets of parts.
const (
	AllGroups = ManagedGroups | SelfManagedGroups
	// TagInputs is all that a group's tags depend on, besides the groups.
	TagInputs = Nodes | DaemonSets | Autoscaler | UnscheduledPods
)

func (p Parts) has(part Parts) bool { return p&part != 0 }

// Request says what to read, and how to plan the groups' tags.
type Request struct {
	Config *config.Config
	Parts  Parts
	// Forget and KeepLearned are passed to the planner of tags.
	Forget      []string
	KeepLearned bool
}

// Read is the outcome of one read. Both fields are empty for a part that was not asked for.
type Read[T any] struct {
	Value T
	Err   error
}

// ReadOf wraps the results of a call.
func ReadOf[T any](value T, err error) Read[T] { return Read[T]{Value: value, Err: err} }

// Facts is what AWS and Kubernetes said. Its objects are shared: do not change them.
type Facts struct {
	Request

	Now time.Time
	// OwnNamespace is where nodewake runs. It may be empty.
	OwnNamespace string

	EKS        Read[*ekstypes.Cluster]
	NodeGroups Read[[]*cloud.Group]
	// Activities holds the latest scaling activities by the group's name, newest first.
	Activities map[string]Read[[]asgtypes.Activity]
	// Provisioned has an entry for each pool with a provision block.
	Provisioned []*catalog.Pool
	// Planned holds the sizes that the provisioner could add. They are valid even beside an error.
	Planned Read[[]inventory.Entry]

	Nodes                Read[[]*corev1.Node]
	Pods                 Read[[]*corev1.Pod]
	DaemonSets           Read[[]*appsv1.DaemonSet]
	Deployments          Read[[]*appsv1.Deployment]
	AutoscalerStatuses   Read[[]*corev1.ConfigMap]
	Budgets              Read[[]*policyv1.PodDisruptionBudget]
	Namespaces           Read[[]*corev1.Namespace]
	Volumes              Read[[]*corev1.PersistentVolume]
	VolumeClaims         Read[[]*corev1.PersistentVolumeClaim]
	StorageClasses       Read[[]*storagev1.StorageClass]
	DeviceClaims         Read[[]*resourcev1.ResourceClaim]
	DeviceClaimTemplates Read[[]*resourcev1.ResourceClaimTemplate]
	// SteeringSignals is not part of KubernetesErr. If it cannot be read, the state of steering is unknown.
	SteeringSignals Read[[]*coordinationv1.Lease]

	// fetcher is nil if PodReferences were read, or Kubernetes cannot be asked.
	fetcher *fetcher
}

// KubernetesErr joins the failures of all reads from Kubernetes so far, each once.
func (f *Facts) KubernetesErr() error {
	failures := []error{
		f.Nodes.Err, f.Pods.Err, f.DaemonSets.Err, f.Deployments.Err, f.AutoscalerStatuses.Err, f.Budgets.Err,
		f.Namespaces.Err, f.Volumes.Err, f.VolumeClaims.Err, f.StorageClasses.Err, f.DeviceClaims.Err, f.DeviceClaimTemplates.Err,
	}
	if f.fetcher != nil {
		failures = append(failures, f.fetcher.err)
	}
	// Without a client, every read has the same error.
	failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	return errors.Join(slices.CompactFunc(failures, errors.Is)...)
}
