package cluster

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
)

// OwnLabel selects all that the chart installs.
const OwnLabel = routing.AppLabel + "=" + routing.OwnApp

// ErrConfigUnread means that Kubernetes could not be reached, or forbade the search for the installed config.
var ErrConfigUnread = errors.New("cannot look for the installed config")

// Installed is a config that the chart installed.
type Installed struct {
	*config.Config

	Namespace, Name string
}

func (i *Installed) String() string { return "ConfigMap " + i.Namespace + "/" + i.Name }

// FindInstalled returns the installed config in a namespace, or with an empty one in any. It returns nil if there is none.
func FindInstalled(ctx context.Context, client kubernetes.Interface, namespace string) (*Installed, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	configMaps, err := client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: OwnLabel})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfigUnread, err)
	}
	var found *Installed
	for _, configMap := range configMaps.Items {
		content, ok := configMap.Data["config.yaml"]
		if !ok {
			continue
		}
		next := &Installed{Namespace: configMap.Namespace, Name: configMap.Name}
		if found != nil {
			return nil, fmt.Errorf("both %s and %s hold an installed config: name nodewake's namespace", found, next)
		}
		if next.Config, err = config.Parse([]byte(content)); err != nil {
			return nil, fmt.Errorf("the installed config in %s is malformed: %w", next, err)
		}
		found = next
	}
	return found, nil
}
