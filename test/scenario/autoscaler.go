package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/rig/clusterautoscaler"
)

// StartAutoscaler starts the autoscaler. It waits for its first loop, and for the syncer to steer it if it should.
func (s *Site) StartAutoscaler(ctx context.Context) error {
	if err := s.RestartAutoscaler(ctx); err != nil || s.options.Baseline || s.options.OwnAutoscaler || s.options.NoSteering {
		return err
	}
	return s.AwaitSteering(ctx, steering.Steering)
}

// RestartAutoscaler starts the autoscaler after its Stop, and waits only for its first loop.
func (s *Site) RestartAutoscaler(ctx context.Context) (err error) {
	options := s.options.Autoscaler
	options.Flags = s.autoscalerFlags()
	options.Timers.Refresh = cmp.Or(options.Timers.Refresh, s.scaled(time.Minute))
	options.Timers.NewPodWait = cmp.Or(options.Timers.NewPodWait, s.scaled(2*time.Second))
	options.Timers.NewGPUPodWait = cmp.Or(options.Timers.NewGPUPodWait, s.scaled(30*time.Second))
	if !s.options.Baseline && !s.options.OwnAutoscaler {
		options.Installed.Namespace, options.Installed.Name = Namespace, release+"-autoscaler"
	}
	if s.Autoscaler, err = clusterautoscaler.Start(ctx, s.Cluster, s.AWS, options); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.Autoscaler.Stop)
	return nil
}

// AwaitSteering waits until the syncer reports this state. If it steers, it also waits until the webhook holds a case's pod.
func (s *Site) AwaitSteering(ctx context.Context, want steering.Reason) error {
	return rig.Until(ctx, func() error {
		signal, err := s.Client.CoordinationV1().Leases(Namespace).Get(ctx, steering.SignalName, metav1.GetOptions{})
		if state := steering.StateOf(signal, time.Now()); err == nil && state.Reason != want {
			return fmt.Errorf("the syncer reports %+v, not %s", state, want)
		}
		if err != nil || want != steering.Steering || len(s.scenarios) == 0 {
			return err
		}
		probe := s.scenarios[0].Pod(0)
		probe.Name, probe.Spec.Containers[0].Resources.Limits = "probe", oneGPU.List()
		stored, err := s.Client.CoreV1().Pods(probe.Namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && !HasHoldMarker(stored) {
			return errors.New("the webhook holds no pod")
		}
		return err
	})
}

func (s *Site) autoscalerFlags() (flags []string) {
	if s.options.Baseline || s.options.ByPriority {
		flags = append(flags, "--expander=priority,least-waste")
	}
	if s.options.Speedup > 1 {
		flags = append(flags, fmt.Sprint("--scan-interval=", s.scaled(10*time.Second)))
	}
	return append(flags, s.options.Autoscaler.Flags...)
}

// HasHoldMarker reports whether a pod has the annotation of a hold, even if the hold has lapsed.
func HasHoldMarker(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, steering.HoldAnnotation)
}
