package steering

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

// The reasons that come from the autoscaler's flags.
const (
	// These rule steering out.

	NoBypass            Reason = "NoBypass"
	NewPodDelay         Reason = "NewPodDelay"
	SchedulerNotAllowed Reason = "SchedulerNotAllowed"

	// These only cost time.

	SlowLoops         Reason = "SlowLoops"
	ClusterWideDelay  Reason = "ClusterWideDelay"
	LongDelayAfterAdd Reason = "LongDelayAfterAdd"
)

// FlagGap is a flag that the autoscaler lacks, or has with a value that gets in the way.
type FlagGap struct {
	Reason Reason
	// Fix is an instruction, such as "add --frequent-loops-enabled=true".
	Fix string
	// Cost says what happens until then.
	Cost string
	// Blocks is set if nodewake must not steer.
	Blocks bool
}

// WakeGaps lists what an autoscaler lacks for waking. The minor version is 0 if it is unknown.
func WakeGaps(flags autoscaler.Flags, minor uint) []FlagGap {
	var gaps []FlagGap
	// A value that comes from a variable may be empty.
	if !slices.ContainsFunc(flags.List("bypassed-scheduler-names"), func(name string) bool { return !strings.Contains(name, "$") }) {
		gaps = append(gaps, FlagGap{
			Reason: NoBypass, Blocks: true, Fix: "add --bypassed-scheduler-names=" + SchedulerName,
			Cost: "a GPU pod waits 30s before a node is asked for, and each group without capacity costs about a minute",
		})
	}
	if delay, readable := flags.NewPodDelay(); delay != 0 || !readable {
		gaps = append(gaps, FlagGap{
			Reason: NewPodDelay, Blocks: true, Fix: "remove --new-pod-scale-up-delay",
			Cost: "each new pod waits " + flags.Last("new-pod-scale-up-delay") + ", and each stand-in would wait as long again",
		})
	}
	if allowed := flags.List("allowed-scheduler-names"); len(allowed) > 0 {
		needed := []string{corev1.DefaultSchedulerName, SchedulerName}
		if missing := slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(allowed, name) }); len(missing) > 0 {
			names := strings.Join(missing, ",")
			gaps = append(gaps, FlagGap{
				Reason: SchedulerNotAllowed, Blocks: true, Fix: "add --allowed-scheduler-names=" + names,
				Cost: "the pods of " + names + " get no node",
			})
		}
	}
	if !flags.Enabled("frequent-loops-enabled", minor >= 35) {
		wait := flags.Last("scan-interval")
		if interval, readable := flags.ScanInterval(); readable {
			wait = interval.String()
		}
		gaps = append(gaps, FlagGap{
			Reason: SlowLoops, Fix: "add --frequent-loops-enabled=true",
			Cost: "each request for a node waits up to " + wait + " for the next loop",
		})
	}
	return gaps
}

// IdleGaps lists what keeps an autoscaler from removing a node after the given idleTimeout.
func IdleGaps(flags autoscaler.Flags, idleTimeout time.Duration) []FlagGap {
	var gaps []FlagGap
	delay, readable := flags.Duration("scale-down-delay-after-add", 10*time.Minute)
	length := flags.Last("scale-down-delay-after-add")
	if readable {
		length = delay.String()
	}
	if delay != 0 && !flags.Enabled("scale-down-delay-type-local", false) {
		gaps = append(gaps, FlagGap{
			Reason: ClusterWideDelay, Fix: "add --scale-down-delay-type-local=true",
			Cost: "whenever any group grows, every idle node stays for another " + length,
		})
	}
	if readable && delay > max(idleTimeout, time.Minute) {
		gaps = append(gaps, FlagGap{
			Reason: LongDelayAfterAdd, Fix: "set --scale-down-delay-after-add=1m",
			Cost: "an idle node stays until " + length + " after its group last grew",
		})
	}
	return gaps
}

// Allowed says whether an autoscaler may be steered, as far as its Deployment shows.
func Allowed(setup *autoscaler.Setup) State {
	if len(setup.Deployments) == 0 {
		return State{Reason: AutoscalerNotFound, Message: "no Deployment of Cluster Autoscaler was found, so its flags are unknown"}
	}
	if setup.Deployments[0].Stopped() {
		return State{Reason: AutoscalerStopped, Message: "Cluster Autoscaler is scaled to zero"}
	}
	for _, gap := range WakeGaps(setup.Flags, setup.Minor()) {
		if gap.Blocks {
			return State{Reason: gap.Reason, Message: "Cluster Autoscaler's flags do not allow it: " + gap.Fix}
		}
	}
	return State{Reason: Steering}
}
