package certs

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	cmv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
)

// recheckInterval is how soon a deleted Issuer or Certificate comes back.
const recheckInterval = time.Minute

// Issuer names a cert-manager issuer of the user's.
type Issuer = cmmeta.IssuerReference

// CertManager has cert-manager fill and renew the Secret. Where issuer has no name, it
// sets up a private CA for the purpose.
func CertManager(cluster Cluster, client dynamic.Interface, issuer Issuer, log *slog.Logger) Source {
	s := newSecretSource(cluster, log)
	requests := &certManagerRequests{secretSource: s, dynamic: client, objects: certManagerObjects(cluster, issuer)}
	s.maintain = requests.ensureAll
	return s
}

func certManagerObjects(cluster Cluster, issuer Issuer) []runtime.Object {
	var objects []runtime.Object
	addIssuer := func(name string, config cmv1.IssuerConfig) Issuer {
		objects = append(objects, &cmv1.Issuer{
			TypeMeta:   metav1.TypeMeta{APIVersion: cmv1.SchemeGroupVersion.String(), Kind: cmv1.IssuerKind},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       cmv1.IssuerSpec{IssuerConfig: config},
		})
		return Issuer{Name: name, Kind: cmv1.IssuerKind, Group: cmv1.SchemeGroupVersion.Group}
	}
	addCertificate := func(name string, spec cmv1.CertificateSpec) {
		objects = append(objects, &cmv1.Certificate{
			TypeMeta:   metav1.TypeMeta{APIVersion: cmv1.SchemeGroupVersion.String(), Kind: cmv1.CertificateKind},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       spec,
		})
	}

	// The Secret may hold a key of another algorithm from the self-signed mode.
	// Before 1.18 cert-manager's default policy is Never, and it would then not issue at all.
	// The user's issuer may allow only some algorithms, so it gets cert-manager's default one.
	leafKey := &cmv1.CertificatePrivateKey{RotationPolicy: cmv1.RotationPolicyAlways}
	if issuer.Name == "" {
		leafKey.Algorithm = cmv1.ECDSAKeyAlgorithm
		// The CA keeps its key when it is renewed, so that the leaves it has signed stay valid.
		caKey := &cmv1.CertificatePrivateKey{Algorithm: cmv1.ECDSAKeyAlgorithm, RotationPolicy: cmv1.RotationPolicyNever}
		// A leaf that signed itself would change the CA bundle at every renewal.
		ca := cluster.Configuration + "-ca"
		addCertificate(ca, cmv1.CertificateSpec{
			SecretName: ca, IsCA: true, CommonName: "nodewake CA", PrivateKey: caKey,
			Duration:  &metav1.Duration{Duration: caLifetime},
			IssuerRef: addIssuer(cluster.Configuration+"-selfsigned", cmv1.IssuerConfig{SelfSigned: &cmv1.SelfSignedIssuer{}}),
		})
		issuer = addIssuer(ca, cmv1.IssuerConfig{CA: &cmv1.CAIssuer{SecretName: ca}})
	}
	leaf := cmv1.CertificateSpec{
		SecretName: cluster.secretName(), IssuerRef: issuer, PrivateKey: leafKey,
		Usages: append(cmv1.DefaultKeyUsages(), cmv1.UsageServerAuth),
	}
	if net.ParseIP(cluster.Host) != nil {
		leaf.IPAddresses = []string{cluster.Host}
	} else {
		leaf.DNSNames = []string{cluster.Host}
	}
	addCertificate(cluster.Configuration, leaf)
	return objects
}

// certManagerRequests keeps the Issuers and Certificates in the cluster.
type certManagerRequests struct {
	*secretSource
	dynamic dynamic.Interface
	objects []runtime.Object
	checked time.Time
}

// ensureAll corrects the objects at start. Later it only replaces missing ones, because in a rolling
// update replicas with different flags would keep undoing each other's changes.
func (r *certManagerRequests) ensureAll(ctx context.Context, _ *corev1.Secret) error {
	if time.Since(r.checked) < recheckInterval {
		return nil
	}
	for _, object := range r.objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		want := &unstructured.Unstructured{Object: fields}
		if err := r.ensure(ctx, want, r.checked.IsZero()); err != nil {
			return fmt.Errorf("write %s %s: %w", want.GetKind(), want.GetName(), err)
		}
	}
	r.checked = time.Now()
	return nil
}

func (r *certManagerRequests) ensure(ctx context.Context, want *unstructured.Unstructured, correct bool) error {
	resource, _ := meta.UnsafeGuessKindToResource(want.GroupVersionKind())
	client := r.dynamic.Resource(resource).Namespace(r.Namespace)
	live, err := client.Get(ctx, want.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = r.create(ctx, client, want)
	case err != nil || !correct || equality.Semantic.DeepEqual(live.Object["spec"], want.Object["spec"]):
		return err
	default:
		live.Object["spec"] = want.Object["spec"]
		_, err = client.Update(ctx, live, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
	}
	if err == nil {
		r.log.Info("wrote a cert-manager object", "kind", want.GetKind(), "name", want.GetName())
	}
	return err
}

func (r *certManagerRequests) create(ctx context.Context, client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
	metadata, err := r.metadata(ctx, object.GetName())
	if err != nil {
		return err
	}
	object.SetLabels(metadata.Labels)
	object.SetOwnerReferences(metadata.OwnerReferences)
	_, err = client.Create(ctx, object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("install cert-manager, or use --certs self-signed: %w", err)
	}
	return err
}
