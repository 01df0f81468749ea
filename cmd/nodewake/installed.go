package main

import (
	"cmp"
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
)

// installation is what a command found of the config that the chart installed.
type installation struct {
	// Both are empty if none was found.
	namespace string
	config    *config.Config
	// unread is set if Kubernetes could not be asked.
	unread error
}

// findInstallation refuses a kube context that belongs to another cluster than the one named.
// The client may be nil, and the namespace empty.
func (a *app) findInstallation(ctx context.Context, client *kube.Client, namespace string) (installation, error) {
	if client == nil {
		return installation{}, nil
	}
	installed, err := cluster.FindInstalled(ctx, client, namespace)
	elsewhere := installed == nil && err == nil && namespace != ""
	if elsewhere {
		// An install in another namespace still tells which cluster this is.
		installed, err = cluster.FindInstalled(ctx, client, metav1.NamespaceAll)
	}
	switch named := cmp.Or(a.aws.cluster, a.config.Cluster); {
	case errors.Is(err, cluster.ErrConfigUnread):
		return installation{unread: err}, nil
	case err != nil:
		return installation{}, usageError{err}
	case installed != nil && named != "" && installed.Cluster != "" && installed.Cluster != named:
		return installation{}, usagef("this command is for cluster %q, but the kube context leads to cluster %q, as its %s says: "+
			"check --cluster, --context and KUBECONFIG", named, installed.Cluster, installed)
	case installed == nil || elsewhere:
		return installation{}, nil
	default:
		return installation{namespace: installed.Namespace, config: installed.Config}, nil
	}
}

// checkInstallation is findInstallation for a command that ends by itself. It warns if it could not look.
// Without --config, it makes the installed config the one in use.
func (a *app) checkInstallation(ctx context.Context, client *kube.Client, namespace string) (installation, error) {
	found, err := a.findInstallation(ctx, client, namespace)
	if found.unread != nil {
		a.log.Warn("cannot check the kube context against the cluster, or use the installed config", "error", found.unread)
	}
	if found.config != nil && a.configPath == "" {
		a.log.Info("using the installed config", "namespace", found.namespace)
		a.config = found.config
	}
	return found, err
}

// refuseOtherCluster is findInstallation for a loop, which has a config of its own and often no right to look.
func (a *app) refuseOtherCluster(ctx context.Context, client *kube.Client, namespace string) error {
	_, err := a.findInstallation(ctx, client, namespace)
	return err
}
