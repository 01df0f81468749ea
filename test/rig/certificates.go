package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key []byte }

// Certificate describes what to issue. With no Hosts it is a CA.
type Certificate struct {
	Hosts []string
	// Age is how long it has been valid, and Left how long it will be.
	Age, Left time.Duration
	// Issuer is nil for a certificate that signs itself.
	Issuer *Pair
}

// Issue makes the certificate, with a new key.
func (c Certificate) Issue() (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "rig " + rand.Text()},
		NotBefore: time.Now().Add(-c.Age), NotAfter: time.Now().Add(c.Left),
	}
	if len(c.Hosts) == 0 {
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	}
	for _, host := range c.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	issuer := tls.Certificate{Leaf: template, PrivateKey: key}
	if c.Issuer != nil {
		if issuer, err = tls.X509KeyPair(c.Issuer.Cert, c.Issuer.Key); err != nil {
			return Pair{}, err
		}
	}
	der, signErr := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	certPEM, certErr := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{certPEM, keyPEM}, errors.Join(signErr, certErr, keyErr)
}

// Served returns, in PEM, the certificate that a webhook presents. It fails unless
// caBundle vouches for it under the name host.
func (d *Daemon) Served(host string, caBundle []byte) ([]byte, error) {
	roots, err := cert.NewPoolFromBytes(caBundle)
	if err != nil {
		return nil, err
	}
	connection, err := tls.Dial("tcp", d.Address, &tls.Config{RootCAs: roots, ServerName: host})
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	return cert.EncodeCertificates(connection.ConnectionState().PeerCertificates[0])
}
