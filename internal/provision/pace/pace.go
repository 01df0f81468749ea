// Package pace applies a HorizontalPodAutoscaler's behavior to the sizes of a pool.
// A Pods policy counts sizes, and a Percent policy the vCPUs of the pool's largest size.
package pace

import (
	"cmp"
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
)

// Step is a size that was added or removed.
type Step struct {
	Time time.Time `json:"time"`
	Size string    `json:"size"`
	// Largest is the vCPUs of the pool's largest size before the step.
	Largest int64 `json:"largest"`
}

// Rules pace one direction.
type Rules struct {
	// Window is how long a reason must hold.
	Window time.Duration

	policies  []autoscalingv2.HPAScalingPolicy
	selection autoscalingv2.ScalingPolicySelect
}

// From returns the rules of a behavior, which may be nil. By default the largest size may double
// every five minutes, and a size goes after an hour.
func From(behavior *autoscalingv2.HorizontalPodAutoscalerBehavior) (up, down Rules) {
	given := ptr.Deref(behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
	doubling := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 300}
	return newRules(given.ScaleUp, 0, doubling), newRules(given.ScaleDown, 3600)
}

func newRules(rules *autoscalingv2.HPAScalingRules, window int32, policies ...autoscalingv2.HPAScalingPolicy) Rules {
	given := cmp.Or(rules, &autoscalingv2.HPAScalingRules{})
	if len(given.Policies) > 0 {
		policies = given.Policies
	}
	return Rules{
		Window:    time.Duration(ptr.Deref(given.StabilizationWindowSeconds, window)) * time.Second,
		policies:  policies,
		selection: ptr.Deref(given.SelectPolicy, autoscalingv2.MaxChangePolicySelect),
	}
}

// MayAdd reports whether a size may be added after the earlier additions. All sizes are in vCPUs, and sizes lists
// the pool's. A percentage is rounded up to the next size, as an autoscaler rounds up to one replica.
func (r Rules) MayAdd(size, largest int64, sizes []int64, added []Step, now time.Time) bool {
	return r.allows(added, now, func(percent int64, recent []Step) bool {
		base, next := largest, int64(math.MaxInt64)
		if len(recent) > 0 {
			base = recent[0].Largest
		}
		for _, vCPUs := range sizes {
			if vCPUs > base {
				next = min(next, vCPUs)
			}
		}
		return size <= next || size*100 <= base*(100+percent)
	})
}

// MayRemove reports whether a size may go after the earlier removals, leaving a largest one of that many vCPUs.
// The first removal of a period always may.
func (r Rules) MayRemove(largestLeft int64, removed []Step, now time.Time) bool {
	return r.allows(removed, now, func(percent int64, recent []Step) bool {
		return len(recent) == 0 || largestLeft*100 >= recent[0].Largest*(100-percent)
	})
}

func (r Rules) allows(steps []Step, now time.Time, withinPercent func(int64, []Step) bool) bool {
	allowing := 0
	for _, policy := range r.policies {
		recent := Since(steps, now.Add(-time.Duration(policy.PeriodSeconds)*time.Second))
		if policy.Type == autoscalingv2.PodsScalingPolicy && len(recent) < int(policy.Value) ||
			policy.Type == autoscalingv2.PercentScalingPolicy && withinPercent(int64(policy.Value), recent) {
			allowing++
		}
	}
	if r.selection == autoscalingv2.DisabledPolicySelect {
		return false
	}
	return allowing == len(r.policies) || allowing > 0 && r.selection == autoscalingv2.MaxChangePolicySelect
}

// Since returns the steps after a time. They must be in order.
func Since(steps []Step, start time.Time) []Step {
	if first := slices.IndexFunc(steps, func(s Step) bool { return s.Time.After(start) }); first >= 0 {
		return steps[first:]
	}
	return nil
}
