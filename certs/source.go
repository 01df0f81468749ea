// Package certs provides the webhook's serving certificate, from files, self-signed or
// from cert-manager, and decides which CAs the API server should trust for it.
package certs

import (
	"context"
	"crypto/tls"
)

// Source is all that a TLS server needs to know about where its certificate comes from.
type Source interface {
	// Run keeps the certificate current until ctx ends.
	Run(ctx context.Context) error
	// GetCertificate suits tls.Config. It fails while the source has nothing to serve.
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
}
