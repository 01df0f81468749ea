package webhook

import "github.com/nodewake/nodewake/internal/registration"

// These stay until doctor imports internal/registration.
const (
	Path       = registration.Path
	ProbeLabel = registration.ProbeLabel
)
