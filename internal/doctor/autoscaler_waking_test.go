package doctor

import (
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/nodewake/nodewake/internal/steering"
)

func TestWaking(t *testing.T) {
	// own gives the gpu pool more settings, and the autoscaler only these flags.
	own := func(settings, poolSettings string, flags ...string) func(*world) {
		return func(w *world) {
			w.configure(settings + strings.Replace(healthyPools, "- name: gpu", "- name: gpu\n    "+poolSettings, 1))
			w.container().Command = flags
		}
	}
	reports := func(reason steering.Reason, message string) func(*world) {
		return func(w *world) {
			signal := steering.NewSignal(steering.State{Reason: reason, Message: message}, now)
			signal.Namespace = w.OwnNamespace
			w.SteeringSignals.Value = []*coordinationv1.Lease{signal}
		}
	}
	const info, warning = "info cluster-autoscaler", "warning cluster-autoscaler"
	runScenarios(t, "autoscaler", []scenario{
		{"no bypass", own("", "", frequentLoops), info, "Add --bypassed-scheduler-names=nodewake-stand-in"},
		{"no bypass, and an order", own("", "prefer: [{groups: [a]}]", frequentLoops), warning, "order of groups has no effect"},
		{"slow loops", own("", "", bypass), info, "waits up to 10s"},
		{"a delay for new pods", own("", "", bypass, frequentLoops, "--new-pod-scale-up-delay=1m"), info, "Remove --new-pod-scale-up-delay"},
		{"waking is off", own("wake: {enabled: false}", ""), "", ""},
		{"idleTimeout with the default flags", own("wake: {enabled: false}", "idleTimeout: 2m"),
			warning + ", " + warning, "stays for another 10m"},
		{
			"idleTimeout with its flags",
			own("", "idleTimeout: 2m", bypass, frequentLoops, "--scale-down-delay-type-local", "--scale-down-delay-after-add=1m"), "", "",
		},
		{"a syncer that steers", reports(steering.Steering, ""), "", ""},
		{"an old IAM role", reports(steering.ActivitiesDenied, "launches cannot be watched"), "warning syncer", "iam-policy --for sync"},
		{"refused stand-ins", reports(steering.StandInsRefused, "exceeded quota"), "warning syncer", "exceeded quota"},
	})
}
