// Package registration forwards to internal/registration until doctor imports that.
package registration

import "github.com/nodewake/nodewake/internal/registration"

// See internal/registration.
var (
	Probe         = registration.Probe
	ErrUnreached  = registration.ErrUnreached
	IsSelfWritten = registration.IsSelfWritten
	OwnNamespace  = registration.OwnNamespace
)
