package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/test/rig"
)

var now = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

// world has groups that are named CAPACITY/TYPE/ZONES, such as SPOT/g5.xlarge/ab.
type world struct {
	Cluster

	groups []Group
}

func newWorld() *world {
	w := &world{Cluster: Cluster{Nodes: nodemodel.Nodes{}, Autoscaler: &autoscaler.Setup{}, Now: now}}
	for _, name := range []string{
		"SPOT/g5.xlarge/a", "SPOT/g5.xlarge/ab", "SPOT/g5.xlarge/b", "SPOT/g5.2xlarge/a",
		"ON_DEMAND/g5.xlarge/a", "ON_DEMAND/g6.2xlarge/b", "ON_DEMAND/g6.4xlarge/b", "ON_DEMAND/p3.2xlarge/c",
	} {
		parts := strings.Split(name, "/")
		vCPUs := map[string]int64{"xlarge": 4, "2xlarge": 8, "4xlarge": 16}[parts[1][3:]]
		g := &cloud.Group{
			Name: name, Nodegroup: &ekstypes.Nodegroup{CapacityType: ekstypes.CapacityTypes(parts[0])},
			Types: []*cloud.InstanceType{{Name: parts[1], VCPUs: vCPUs}},
			ASG:   &asgtypes.AutoScalingGroup{AutoScalingGroupName: &name, DesiredCapacity: new(int32(0)), MaxSize: new(int32(9))},
		}
		var subnets []string
		for _, zone := range parts[2] {
			g.Zones, subnets = append(g.Zones, fit.Zone{Name: "us-east-1" + string(zone)}), append(subnets, "subnet-"+string(zone))
		}
		g.ASG.VPCZoneIdentifier = new(strings.Join(subnets, ","))
		w.groups = append(w.groups, Group{
			Group: g, Discovery: autoscaler.Discovery{Found: true}, Device: accelerator.NvidiaGPU, StartTimeout: 15 * time.Minute,
		})
	}
	return w
}

// launch adds a launch that is newer than those before it. With no failure, it returns the new instance.
func (w *world) launch(group int, zone string, ago time.Duration, failure rig.LaunchFailure) string {
	g := &w.groups[group]
	activity := asgtypes.Activity{
		Description: new("Launching a new EC2 instance"), StartTime: new(now.Add(-ago)), StatusCode: asgtypes.ScalingActivityStatusCodeFailed,
		Details:       new(fmt.Sprintf(`{"Subnet ID":"subnet-%s","Availability Zone":"us-east-1%[1]s"}`, zone)),
		StatusMessage: new(strings.NewReplacer("{zone}", "us-east-1"+zone, "{subnet}", "subnet-"+zone).Replace(failure.Text)),
	}
	id := fmt.Sprintf("i-%08d", 100*group+len(g.Activities))
	if *g.ASG.DesiredCapacity++; failure.Text == "" {
		activity.StatusCode, activity.Description = asgtypes.ScalingActivityStatusCodePreInService, new("Launching a new EC2 instance: "+id)
		g.ASG.Instances = append(g.ASG.Instances, asgtypes.Instance{InstanceId: &id})
	}
	g.Activities = append([]asgtypes.Activity{activity}, g.Activities...)
	return id
}

// node launches an instance of the first group, and gives it a node with this many GPUs.
func (w *world) node(ago time.Duration, gpus string) *corev1.Node {
	node := rig.Node{Capacity: rig.Resources{accelerator.NvidiaGPU: gpus}, ReadySince: now.Add(-ago)}.Object()
	node.CreationTimestamp = metav1.NewTime(now.Add(-ago))
	w.Nodes[w.launch(0, "a", ago, rig.LaunchFailure{})] = node
	return node
}

