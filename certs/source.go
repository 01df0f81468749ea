// Package certs provides the webhook's serving certificate, from files, self-signed or
// from cert-manager, and decides which CAs the API server should trust for it.
package certs

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Source is all that the webhook needs to know about where its certificate comes from.
type Source interface {
	// Run keeps the certificate current until ctx ends.
	Run(ctx context.Context) error
	// GetCertificate suits tls.Config. It fails while the source has nothing to serve.
	GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Bundle is given the CA bundle that the API server holds now and returns the one it
	// should hold, or nil while there is nothing to serve. Whoever calls it must go on
	// calling it: from then on a pair under a new CA waits until that CA is seen to be live.
	Bundle(live []byte) []byte
	// Expiry is when the certificate being served ends, or zero while there is none.
	Expiry() time.Time
}

// ExpiryMetric reports when the certificate that source serves ends.
func ExpiryMetric(source Source) prometheus.Collector {
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nodewake_certificate_expiry_timestamp_seconds",
		Help: "When the certificate being served expires; 0 while there is none.",
	}, func() float64 { return float64(max(0, source.Expiry().Unix())) })
}
