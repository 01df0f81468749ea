package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/verdict"
	"github.com/nodewake/nodewake/test/rig"
)

func verdictCases() []verdictCase {
	return slices.Concat(launchCases(), passedOverCases(), volumeCases(), relationCases(), resourceCases())
}

var (
	a10g     = rig.NodeGroup{InstanceTypes: []string{"g5.xlarge"}, AMIType: "AL2023_x86_64_NVIDIA"}
	twoZones = rig.NodeGroup{Zones: []string{"us-east-1a", "us-east-1b"}}
)

type siteChange = func(*testing.T, *verdictSite)

func recording(group string, age time.Duration, failure rig.LaunchFailure) siteChange {
	return func(t *testing.T, s *verdictSite) {
		require.NoError(t, s.aws.RecordActivity(group, rig.Activity{Start: time.Now().Add(-age), Failure: failure}))
	}
}

func launching(group string, age time.Duration) siteChange {
	return func(t *testing.T, s *verdictSite) {
		instances, err := s.aws.Scale(t.Context(), group, 1)
		require.NoError(t, err)
		require.NoError(t, s.aws.RecordActivity(group, rig.Activity{Start: time.Now().Add(-age), InstanceID: instances[0].ID}))
	}
}

func applying(objects string) siteChange {
	return func(t *testing.T, s *verdictSite) { require.NoError(t, s.cluster.Apply(t.Context(), objects)) }
}

// adding gives a case one more group.
func adding(name string, group rig.NodeGroup) siteChange {
	return func(t *testing.T, s *verdictSite) {
		group.Name, group.Labels = name+"-more", map[string]string{caseLabel: name}
		require.NoError(t, s.aws.CreateNodeGroup(t.Context(), group))
	}
}

func launchCases() []verdictCase {
	return []verdictCase{
		{name: "healthy", group: a10g, asks: oneNvidiaGPU, state: verdict.Wakes, reason: verdict.GroupWakes, fits: true, wakes: true},
		{name: "healthy-live", fullNode: &rig.Node{}, state: verdict.Wakes, reason: verdict.GroupWakes, fits: true, wakes: true},
		{
			name: "no-capacity", group: rig.NodeGroup{InstanceTypes: []string{"c5.large"}}, launchFails: true,
			prepare: recording("no-capacity", 0, rig.NoOnDemandCapacity), fix: adding("no-capacity", rig.NodeGroup{}),
			state: verdict.Blocked, reason: verdict.NoCapacity, says: "do not have sufficient c5.large capacity", fits: true,
		},
		{
			name: "quota", group: rig.NodeGroup{InstanceTypes: []string{"p3.2xlarge"}}, prepare: recording("quota", 0, rig.VCPUQuota),
			state: verdict.Blocked, reason: verdict.QuotaExceeded, says: "current vCPU limit of 0", fits: true, launchFails: true,
		},
		{
			name: "old-failure", prepare: recording("old-failure", 20*time.Minute, rig.MissingImage),
			state: verdict.Unknown, reason: verdict.LaunchFailed, says: "failed 20m ago: The AMI ID", fits: true, wakes: true,
		},
		{
			name: "full", group: rig.NodeGroup{Max: 1}, fullNode: &rig.Node{},
			state: verdict.Blocked, reason: verdict.AtMaximum, says: "maximum size of 1", fits: true,
			fix: func(t *testing.T, s *verdictSite) {
				_, err := s.aws.EKS.UpdateNodegroupConfig(t.Context(), &eks.UpdateNodegroupConfigInput{
					ClusterName: &s.aws.Cluster, NodegroupName: new("full"), ScalingConfig: &ekstypes.NodegroupScalingConfig{MaxSize: new(int32(2))},
				})
				require.NoError(t, err)
			},
		},
		{
			name: "joining", group: rig.NodeGroup{Max: 1}, prepare: launching("joining", time.Minute),
			state: verdict.Starting, reason: verdict.Joining, says: "is joining the cluster", fits: true,
		},
		{
			name: "never-joins", prepare: launching("never-joins", 45*time.Minute), launchFails: true,
			state: verdict.Blocked, reason: verdict.NodeNotJoined, says: "started 45m ago and has no node", fits: true,
		},
		{
			name: "no-gpu", group: a10g, fullNode: &rig.Node{}, asks: oneNvidiaGPU, launchFails: true,
			state: verdict.Blocked, reason: verdict.DeviceMissing, says: "offers no device",
		},
		{
			name: "no-driver", group: rig.NodeGroup{InstanceTypes: a10g.InstanceTypes}, asks: oneNvidiaGPU, fix: adding("no-driver", a10g),
			state: verdict.Blocked, reason: verdict.NoDriver, says: "AL2023_x86_64_STANDARD, has no driver", wakes: true,
		},
	}
}

