package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// awsFlags say which EKS cluster to work on.
type awsFlags struct {
	cluster, region, profile string
}

func (f *awsFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.cluster, "cluster", "", "`name` of the EKS cluster (default: the config's cluster)")
	flags.StringVar(&f.region, "region", "", "AWS region (default: $AWS_REGION, or the profile's)")
	flags.StringVar(&f.profile, "profile", "", "AWS profile (default: $AWS_PROFILE)")
}

func (f *awsFlags) check() error {
	if f.cluster == "" {
		return cloud.CheckRegion(f.region)
	}
	return cmp.Or(cloud.CheckClusterName(f.cluster), cloud.CheckRegion(f.region))
}

func (a *app) connectAWS(ctx context.Context) (*cloud.Reader, error) {
	name := cmp.Or(a.aws.cluster, a.config.Cluster)
	if name == "" {
		return nil, usagef("name the EKS cluster with --cluster, or with cluster in the config")
	}
	if err := cloud.CheckClusterName(name); err != nil {
		return nil, usagef("config: %w", err)
	}
	clients, err := cloud.Connect(ctx, a.aws.region, a.aws.profile)
	if err != nil {
		return nil, usageError{err}
	}
	return cloud.NewReader(clients, name), nil
}

// sameCluster refuses a reloaded config that is meant for another cluster.
func (a *app) sameCluster(next *config.Config) error {
	if a.aws.cluster == "" && next.Cluster != a.config.Cluster {
		return errors.New("cluster cannot change without a restart")
	}
	return nil
}
