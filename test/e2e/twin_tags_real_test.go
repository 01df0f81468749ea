package e2e

import (
	"context"
	"maps"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgapi "github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
)

// The autoscaler's binary is no part of the project, so this test runs only when CLUSTER_AUTOSCALER names one.
func TestTagTwinsUnderARealAutoscaler(t *testing.T) {
	t.Parallel()
	binary := os.Getenv("CLUSTER_AUTOSCALER")
	if binary == "" {
		t.Skip("set CLUSTER_AUTOSCALER to the path of a Cluster Autoscaler binary")
	}
	t.Run("without nodewake it does what our model says", func(t *testing.T) {
		s := newTagTwin(t, rig.NewCluster(t, rig.ClusterOptions{}))
		s.addWaitingPods(t)
		want := growth{}
		for _, c := range tagCases() {
			maps.Copy(want, s.modelGrowth(c, s.untagged, autoscalerSetups[0]))
		}
		s.expectGrowth(t, binary, autoscalerSetups[0], want)
	})
	t.Run("with nodewake", func(t *testing.T) {
		s := newTagTwin(t, rig.NewCluster(t, rig.ClusterOptions{}))
		s.runSyncer(t)
		s.addWaitingPods(t)
		s.sync(t)
		want := growth{}
		for _, c := range tagCases() {
			maps.Copy(want, c.wantedGrowth())
		}
		for _, setup := range autoscalerSetups {
			t.Run(setup.name, func(t *testing.T) { s.expectGrowth(t, binary, setup, want) })
			s.undoGrowth(t)
		}
	})
}

// expectGrowth runs an autoscaler until the test ends.
func (s *tagTwin) expectGrowth(t *testing.T, binary string, setup autoscalerSetup, want growth) {
	// With a bypassed scheduler the autoscaler does not wait 30 s for more GPU pods.
	flags := []string{"--expander=least-waste", "--bypassed-scheduler-names=none"}
	if setup.balancingLabel {
		flags = append(flags, "--balance-similar-node-groups", "--balancing-label=nodewake.io/balance-group")
	}
	if !setup.eksAPI {
		t.Cleanup(s.aws.Inject(rig.Fault{Action: "eks:*", Failure: rig.Denied}))
	}
	daemon := startAutoscaler(t, s.site, binary, flags...)
	loops := func(t require.TestingT) float64 {
		count, err := daemon.Metric("cluster_autoscaler_function_duration_seconds_count", `function="main"`)
		require.NoError(t, err)
		return count
	}
	// A loop grows one group, so the last change is followed by a loop that has none.
	for last := (growth{"": 0}); ; {
		var target float64
		rig.Eventually(t, func(t *assert.CollectT) { target = loops(t) + 5 })
		rig.Eventually(t, func(t *assert.CollectT) { assert.GreaterOrEqual(t, loops(t), target) })
		now := s.growth(t)
		if maps.Equal(now, last) {
			break
		}
		last = now
	}
	assert.Equal(t, want, s.growth(t))
	assert.NotContains(t, daemon.Logs(), "Failed to scale up", "a loop of the autoscaler failed")
}

func (s *tagTwin) growth(t *testing.T) growth {
	grown := growth{}
	for name := range s.untagged {
		desired, err := s.aws.DesiredCapacity(context.Background(), name)
		require.NoError(t, err)
		if s.live[name] != nil {
			desired--
		}
		if desired != 0 {
			grown[name] = desired
		}
	}
	return grown
}

// undoGrowth ends the instances that the autoscaler started.
func (s *tagTwin) undoGrowth(t *testing.T) {
	for name := range s.growth(t) {
		if s.live[name] == nil {
			s.empty(t, name)
			continue
		}
		instances, err := s.aws.Instances(t.Context(), name)
		require.NoError(t, err)
		for _, instance := range instances {
			if instance.ID != path.Base(s.live[name].Spec.ProviderID) {
				_, err := s.aws.AutoScaling.TerminateInstanceInAutoScalingGroup(t.Context(), &asgapi.TerminateInstanceInAutoScalingGroupInput{
					InstanceId: &instance.ID, ShouldDecrementDesiredCapacity: aws.Bool(true),
				})
				require.NoError(t, err)
			}
		}
	}
}

func startAutoscaler(t *testing.T, s site, binary string, flags ...string) *rig.Daemon {
	t.Helper()
	address := rig.FreeAddress()
	process := rig.Launch(t, rig.Command{Program: binary, AWS: s.aws, Args: append([]string{
		"--cloud-provider=aws", "--cloud-config=" + rig.WriteFile(t, "cloud.ini", s.aws.AutoscalerCloudConfig()),
		"--kubeconfig=" + s.cluster.Kubeconfig, "--address=" + address, "--leader-elect=false",
		"--node-group-auto-discovery=asg:tag=" + strings.Join(autoscaler.DiscoveryTags(s.aws.Cluster), ","),
		"--scan-interval=200ms", "--scale-down-enabled=false",
	}, flags...)})
	return &rig.Daemon{Process: process, MetricsAddress: address}
}
