// Package registration identifies the webhook's MutatingWebhookConfiguration, and tests that the API server reaches
// the webhook. The webhook writes the configuration, and doctor inspects it.
package registration

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Path is where reviews are posted.
const Path = "/mutate"

// An entry's name is its target followed by a suffix that shows its failure policy.
const (
	FailOpenSuffix   = ".nodewake.io"
	FailClosedSuffix = ".fail.nodewake.io"

	// ProbeTarget and PodLabelTarget are in every configuration that the webhook writes.
	ProbeTarget    = "probe"
	PodLabelTarget = "pod-label"
)

// SecretName names the Secret that holds the serving certificate for a MutatingWebhookConfiguration.
func SecretName(configuration string) string { return configuration + "-tls" }

// IsSelfWritten reports whether the webhook wrote the configuration's entries.
func IsSelfWritten(configuration *admissionv1.MutatingWebhookConfiguration) bool {
	return slices.ContainsFunc(configuration.Webhooks, func(e admissionv1.MutatingWebhook) bool {
		return e.Name == ProbeTarget+FailOpenSuffix
	})
}

// OwnNamespace returns the namespace of the webhook's Service. For a webhook at a URL, it returns
// the namespace that the entries exempt. It is empty if there is neither.
func OwnNamespace(configuration *admissionv1.MutatingWebhookConfiguration) string {
	for _, entry := range configuration.Webhooks {
		if service := entry.ClientConfig.Service; service != nil {
			return service.Namespace
		}
		if entry.Name != PodLabelTarget+FailOpenSuffix || entry.NamespaceSelector == nil {
			continue
		}
		for _, r := range entry.NamespaceSelector.MatchExpressions {
			if r.Key == corev1.LabelMetadataName && r.Operator == metav1.LabelSelectorOpNotIn {
				return r.Values[0]
			}
		}
	}
	return ""
}
