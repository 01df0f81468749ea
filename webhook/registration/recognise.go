package registration

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsSelfWritten reports whether the webhook wrote the configuration's entries.
func IsSelfWritten(configuration *admissionv1.MutatingWebhookConfiguration) bool {
	return slices.ContainsFunc(configuration.Webhooks, func(e admissionv1.MutatingWebhook) bool { return e.Name == probeTarget+openSuffix })
}

// OwnNamespace is that of the webhook's Service or, for one at a URL, the one that its own entries exempt. It may be empty.
func OwnNamespace(configuration *admissionv1.MutatingWebhookConfiguration) string {
	for _, entry := range configuration.Webhooks {
		if service := entry.ClientConfig.Service; service != nil {
			return service.Namespace
		}
		if entry.Name != podLabelTarget+openSuffix || entry.NamespaceSelector == nil {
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