func TestWhichGroupsAreRuledOut(t *testing.T) {
	var success rig.LaunchFailure
	quotaOf32 := rig.LaunchFailure{Text: strings.Replace(rig.VCPUQuota.Text, "of 0", "of 32", 1)}
	type reasons = map[int]Reason
	for name, c := range map[string]struct {
		arrange func(*world)
		want    reasons
	}{
		"nothing has happened": {func(*world) {}, reasons{}},
		"no spot in one zone":  {func(w *world) { w.launch(0, "a", time.Second, rig.NoSpotCapacity) }, reasons{0: NoCapacity}},
		"no spot in both zones": {func(w *world) {
			w.launch(0, "a", time.Minute, rig.NoSpotCapacity)
			w.launch(1, "b", time.Second, rig.UnfulfillableCapacity)
		}, reasons{0: NoCapacity, 1: NoCapacity, 2: NoCapacity}},
		"a group with an untried zone": {func(w *world) { w.launch(1, "a", time.Second, rig.TypeNotInZone) }, reasons{0: NoCapacity}},
		"a failure is forgotten":       {func(w *world) { w.launch(0, "a", FailureMemory, rig.NoSpotCapacity) }, reasons{}},
		"the retry succeeds": {func(w *world) {
			w.launch(0, "a", time.Minute, rig.NoSpotCapacity)
			w.launch(0, "a", time.Second, success)
		}, reasons{}},
		"another group gets the type": {func(w *world) {
			w.launch(0, "a", time.Minute, rig.NoSpotCapacity)
			w.launch(1, "a", time.Second, success)
		}, reasons{}},
		"one instance was left": {func(w *world) {
			w.launch(4, "a", time.Second, rig.NoOnDemandCapacity)
			w.launch(4, "a", time.Second, success)
		}, reasons{4: NoCapacity}},
		"a quota of 0 stops every size": {func(w *world) { w.launch(6, "b", time.Second, rig.VCPUQuota) },
			reasons{4: QuotaExceeded, 5: QuotaExceeded, 6: QuotaExceeded}},
		"a used quota stops sizes as large": {func(w *world) { w.launch(5, "b", time.Second, quotaOf32) },
			reasons{5: QuotaExceeded, 6: QuotaExceeded}},
		"the spot quota": {func(w *world) { w.launch(3, "a", time.Second, rig.SpotQuota) }, reasons{3: QuotaExceeded}},
		"a full subnet": {func(w *world) { w.launch(2, "b", time.Second, rig.SubnetFull) },
			reasons{2: SubnetFull, 5: SubnetFull, 6: SubnetFull}},
		"any other failure": {func(w *world) { w.launch(1, "a", time.Second, rig.BadKMSKey) }, reasons{1: LaunchFailed}},

		"an instance is joining":   {func(w *world) { w.launch(0, "a", 14*time.Minute, success) }, reasons{}},
		"an instance never joined": {func(w *world) { w.launch(0, "a", 45*time.Minute, success) }, reasons{0: NodeNotJoined}},
		"a newer instance joined": {func(w *world) {
			w.launch(0, "a", 45*time.Minute, success)
			w.node(20*time.Minute, "1")
		}, reasons{}},
		"nodes cannot be read": {func(w *world) {
			w.launch(0, "a", 45*time.Minute, success)
			w.Nodes = nil
		}, reasons{}},
		"a node was never ready": {func(w *world) { w.node(time.Hour, "1").Status.Conditions[0].Status = corev1.ConditionFalse },
			reasons{0: NodeNotReady}},
		"a node failed later": {func(w *world) {
			w.node(time.Hour, "1").Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, LastTransitionTime: metav1.NewTime(now)}
		}, reasons{}},
		"a node has no GPU": {func(w *world) { w.node(time.Hour, "0") }, reasons{0: DeviceMissing}},

		"backed off": {func(w *world) {
			w.Autoscaler.Status = &autoscaler.Status{Groups: map[string]autoscaler.GroupStatus{w.groups[7].Name: {ScaleUp: autoscaler.Backoff}}}
		}, reasons{7: BackedOff}},
		"not discovered": {func(w *world) { w.groups[7].Discovery.Found = false }, reasons{7: NotDiscovered}},
		"at its maximum": {func(w *world) { *w.groups[7].ASG.DesiredCapacity = 9 }, reasons{7: AtMaximum}},
	} {
		t.Run(name, func(t *testing.T) {
			w, got := newWorld(), reasons{}
			c.arrange(w)
			for i, h := range w.Assess(w.groups) {
				if len(h.Problems) > 0 {
					got[i] = h.Problems[0].Reason
				}
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestAnOldFailureIsStillReportedInAWSsWords(t *testing.T) {
	w := newWorld()
	wrapped := "Could not launch Spot Instances. MaxSpotInstanceCountExceeded - Max spot instance count exceeded"
	w.launch(0, "a", time.Hour, rig.LaunchFailure{Text: wrapped + ". Launching EC2 instance failed."})
	h := w.Assess(w.groups)[0]
	assert.Empty(t, h.Problems)
	assert.Equal(t, &Problem{Reason: QuotaExceeded, Message: wrapped, Time: now.Add(-time.Hour), SeenOn: w.groups[0].Name}, h.LastFailure)
	assert.Equal(t, 1, h.Unlaunched)
}

func TestAMissingDeviceMattersOnlyToPodsThatAskForOne(t *testing.T) {
	w := newWorld()
	w.node(time.Hour, "0")
	h := w.Assess(w.groups)[0]
	assert.Nil(t, h.For(fit.NewPod(rig.Pod("ml", "a", rig.Resources{"cpu": "1"}))))
	assert.NotNil(t, h.For(fit.NewPod(rig.Pod("ml", "a", rig.Resources{"nvidia.com/gpu": "1"}))))
}

func FuzzLaunchMessage(f *testing.F) {
	for _, failure := range []rig.LaunchFailure{rig.NoOnDemandCapacity, rig.VCPUQuota, rig.SubnetFull, rig.BadKMSKey} {
		f.Add(failure.Text)
	}
	f.Fuzz(func(t *testing.T, message string) {
		w := newWorld()
		w.launch(0, "a", time.Second, rig.LaunchFailure{Text: message + " "})
		failure := w.Assess(w.groups)[0].LastFailure
		assert.NotEmpty(t, failure.Reason)
		assert.NotEmpty(t, failure.Message)
		assert.NotContains(t, failure.Message, "\n")
	})
}
