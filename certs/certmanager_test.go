package certs

import (
	"testing"

	cmv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/stretchr/testify/assert"
)

func TestCertificatesDoNotDependOnTheDefaultRotationPolicy(t *testing.T) {
	policies := func(issuer Issuer) map[string]cmv1.PrivateKeyRotationPolicy {
		byName := map[string]cmv1.PrivateKeyRotationPolicy{}
		for _, object := range certManagerObjects(Cluster{Configuration: "nodewake", Host: "nodewake.nodewake.svc"}, issuer) {
			if certificate, ok := object.(*cmv1.Certificate); ok {
				byName[certificate.Name] = certificate.Spec.PrivateKey.RotationPolicy
			}
		}
		return byName
	}
	assert.Equal(t, map[string]cmv1.PrivateKeyRotationPolicy{"nodewake": "Always", "nodewake-ca": "Never"}, policies(Issuer{}))
	assert.Equal(t, map[string]cmv1.PrivateKeyRotationPolicy{"nodewake": "Always"}, policies(Issuer{Name: "vault"}))
}
