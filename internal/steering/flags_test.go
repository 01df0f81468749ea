package steering

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

func reasonsOf(gaps []FlagGap) (reasons []Reason) {
	for _, gap := range gaps {
		reasons = append(reasons, gap.Reason)
	}
	return reasons
}

func TestWakeGaps(t *testing.T) {
	const bypass = "--bypassed-scheduler-names=nodewake-stand-in "
	for line, want := range map[string][]Reason{
		"":     {NoBypass},
		bypass: nil,
		"--bypassed-scheduler-names default-scheduler":                           nil,
		`--bypassed-scheduler-names=""`:                                          {NoBypass},
		"--bypassed-scheduler-names=$(SCHEDULERS)":                               {NoBypass},
		bypass + "--new-pod-scale-up-delay=0s":                                   nil,
		bypass + "--new-pod-scale-up-delay=10s":                                  {NewPodDelay},
		bypass + "--new-pod-scale-up-delay=$(DELAY)":                             {NewPodDelay},
		bypass + "--allowed-scheduler-names=default-scheduler":                   {SchedulerNotAllowed},
		bypass + "--allowed-scheduler-names=nodewake-stand-in":                   {SchedulerNotAllowed},
		bypass + "--allowed-scheduler-names=default-scheduler,nodewake-stand-in": nil,
		bypass + "--frequent-loops-enabled=false":                                {SlowLoops},
	} {
		assert.Equal(t, want, reasonsOf(WakeGaps(autoscaler.ParseFlags([]string{line}), 35)), line)
	}
	assert.Equal(t, []Reason{NoBypass, SlowLoops}, reasonsOf(WakeGaps(nil, 34)))
	assert.Equal(t, AutoscalerNotFound, Allowed(&autoscaler.Setup{}).Reason)
}

func TestIdleGaps(t *testing.T) {
	for line, want := range map[string][]Reason{
		"":                                {ClusterWideDelay, LongDelayAfterAdd},
		"--scale-down-delay-type-local":   {LongDelayAfterAdd},
		"--scale-down-delay-after-add=2m": {ClusterWideDelay},
		"--scale-down-delay-after-add=0s": nil,
	} {
		assert.Equal(t, want, reasonsOf(IdleGaps(autoscaler.ParseFlags([]string{line}), 2*time.Minute)), line)
	}
}

func TestAGapQuotesADurationThatCannotBeRead(t *testing.T) {
	flags := autoscaler.ParseFlags([]string{"--bypassed-scheduler-names=a --scan-interval=$(SCAN) --scale-down-delay-after-add=$(DELAY)"})
	gaps := append(WakeGaps(flags, 34), IdleGaps(flags, time.Minute)...)
	require.Equal(t, []Reason{SlowLoops, ClusterWideDelay}, reasonsOf(gaps))
	assert.Contains(t, gaps[0].Cost, "up to $(SCAN) for")
	assert.Contains(t, gaps[1].Cost, "another $(DELAY)")
	assert.Contains(t, WakeGaps(nil, 34)[1].Cost, "up to 10s for")
}
