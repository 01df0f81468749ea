package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
)

// OwnLabel selects all that the chart installs.
const OwnLabel = routing.AppLabel + "=" + routing.OwnApp

// InstalledConfig returns the config that the chart installed and its namespace, or nil if there is none.
// Cluster and namespace, if not empty, narrow the search.
func InstalledConfig(ctx context.Context, client kubernetes.Interface, cluster, namespace string) (*config.Config, string, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	configMaps, err := client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: OwnLabel})
	if err != nil {
		return nil, "", err
	}
	var found *config.Config
	var from *corev1.ConfigMap
	for i := range configMaps.Items {
		configMap := &configMaps.Items[i]
		content, ok := configMap.Data["config.yaml"]
		if !ok {
			continue
		}
		cfg, err := config.Parse([]byte(content))
		switch {
		case err != nil:
			return nil, "", fmt.Errorf("ConfigMap %s: %w", cache.MetaObjectToName(configMap), err)
		case cluster != "" && cfg.Cluster != "" && cfg.Cluster != cluster:
			return nil, "", fmt.Errorf("ConfigMap %s is for cluster %q, not %q: check --context", cache.MetaObjectToName(configMap), cfg.Cluster, cluster)
		case found != nil:
			return nil, "", fmt.Errorf("both %s and %s hold one: choose with --namespace", cache.MetaObjectToName(from), cache.MetaObjectToName(configMap))
		}
		found, from, namespace = cfg, configMap, configMap.Namespace
	}
	return found, namespace, nil
}
