package doctor

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/util/cert"
)

// nearExpiry is how early a certificate that nothing renews is reported.
const nearExpiry = 30 * 24 * time.Hour

// longestLived returns the certificate that expires last, or nil.
func longestLived(pem []byte) *x509.Certificate {
	certificates, err := cert.ParseCertsPEM(pem)
	if err != nil {
		return nil
	}
	return slices.MaxFunc(certificates, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

func checkCertificates(c *check, found *configuration) {
	w := &c.Webhook
	c.canRead(w.Secret.Err)
	remedy := advise("Issue a new certificate and put its CA in the caBundle, or let the webhook do both with --certs self-signed")
	var leaf *x509.Certificate
	if secret := w.Secret.Value; secret != nil {
		remedy = advise("It should be renewed with a third of its life left. The webhook's log says what went wrong").
			run(c.readLogs(w.Namespace, "webhook")...)
		if chain, err := cert.ParseCertsPEM(secret.Data[corev1.TLSCertKey]); err == nil {
			leaf = chain[0]
			checkExpiry(c, secret.Name, "serving certificate", leaf, remedy)
		}
	}
	if ca := longestLived(found.Webhooks[0].ClientConfig.CABundle); ca != nil && !ca.Equal(leaf) {
		checkExpiry(c, found.Name, "certificate in the registration's caBundle", ca, remedy)
	}
}

func checkExpiry(c *check, subject, what string, certificate *x509.Certificate, remedy fix) {
	left, life := certificate.NotAfter.Sub(c.Now), certificate.NotAfter.Sub(certificate.NotBefore)
	// A short-lived certificate is in order for as long as its renewal is not overdue.
	awaitsRenewal := c.Webhook.Secret.Value != nil && left > life/4
	switch {
	case left <= 0:
		c.report(Error, subject, fmt.Sprintf("The %s expired %s ago.", what, duration.HumanDuration(-left)), remedy)
	case left < nearExpiry && !awaitsRenewal:
		c.report(Warning, subject, fmt.Sprintf("The %s expires in %s.", what, duration.HumanDuration(left)), remedy)
	}
}
