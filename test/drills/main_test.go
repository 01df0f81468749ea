// Package drills breaks an installation in the ways that production does, and checks what
// happens to pods. Each drill has a control plane of its own, the chart installed by helm,
// and the binary running as the chart's Deployments would run it. With -v they print the
// figures in docs/certificates.md.
package drills

import (
	"flag"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/nodewake/nodewake/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.Cleanup()
	// Drills mostly wait, so all run at once unless -parallel says otherwise.
	_ = flag.Set("test.parallel", "8")
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	m.Run()
}
