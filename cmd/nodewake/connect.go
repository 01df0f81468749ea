package main

import (
	"cmp"
	"context"
	"time"

	"github.com/nodewake/nodewake/internal/cluster"
)

// connectEither settles the clients and the config for a command that can do with only AWS, or only Kubernetes.
// The namespace is nodewake's own, and may be empty. The timeout is that of the whole command.
func (a *app) connectEither(ctx context.Context, namespace string, timeout time.Duration) (*cluster.Source, installation, error) {
	client, err := a.connectKubeIfAny(false)
	if err != nil {
		return nil, installation{}, err
	}
	// A silent API server must leave time for the reads of AWS.
	search, cancel := context.WithTimeout(ctx, timeout/4)
	defer cancel()
	found, err := a.checkInstallation(search, client, namespace)
	if err != nil {
		return nil, found, err
	}
	reader := cluster.ReadOf(a.connectAWS(ctx))
	if reader.Err != nil && (client == nil || a.aws.profile != "") {
		return nil, found, reader.Err
	}
	return newSource(reader, client, cmp.Or(namespace, found.namespace)), found, nil
}
