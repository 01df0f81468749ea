package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WriteServingPair writes a new self-signed tls.crt and tls.key for 127.0.0.1
// into dir, and returns the bundle that trusts them.
func WriteServingPair(dir string) (caBundle []byte, err error) {
	pair, err := Certificate{Hosts: []string{"127.0.0.1"}, Age: time.Hour, Left: 365 * 24 * time.Hour}.Issue()
	return pair.Cert, errors.Join(err,
		os.WriteFile(filepath.Join(dir, corev1.TLSPrivateKeyKey), pair.Key, 0o600),
		os.WriteFile(filepath.Join(dir, corev1.TLSCertKey), pair.Cert, 0o600))
}

// Webhook is a plain registration for every pod creation. It fails closed, so
// that a test sees a failed call as an error.
type Webhook struct {
	URL      string
	CABundle []byte
	// Namespace, if set, is the only one whose pods are sent.
	Namespace string
}

// RegisterWebhook returns once the API server calls the webhook, with a
// function that takes the registration away.
func (c *Cluster) RegisterWebhook(ctx context.Context, webhook Webhook) (remove func(), err error) {
	name := "rig-" + strings.ToLower(rand.Text())
	pods := webhookEntry("pods", webhook.URL, webhook.CABundle)
	if webhook.Namespace != "" {
		pods.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: webhook.Namespace}}
	}
	// The API server does not say when it has loaded a registration. A second entry
	// with a closed address shows it by an error, and does not change the webhook's counters.
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rig-probe": name}}}
	unreachable := webhookEntry("configmaps", "https://"+closedAddress(), nil)
	unreachable.ObjectSelector = &metav1.LabelSelector{MatchLabels: probe.Labels}
	awaitLoaded := func(ctx context.Context, want bool) error {
		return Until(ctx, func() error {
			_, err := c.Client.CoreV1().ConfigMaps(metav1.NamespaceDefault).
				Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if loaded := err != nil && strings.Contains(err.Error(), unreachable.Name); loaded != want {
				return errors.Join(fmt.Errorf("the API server has not noticed the change to %s", name), err)
			}
			return nil
		})
	}

	configurations := c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err = configurations.Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks:   []admissionv1.MutatingWebhook{pods, unreachable},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return func() {
		ctx := context.WithoutCancel(ctx)
		if configurations.Delete(ctx, name, metav1.DeleteOptions{}) == nil {
			_ = awaitLoaded(ctx, false)
		}
	}, awaitLoaded(ctx, true)
}

func webhookEntry(resource, url string, caBundle []byte) admissionv1.MutatingWebhook {
	return admissionv1.MutatingWebhook{
		Name:         resource + ".rig.nodewake.io",
		ClientConfig: admissionv1.WebhookClientConfig{URL: &url, CABundle: caBundle},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
		}},
		FailurePolicy:           new(admissionv1.Fail),
		SideEffects:             new(admissionv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(30)),
		AdmissionReviewVersions: []string{"v1"},
	}
}
