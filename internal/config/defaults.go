package config

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
)

// Default is what applies with no config file. It pins nothing.
func Default() *Config {
	c := &Config{Pools: defaultPools()}
	c.fillDefaults()
	return c
}

func defaultPools() []Pool {
	return []Pool{{
		Name:         "gpu",
		Match:        []Match{{Resources: Globs{"nvidia.com/*"}}},
		NodeSelector: map[string]string{"usage": "gpu"},
		Tolerations: []corev1.Toleration{
			{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
		},
		Placement: Preferred,
	}, {
		Name:         "system",
		Match:        []Match{{Namespaces: Globs{"kube-system"}}},
		NodeSelector: map[string]string{"usage": "system"},
		Tolerations:  []corev1.Toleration{{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}},
		Placement:    Preferred,
	}}
}

// defaultLearnLabels are the labels of GPU feature discovery that pods select on.
// The full set would use up half of an Auto Scaling group's tags.
func defaultLearnLabels() Globs {
	return Globs{
		"nvidia.com/gpu.product", "nvidia.com/gpu.memory", "nvidia.com/gpu.count", "nvidia.com/gpu.family",
		"nvidia.com/gpu.present", "nvidia.com/gpu.replicas", "nvidia.com/gpu.sharing-strategy",
		"nvidia.com/gpu.compute.*", "nvidia.com/mig.capable", "nvidia.com/mig.strategy", "nvidia.com/mig-*.product",
		"nvidia.com/cuda.driver*.major", "nvidia.com/cuda.runtime*.major",
	}
}

func (c *Config) fillDefaults() {
	c.APIVersion = cmp.Or(c.APIVersion, APIVersion)
	c.Kind = cmp.Or(c.Kind, Kind)
	c.Mode = cmp.Or(c.Mode, Enforce)
	if c.Sync.LearnLabels == nil {
		c.Sync.LearnLabels = defaultLearnLabels()
	}
	for i := range c.Pools {
		p := &c.Pools[i]
		p.Placement = cmp.Or(p.Placement, Required)
		p.FailurePolicy = cmp.Or(p.FailurePolicy, Ignore)
	}
}
