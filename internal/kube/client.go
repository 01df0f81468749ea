// Package kube reads from Kubernetes, keeping only the fields that nodewake uses, and holds leases.
package kube

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ErrNoCluster means that nothing says which cluster to use.
var ErrNoCluster = errors.New("no Kubernetes cluster is configured: set KUBECONFIG or --kubeconfig")

// Client is a connection to a cluster.
type Client struct {
	kubernetes.Interface
	// Config is for building other clients.
	Config *rest.Config
	// Namespace is the default of the kubeconfig's context.
	Namespace string
}

// Connect builds a client as kubectl would, or from the pod's service account. It makes no call.
func Connect(kubeconfig, context string) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoCluster
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config.UserAgent = "nodewake"
	// At the default of 5 calls a second, asking after the volumes of many pods would take minutes.
	config.QPS, config.Burst = 200, 400

	typed := rest.CopyConfig(config)
	typed.ContentType = runtime.ContentTypeProtobuf
	typed.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	clientset, err := kubernetes.NewForConfig(typed)
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return &Client{Interface: clientset, Config: config, Namespace: namespace}, nil
}
