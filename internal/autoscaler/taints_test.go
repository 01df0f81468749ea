package autoscaler

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStartupTaintsAreKnownByNameOrFlag(t *testing.T) {
	flags := ParseFlags([]string{"--startup-taint=a/warming", "--ignore-taint", "b", "--startup-taint-prefix=boot.", "--status-taint=c"})
	for key, want := range map[string]struct{ byName, withFlags, ignored bool }{
		"cni.istio.io/not-ready":                           {true, true, false},
		"node.cilium.io/agent-not-ready":                   {true, true, false},
		"example.com/NetworkNotReady":                      {true, true, false},
		"readiness.k8s.io/network":                         {true, true, false},
		"startup-taint.cluster-autoscaler.kubernetes.io/x": {true, true, true},
		"a/warming":                       {false, true, true},
		"b":                               {false, true, true},
		"boot.example.com/x":              {false, true, true},
		"c":                               {false, false, true},
		"nvidia.com/gpu":                  {},
		"not-ready.example.com/dedicated": {},
	} {
		assert.Equal(t, want.byName, IsKnownStartupTaint(key, nil), key)
		assert.Equal(t, want.withFlags, IsKnownStartupTaint(key, flags), key)
		assert.Equal(t, want.ignored, flags.IgnoresTaint(key), key)
	}
}