func passedOverCases() []verdictCase {
	const class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: %d}\n---\n"
	const gpuClaim = `
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpu, namespace: default},
 spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}`
	return []verdictCase{
		{
			name: "expendable", objects: fmt.Sprintf(class, "spare", -100) + fmt.Sprintf(class, "lowest", -10),
			pod: "spec: {priorityClassName: spare}", fixedPod: "spec: {priorityClassName: lowest}",
			state: verdict.Blocked, reason: verdict.LowPriority, says: "priority is -100", fits: true,
		},
		{
			name: "other-scheduler", pod: "spec: {schedulerName: volcano}",
			state: verdict.Blocked, reason: verdict.NotMarked, says: "scheduler volcano", fits: true,
		},
		{
			name: "gated", pod: "spec: {schedulingGates: [{name: example.com/quota}]}", fixedPod: "{}",
			state: verdict.Blocked, reason: verdict.Gated, says: "example.com/quota", fits: true,
		},
		{
			name: "delayed", pod: "metadata: {annotations: {cluster-autoscaler.kubernetes.io/pod-scale-up-delay: 2h}}", fixedPod: "{}",
			state: verdict.Blocked, reason: verdict.Delayed, fits: true,
		},
		{
			name: "dra", group: a10g, objects: gpuClaim, pod: "spec: {resourceClaims: [{name: gpu, resourceClaimName: gpu}]}",
			state: verdict.Blocked, reason: verdict.DeviceClaim, says: "no DRA devices in an empty group", fits: true,
		},
		{
			name: "dra-missing", pod: "spec: {resourceClaims: [{name: gpu, resourceClaimName: typo}]}",
			state: verdict.Blocked, reason: verdict.ClaimMissing, says: "ResourceClaim typo", fits: true,
		},
	}
}

