package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
)

// The keys that Secrets and directories hold besides tls.crt and tls.key.
const (
	caCertKey       = "ca.crt"
	caPrivateKeyKey = "ca.key"
)

// pair is a serving certificate with its key, and what a client must trust to accept it.
type pair struct {
	tls   *tls.Certificate
	chain []*x509.Certificate // leaf first
	cas   []*x509.Certificate
}

// newPair takes the CAs from caPEM. Some issuers publish none, so where caPEM does not
// verify the chain, the top of the chain is used as the CA.
func newPair(certificate *tls.Certificate, caPEM []byte) (*pair, error) {
	chain, err := x509.ParseCertificates(slices.Concat(certificate.Certificate...))
	if err != nil {
		return nil, fmt.Errorf("tls.crt: %w", err)
	}
	p := &pair{tls: certificate, chain: chain, cas: parseBundle(caPEM)}
	if !p.trustedBy(p.cas) {
		p.cas = chain[len(chain)-1:]
	}
	return p, nil
}

func (p *pair) leaf() *x509.Certificate { return p.chain[0] }

func (p *pair) equal(other *pair) bool {
	return other != nil &&
		slices.EqualFunc(p.chain, other.chain, (*x509.Certificate).Equal) &&
		slices.EqualFunc(p.cas, other.cas, (*x509.Certificate).Equal)
}

// trustedBy ignores dates, on which the clocks of two replicas could disagree.
func (p *pair) trustedBy(cas []*x509.Certificate) bool {
	for _, link := range p.chain {
		for _, ca := range cas {
			if link.Equal(ca) || bytes.Equal(link.RawIssuer, ca.RawSubject) && link.CheckSignatureFrom(ca) == nil {
				return true
			}
		}
	}
	return false
}

// newestCA is when the youngest of the pair's CAs was made.
func (p *pair) newestCA() time.Time {
	newest := slices.MaxFunc(p.cas, func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) })
	return newest.NotBefore.Add(backdating)
}

// parseBundle skips blocks that are not certificates, as the API server does.
func parseBundle(bundle []byte) []*x509.Certificate {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = appendNew(certificates, certificate)
		}
	}
	return certificates
}

func encodeBundle(certificates ...*x509.Certificate) []byte {
	bundle, _ := cert.EncodeCertificates(certificates...) // It only writes to memory.
	return bundle
}

func appendNew(list []*x509.Certificate, more ...*x509.Certificate) []*x509.Certificate {
	for _, certificate := range more {
		if !slices.ContainsFunc(list, certificate.Equal) {
			list = append(list, certificate)
		}
	}
	return list
}
