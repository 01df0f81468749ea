package cluster

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/kube"
)

// Source reads facts: by list calls, or from watches after a call of Watch.
// Only one goroutine at a time may ask it for parts that come from AWS.
type Source struct {
	// A client that could not be built gives its error to every read that needs it.
	AWS  Read[*cloud.Reader]
	Kube Read[*kube.Client]
	// OwnNamespace is where nodewake runs. It may be empty.
	OwnNamespace string

	kinds    []kindReader
	watching bool
	catalog  *catalog.Catalog
}

// NewSource returns a source that has read nothing yet.
func NewSource(reader Read[*cloud.Reader], client Read[*kube.Client], ownNamespace string) *Source {
	s := &Source{AWS: reader, Kube: client, OwnNamespace: ownNamespace, kinds: newKinds()}
	if reader.Err == nil {
		s.catalog = catalog.New(reader.Value.Clients)
	}
	return s
}

// Watch makes the source read Kubernetes from caches. Each starts when its part is first asked for,
// except that of the nodes, which the runner's readiness waits for.
func (s *Source) Watch(runner kube.Runner) {
	if s.watching = s.Kube.Err == nil; s.watching {
		for _, k := range s.kinds {
			k.watch(runner, s.Kube.Value)
		}
	}
}

// Gather reads the parts, and returns their snapshot. It never fails: each part has its own error.
func (s *Source) Gather(ctx context.Context, request Request) *Snapshot {
	return New(s.Read(ctx, request))
}

// Read reads the parts side by side.
func (s *Source) Read(ctx context.Context, request Request) Facts {
	if request.Parts.has(AllPods) {
		request.Parts &^= UnscheduledPods
	}
	// A watch is cheaper than fetching the same objects in every pass.
	if s.watching && request.Parts.has(UnscheduledPods|AllPods) {
		request.Parts |= PodReferences
	}
	if request.Parts.has(PodReferences) && request.Config.UsesDeviceClasses() {
		request.Parts |= DeviceClaims
	}
	f := Facts{Request: request, OwnNamespace: s.OwnNamespace}
	if s.Kube.Err == nil && !request.Parts.has(PodReferences) {
		f.fetcher = &fetcher{ctx: ctx, client: s.Kube.Value}
	}
	var reads sync.WaitGroup
	for _, k := range s.kinds {
		if request.Parts.has(k.part()) {
			reads.Go(func() { k.read(ctx, s.Kube, &f) })
		}
	}
	if request.Parts.has(AllGroups) {
		s.readAWS(ctx, &f)
	}
	reads.Wait()
	f.Now = time.Now()
	return f
}

func (s *Source) readAWS(ctx context.Context, f *Facts) {
	reader := s.AWS.Value
	if err := s.AWS.Err; err != nil {
		f.EKS.Err, f.NodeGroups.Err = err, err
		return
	}
	f.NodeGroups = ReadOf(reader.Groups(ctx, f.Parts.has(SelfManagedGroups) && f.Config.Sync.SelfManaged))
	// Read after the groups, the cluster's version is never older than theirs.
	if f.Parts.has(EKSCluster) {
		f.EKS = ReadOf(reader.DescribeCluster(ctx))
	}
	if f.NodeGroups.Err != nil {
		return
	}
	var reads sync.WaitGroup
	if f.Parts.has(Activities) {
		reads.Go(func() { f.Activities = readActivities(ctx, reader.Clients, f.NodeGroups.Value) })
	}
	if f.Parts.has(ProvisionedPools) {
		var version string
		if f.EKS.Value != nil {
			version = aws.ToString(f.EKS.Value.Version)
		}
		f.Provisioned = s.catalog.Pools(ctx, f.Config, f.NodeGroups.Value, version)
		f.Planned = ReadOf(catalog.Planned(f.Provisioned, f.NodeGroups.Value))
	}
	reads.Wait()
}

// readActivities reads the latest scaling activities of each group that has an Auto Scaling group.
func readActivities(ctx context.Context, clients *cloud.Clients, groups []*cloud.Group) map[string]Read[[]asgtypes.Activity] {
	asgOf := map[string]string{}
	for _, g := range groups {
		if g.ASG != nil && !g.Deleting() {
			asgOf[g.Name] = g.ASGName()
		}
	}
	return ReadEach(maps.Keys(asgOf), func(group string) ([]asgtypes.Activity, error) { return clients.LatestActivities(ctx, asgOf[group]) })
}

// ReadEach makes one AWS read for each key, a few at a time, and returns every outcome.
func ReadEach[K comparable, T any](keys iter.Seq[K], read func(K) (T, error)) map[K]Read[T] {
	outcomes := map[K]Read[T]{}
	var mu sync.Mutex
	cloud.Each(slices.Collect(keys), func(key K) {
		outcome := ReadOf(read(key))
		mu.Lock()
		defer mu.Unlock()
		outcomes[key] = outcome
	})
	return outcomes
}