func volumeCases() []verdictCase {
	mounts := func(claim string) string {
		return "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: " + claim + "}}]}"
	}
	claim := func(name, class string) string {
		return fmt.Sprintf(`
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %[1]s}, provisioner: ebs.csi.aws.com, %[2]s}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s, namespace: default},
 spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, class)
	}
	const delayed = "volumeBindingMode: WaitForFirstConsumer"
	in := func(zone string) string {
		return delayed + ", allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [" + zone + "]}]}]"
	}
	inB := rig.NodeGroup{Zones: []string{"us-east-1b"}}
	return []verdictCase{
		{
			name: "no-claim", pod: mounts("late"), fix: applying(claim("late", delayed)),
			state: verdict.Blocked, reason: verdict.ClaimMissing, says: "claim late, which does not exist", fits: true,
		},
		{
			name: "immediate", objects: claim("immediate", "volumeBindingMode: Immediate"), pod: mounts("immediate"),
			state: verdict.Blocked, reason: verdict.ClaimUnbound, fits: true,
		},
		{
			name: "follows", objects: claim("follows", delayed), pod: mounts("follows"),
			state: verdict.Wakes, reason: verdict.GroupWakes, fits: true, wakes: true,
		},
		{
			name: "class-zone", objects: claim("class-zone", in("us-east-1b")), pod: mounts("class-zone"), fix: adding("class-zone", inB),
			state: verdict.Blocked, reason: verdict.NoGroupFits, says: "whose volume needs topology.kubernetes.io/zone In us-east-1b",
		},
		{
			name: "second-zone", group: twoZones, objects: claim("second-zone", in("us-east-1b")), pod: mounts("second-zone"),
			state: verdict.Blocked, reason: verdict.WrongZone, says: "next node in us-east-1a", fits: true, fix: adding("second-zone", inB),
		},
		{
			name: "first-zone", group: twoZones, objects: claim("first-zone", in("us-east-1a")), pod: mounts("first-zone"),
			state: verdict.Unknown, reason: verdict.WrongZone, says: "may start in a zone", fits: true, wakes: true,
		},
	}
}

func relationCases() []verdictCase {
	const zone, host = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
	rule := func(kind, key, busy string) string {
		return fmt.Sprintf(`spec: {affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [
  {topologyKey: %s, labelSelector: {matchLabels: {busy: %s}}}]}}}`, kind, key, busy)
	}
	spread := func(name, more string) string {
		return fmt.Sprintf(`{metadata: {labels: {busy: %[1]s}}, spec: {topologySpreadConstraints: [
  {topologyKey: %[2]s, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {busy: %[1]s}}, %[3]s}]}}`,
			name, zone, more)
	}
	inB := rig.NodeGroup{Zones: []string{"us-east-1b"}}
	wakes := func(name, pod string) verdictCase {
		return verdictCase{name: name, fullNode: &rig.Node{}, pod: pod, state: verdict.Wakes, reason: verdict.GroupWakes, fits: true, wakes: true}
	}
	return []verdictCase{
		wakes("same-zone", rule("podAffinity", zone, "same-zone")),
		wakes("other-node", rule("podAntiAffinity", host, "other-node")),
		wakes("one-zone", spread("one-zone", "minDomains: 1")),
		{
			name: "same-node", fullNode: &rig.Node{}, pod: rule("podAffinity", host, "same-node"), fixedPod: "{}",
			state: verdict.Blocked, reason: verdict.PodAffinity, says: "busy=same-node",
		},
		{name: "near-nobody", pod: rule("podAffinity", zone, "nobody"), state: verdict.Blocked, reason: verdict.PodAffinity},
		{
			name: "other-zone", fullNode: &rig.Node{}, pod: rule("podAntiAffinity", zone, "other-zone"), fix: adding("other-zone", inB),
			state: verdict.Blocked, reason: verdict.PodAntiAffinity, says: "default/busy-other-zone",
		},
		{
			name: "two-domains", fullNode: &rig.Node{}, pod: spread("two-domains", "minDomains: 2"), fix: adding("two-domains", inB),
			state: verdict.Blocked, reason: verdict.TopologySpread, says: "over 2 values",
		},
	}
}

func resourceCases() []verdictCase {
	const podENI = "vpc.amazonaws.com/pod-eni"
	tag := autoscaler.ResourceKey(podENI).Tag()
	return []verdictCase{
		{
			name: "pod-eni", asks: rig.Resources{podENI: "1"}, state: verdict.Blocked, reason: verdict.NotSeenYet, says: tag,
			fix: func(t *testing.T, s *verdictSite) {
				group, err := s.aws.NodeGroup(t.Context(), "pod-eni")
				require.NoError(t, err)
				_, err = s.aws.EKS.TagResource(t.Context(), &eks.TagResourceInput{ResourceArn: group.NodegroupArn, Tags: map[string]string{tag: "9"}})
				require.NoError(t, err)
			},
		},
		{
			name: "no-eni", fullNode: &rig.Node{}, asks: rig.Resources{podENI: "1"},
			state: verdict.Blocked, reason: verdict.NoGroupFits, says: "has none",
		},
		{
			// Up to 1.35 the autoscaler adds a node for this pod.
			name: "only-a-tag", group: rig.NodeGroup{Tags: map[string]string{tag: "9"}}, fullNode: &rig.Node{}, asks: rig.Resources{podENI: "1"},
			state: verdict.Blocked, reason: verdict.DeviceMissing, says: "do not offer it",
		},
		{name: "too-large", asks: rig.Resources{"cpu": "3"}, state: verdict.Blocked, reason: verdict.NoGroupFits, says: "asks for 3 cpu"},
	}
}
