package doctor

import (
	"errors"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/test/rig"
)

func TestLaunch(t *testing.T) {
	const overQuota, noCapacity = "You have requested more vCPU capacity than your current vCPU limit of 0.", "There is no Spot capacity."
	launches := func(age time.Duration, cause string, statuses ...asgtypes.ScalingActivityStatusCode) func(*world) {
		return func(w *world) {
			activities := []asgtypes.Activity{{Description: new("Terminating EC2 instance"), StatusCode: "Successful"}}
			for _, status := range statuses {
				activities = append(activities, asgtypes.Activity{
					Description: new("Launching a new EC2 instance"), StatusCode: status, StatusMessage: &cause, StartTime: new(now.Add(-age)),
				})
			}
			w.Activities["gpu-a"] = cluster.ReadOf(activities, nil)
		}
	}
	withSibling := func(change func(*world)) func(*world) {
		return func(w *world) {
			w.addGroup("gpu-b", "g5.xlarge", w.gpu.Nodegroup.Labels, "dedicated=gpu").Zones[0].Name = "us-east-1b"
			change(w)
		}
	}
	offered := func(zones ...string) func(*world) {
		return func(w *world) {
			w.Offerings.Value = map[string][]string{"m5.large": {"us-east-1a"}, "g5.xlarge": zones}
		}
	}
	quota := func(limit *int64, err error) func(*world) {
		return func(w *world) {
			w.VCPULimits = map[cloud.Quota]cluster.Read[*int64]{cloud.QuotaOf("g5.xlarge", ""): {Value: limit, Err: err}}
		}
	}
	started := func(w *world, age time.Duration, devices rig.Resources) {
		node := w.join(w.gpu, devices)
		node.CreationTimestamp.Time = now.Add(-age)
		for i := range node.Status.Conditions {
			node.Status.Conditions[i].LastTransitionTime = node.CreationTimestamp
		}
	}
	runScenarios(t, "launch", []scenario{
		{"healthy", func(*world) {}, "", ""},
		{"degraded", func(w *world) {
			w.gpu.Nodegroup.Status = ekstypes.NodegroupStatusDegraded
			w.gpu.Nodegroup.Health = &ekstypes.NodegroupHealth{Issues: []ekstypes.Issue{{Code: "Ec2SubnetNotFound", Message: new("No subnet.")}}}
		}, "error gpu-a", "DEGRADED; Ec2SubnetNotFound: No subnet."},
		{"launches are suspended", func(w *world) {
			w.gpu.ASG.SuspendedProcesses = []asgtypes.SuspendedProcess{{ProcessName: new("Launch")}}
		}, "error gpu-a", "resume-processes"},
		{"a launch has just failed", launches(time.Minute, overQuota, "InProgress", "Failed", "Successful"), "error gpu-a", "L-DB2E81BA"},
		{"one failed this morning", launches(5*time.Hour, overQuota, "Failed"), "warning gpu-a", "5h ago"},
		{"one failed last week", launches(7*day, overQuota, "Failed"), "info gpu-a", ""},
		{"a later one worked", launches(time.Minute, overQuota, "Successful", "Failed"), "", ""},
		{"a quota stops a sibling too", withSibling(launches(time.Minute, overQuota, "Failed")), "error gpu-a, warning gpu-b", "one of gpu-a"},
		{"no capacity", launches(time.Minute, noCapacity, "Failed"), "error gpu-a", "another type, zone"},
		{"no capacity, with a fallback", withSibling(launches(time.Minute, noCapacity, "Failed")), "warning gpu-a", "also has gpu-b"},

		{"a node with no device", func(w *world) { started(w, time.Hour, nil) }, "error gpu-a", "offers no device"},
		{"a new node with no device", func(w *world) { started(w, time.Minute, nil) }, "", ""},
		{"and a newer one with it", func(w *world) { started(w, time.Hour, nil); started(w, time.Minute, oneGPU) }, "warning gpu-a", "node-2"},
		{"an instance with no node", func(w *world) {
			w.gpu.ASG.Instances = []asgtypes.Instance{{InstanceId: new("i-0123456789")}}
			w.Activities["gpu-a"] = cluster.ReadOf([]asgtypes.Activity{{
				Description: new("Launching a new EC2 instance: i-0123456789"), StartTime: new(now.Add(-45 * time.Minute)),
			}}, nil)
		}, "error gpu-a", "get-console-output --instance-id i-0123456789"},
		{"at its maximum", func(w *world) { started(w, time.Hour, oneGPU); w.gpu.ASG.MaxSize = new(int32(1)) }, "info gpu-a", "maxSize=2"},
		{"while a pod waits", func(w *world) {
			started(w, time.Hour, oneGPU)
			w.gpu.ASG.MaxSize = new(int32(1))
			w.route(w.addPod("ml", nil, oneGPU))
		}, "warning gpu-a", "ml/pod-2 is waiting"},
		{"of fixed size", func(w *world) { w.system.ASG.MaxSize = w.system.ASG.MinSize }, "", ""},

		{"its zone offers the type", offered("us-east-1a"), "", ""},
		{"only others do", offered("us-east-1c", "us-east-1b"), "error gpu-a", "subnets are in us-east-1b or us-east-1c"},
		{"one of its zones does", func(w *world) {
			offered("us-east-1a")(w)
			w.gpu.Zones = append(w.gpu.Zones, fit.Zone{Name: "us-east-1e"})
		}, "warning gpu-a", "g5.xlarge in us-east-1e, so launches there fail"},
		{"a quota for one node", quota(new(int64(4)), nil), "", ""},
		{"a quota below that", quota(new(int64(0)), nil), "error gpu-a", "--quota-code L-DB2E81BA --desired-value 400"},
		{"a quota that AWS does not know", quota(nil, nil), "", ""},
		{"no right to read it", quota(nil, errors.New("denied")), "info prod", "optional"},
	})
}
