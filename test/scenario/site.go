package scenario

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/clusterautoscaler"
	"github.com/nodewake/nodewake/test/rig/kubelet"
)

// Options describes a site. The zero value runs the chart with its own autoscaler flags, in real time.
type Options struct {
	// Baseline leaves nodewake out. The autoscaler has its default flags and the priority expander, and tags are written by hand.
	Baseline bool
	// OwnAutoscaler runs nodewake beside an autoscaler that is not the chart's, and has only the flags in Autoscaler.
	OwnAutoscaler bool
	// ByPriority gives that autoscaler the priority expander and its list, as in the baseline.
	ByPriority bool
	// NoSteering is for Values that keep the syncer from steering. The site then does not wait for it to steer.
	NoSteering bool
	// Autoscaler's Flags are added to those of the chart or of the baseline.
	Autoscaler clusterautoscaler.Options
	// Values are further values for the chart, in YAML. They win over the site's.
	Values string
	// Speedup divides every time of AWS, the nodes, the scenarios and the autoscaler, as far as that has a setting.
	// nodewake's own times stay as they are.
	Speedup int
}

// Site is a cluster and an account that are set up for some scenarios.
type Site struct {
	*rig.Cluster
	AWS      *rig.AWS
	Kubelets *kubelet.Fleet
	// Autoscaler is nil until [Site.StartAutoscaler].
	Autoscaler *clusterautoscaler.Autoscaler
	// Syncer and Webhook are nil in the baseline.
	Syncer, Webhook *rig.Daemon

	options   Options
	scenarios []Scenario
	cleanups  []func()
}

// Prepare sets up everything but the autoscaler and the pods that will wait.
func Prepare(ctx context.Context, moto *rig.Moto, options Options, scenarios ...Scenario) (*Site, error) {
	account, err := moto.NewAccount(ctx, rig.AWSOptions{})
	if err != nil {
		return nil, err
	}
	s := &Site{AWS: account, options: options, scenarios: scenarios, cleanups: []func(){account.Close}}
	if err := s.prepare(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// New prepares a site for the length of a test, and starts its autoscaler. A failed test shows the syncer's logs and the autoscaler's.
func New(t testing.TB, options Options, scenarios ...Scenario) *Site {
	t.Helper()
	s := &Site{AWS: rig.NewAWS(t, rig.AWSOptions{}), options: options, scenarios: scenarios}
	t.Cleanup(func() {
		s.Close()
		if t.Failed() {
			t.Log(s.Logs())
		}
	})
	rig.Check(t, s.prepare(t.Context()))
	rig.Check(t, s.StartAutoscaler(t.Context()))
	t.Log("running against", s.Autoscaler.Name)
	return s
}

// Logs returns what the syncer and the autoscaler have logged.
func (s *Site) Logs() (logs string) {
	if s.Syncer != nil {
		logs += "Logs of the syncer:\n" + s.Syncer.Logs()
	}
	if s.Autoscaler != nil {
		logs += "Logs of " + s.Autoscaler.Name + ":\n" + s.Autoscaler.Logs()
	}
	return logs
}

// Close ends all that the site started.
func (s *Site) Close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	s.cleanups = nil
}

func (s *Site) scaled(d time.Duration) time.Duration {
	return d / time.Duration(max(s.options.Speedup, 1))
}

func (s *Site) prepare(ctx context.Context) (err error) {
	// Stand-ins need the controllers of Jobs and of garbage collection.
	if s.Cluster, err = rig.StartCluster(ctx, rig.ClusterOptions{Scheduler: true, ControllerManager: !s.options.Baseline}); err != nil {
		return err
	}
	s.Kubelets = kubelet.Start(s.Cluster, s.AWS, kubelet.Boot{})
	s.cleanups = append(s.cleanups, s.Stop, s.Kubelets.Stop)

	if err := s.AWS.CreateNodeGroup(ctx, rig.NodeGroup{Name: "system", InstanceTypes: []string{"m5.xlarge"}, Min: 1, Max: 1}); err != nil {
		return err
	}
	if err := s.Apply(ctx, devicePlugins); err != nil {
		return err
	}
	for _, scenario := range s.scenarios {
		if err := s.prepareScenario(ctx, scenario); err != nil {
			return fmt.Errorf("scenario %s: %w", scenario.Name, err)
		}
	}
	if s.options.Baseline || s.options.ByPriority {
		if err := s.configureByHand(ctx); err != nil || s.options.Baseline {
			return err
		}
	}
	return s.installNodewake(ctx)
}

func (s *Site) prepareScenario(ctx context.Context, scenario Scenario) error {
	for _, g := range scenario.Groups {
		group := scenario.nodeGroup(g)
		if err := s.AWS.CreateNodeGroup(ctx, group); err != nil {
			return err
		}
		if scenario.IdleTimeout > 0 {
			// These nodes are there from the start, so they need no time to launch or boot.
			if _, err := s.AWS.Scale(ctx, group.Name, int32(g.Want)); err != nil {
				return err
			}
			continue
		}
		boot := kubelet.Boot{
			JoinAfter: s.scaled(20 * time.Second), ReadyAfter: s.scaled(5 * time.Second),
			DevicesAfter: s.scaled(cmp.Or(g.PluginDelay, 2*time.Second)),
		}
		if scenario.DRA {
			boot.DRADriver = draDriver
		}
		s.Kubelets.SetBoot(group.Name, boot)
		err := s.AWS.SetLaunches(group.Name, rig.Launches{
			Delay: s.scaled(AnswerTime), PendingFor: s.scaled(10 * time.Second), RetryAfter: s.scaled(time.Minute),
			Failure: g.Failure, InstancesLeft: g.InstancesLeft,
		})
		if err != nil {
			return err
		}
	}
	return s.prepareNamespace(ctx, scenario)
}

// poolLabel is the key of the label and the taint that keep a scenario's pods and nodes together.
const poolLabel = "usage"

func (s Scenario) nodeGroup(g Group) rig.NodeGroup {
	group := rig.NodeGroup{
		Name: s.GroupName(g), InstanceTypes: []string{g.InstanceType}, Zones: []string{rig.Region + cmp.Or(g.Zone, "a")},
		CapacityType: ekstypes.CapacityTypesOnDemand, Labels: map[string]string{poolLabel: s.Name},
		Taints: []corev1.Taint{{Key: poolLabel, Value: s.Name, Effect: corev1.TaintEffectNoSchedule}},
	}
	if g.Spot {
		group.CapacityType = ekstypes.CapacityTypesSpot
	}
	switch {
	case s.DRA:
		group.AMIType, group.Labels[pluginLabel] = ekstypes.AMITypesAl2023X8664Nvidia, "dra"
	case s.Asks[accelerator.Neuron] != "":
		group.AMIType, group.Labels[pluginLabel] = ekstypes.AMITypesAl2023X8664Neuron, "neuron"
	case s.Asks[accelerator.NvidiaGPU] != "":
		group.AMIType, group.Labels[pluginLabel] = ekstypes.AMITypesAl2023X8664Nvidia, "nvidia"
		group.Labels[autoscaler.LabelAccelerator], _, _ = strings.Cut(g.InstanceType, ".")
	}
	return group
}
