package inventory

import corev1 "k8s.io/api/core/v1"

// DecodeDocument reads the JSON document that the ConfigMap holds.
func DecodeDocument(document []byte) (*Inventory, error) {
	return Decode(&corev1.ConfigMap{Data: map[string]string{plainKey: string(document)}})
}
