package webhook

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/test/rig"
)

func TestFirstHold(t *testing.T) {
	const pools = `
pools:
  - {name: gpu, match: [{resources: [nvidia.com/gpu]}], nodeSelector: {usage: gpu}}
  - {name: plain, nodeSelector: {usage: plain}}
  - {name: ordered, nodeSelector: {usage: ordered}, prefer: [{capacityTypes: [SPOT]}]}
`
	inPool := func(pool string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			p.Labels, p.Spec.Containers[0].Resources = map[string]string{routing.PoolLabel: pool}, corev1.ResourceRequirements{}
		}
	}
	annotated := func(delay, marker string) func(*corev1.Pod) {
		return func(p *corev1.Pod) {
			if p.Annotations = map[string]string{steering.DelayAnnotation: delay}; marker != "" {
				p.Annotations[steering.HoldAnnotation] = marker
			}
		}
	}
	for name, tc := range map[string]struct {
		change                func(*corev1.Pod)
		settings              string
		noSyncer              bool
		wantDelay, wantMarker string
	}{
		"a pod with a device":     {wantDelay: "10s", wantMarker: "10s"},
		"a pool with an order":    {change: inPool("ordered"), wantDelay: "10s", wantMarker: "10s"},
		"a pool with no order":    {change: inPool("plain")},
		"no pool":                 {change: inPool("none")},
		"no syncer steers":        {noSyncer: true},
		"audit mode":              {settings: "mode: audit"},
		"waking is off":           {settings: "wake: {enabled: false}"},
		"another scheduler":       {change: func(p *corev1.Pod) { p.Spec.SchedulerName = "volcano" }},
		"a gated pod":             {change: func(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "queue"}} }},
		"a host port":             {change: func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }},
		"the user's delay":        {change: annotated("2m", ""), wantDelay: "2m"},
		"a copy":                  {change: annotated("14m0s", "14m0s"), wantDelay: "10s", wantMarker: "10s"},
		"a copy, with no syncer":  {change: annotated("14m0s", "14m0s"), noSyncer: true},
		"a copy of a delayed pod": {change: annotated("14m0s", "14m0s, was 2m"), wantDelay: "2m"},
		"a copy with a new delay": {change: annotated("5s", "14m0s"), wantDelay: "5s"},
		"no room for annotations": {change: func(p *corev1.Pod) {
			p.Annotations = map[string]string{"a": strings.Repeat("x", validation.TotalAnnotationSizeLimitB-50)}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := config.Parse([]byte(tc.settings + pools))
			require.NoError(t, err)
			h := NewHandler(func() *config.Config { return cfg }, &routing.Cluster{}, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
			h.Steers = func(time.Time) bool { return !tc.noSyncer }
			pod := rig.Pod("ml", "train", rig.Resources{"nvidia.com/gpu": "1"})
			if tc.change != nil {
				tc.change(pod)
			}
			encoded, err := json.Marshal(pod)
			require.NoError(t, err)

			stored := patched(t, h, string(encoded))
			annotations := unmarshal[corev1.Pod](t, stored).Annotations
			assert.Equal(t, tc.wantDelay, annotations[steering.DelayAnnotation])
			assert.Equal(t, tc.wantMarker, annotations[steering.HoldAnnotation])
			assert.Empty(t, string(admit(t, h, reviewOf(stored)).Patch), "a second review changes nothing")
		})
	}
}
