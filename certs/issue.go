package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"
)

const (
	caLifetime   = 10 * 365 * 24 * time.Hour
	leafLifetime = 90 * 24 * time.Hour
	// backdating allows for an API server whose clock is behind.
	backdating = 5 * time.Minute
)

// secretData is the stored form of a pair: PEM under tls.crt, tls.key and ca.crt as in any
// kubernetes.io/tls Secret, and under ca.key when self-signed. Later releases must read it.
type secretData map[string][]byte

// pair returns the stored pair if it is whole and names host.
func (d secretData) pair(host string) (*pair, error) {
	certificate, err := tls.X509KeyPair(d[corev1.TLSCertKey], d[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, err
	}
	if err := certificate.Leaf.VerifyHostname(host); err != nil {
		return nil, err
	}
	return newPair(&certificate, d[caCertKey])
}

// renewed returns what the Secret should hold instead, or nil if it is good for now. It
// keeps the CA where it can, since a leaf under the same CA can be served at once.
func (d secretData) renewed(host string, now time.Time) (secretData, error) {
	hosts := []string{host}
	if leaves := parseBundle(d[corev1.TLSCertKey]); len(leaves) > 0 && !due(leaves[0], now) {
		// A pair that someone else issued is good until it is due, CA key or not.
		cas := slices.DeleteFunc(parseBundle(d[caCertKey]), func(ca *x509.Certificate) bool { return due(ca, now) })
		if stored, err := d.pair(host); err == nil && stored.trustedBy(cas) {
			return nil, nil
		}
		// A replica with another --url may need the present names, and would write them back.
		hosts = append(hosts, hostsOf(leaves[0])...)
	}

	next := secretData{caCertKey: d[caCertKey], caPrivateKeyKey: d[caPrivateKeyKey]}
	ca, err := next.authority(now)
	if err != nil {
		ca, err = next.replaceAuthority(now)
	}
	if err != nil {
		return nil, fmt.Errorf("create a CA: %w", err)
	}
	next[corev1.TLSCertKey], next[corev1.TLSPrivateKeyKey], err = sign(leafTemplate(hosts, now), ca)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate for %s: %w", host, err)
	}
	return next, nil
}

// authority returns the stored CA if it can sign a leaf today and outlive it.
func (d secretData) authority(now time.Time) (*tls.Certificate, error) {
	ca, err := tls.X509KeyPair(d[caCertKey], d[caPrivateKeyKey])
	switch {
	case err != nil:
		return nil, err
	case !ca.Leaf.IsCA || ca.Leaf.KeyUsage&x509.KeyUsageCertSign == 0:
		return nil, errors.New("ca.crt may not sign certificates")
	case due(ca.Leaf, now) || ca.Leaf.NotAfter.Before(now.Add(leafLifetime)):
		return nil, errors.New("ca.crt is due for renewal")
	}
	return &ca, nil
}

// replaceAuthority stores a new CA, and returns it.
func (d secretData) replaceAuthority(now time.Time) (*tls.Certificate, error) {
	certPEM, keyPEM, err := sign(caTemplate(now), nil)
	if err != nil {
		return nil, err
	}
	d[caCertKey], d[caPrivateKeyKey] = certPEM, keyPEM
	return d.authority(now)
}

// due is true once a third of the lifetime is left, and before the lifetime begins.
func due(certificate *x509.Certificate, now time.Time) bool {
	lifetime := certificate.NotAfter.Sub(certificate.NotBefore)
	return now.Before(certificate.NotBefore) || certificate.NotAfter.Sub(now) <= lifetime/3
}

func hostsOf(leaf *x509.Certificate) []string {
	hosts := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return hosts
}

func caTemplate(now time.Time) *x509.Certificate {
	return &x509.Certificate{
		// Distinct names tell the CAs of one bundle apart.
		Subject:               pkix.Name{CommonName: "nodewake CA " + now.UTC().Format(time.RFC3339)},
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.Add(caLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
}

func leafTemplate(hosts []string, now time.Time) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "nodewake webhook"},
		NotBefore:   now.Add(-backdating),
		NotAfter:    now.Add(leafLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// sign makes a key and its certificate. With no issuer, the certificate signs itself.
func sign(template *x509.Certificate, issuer *tls.Certificate) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, signErr := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return encodeBundle(&x509.Certificate{Raw: der}), keyPEM, errors.Join(signErr, keyErr)
}
