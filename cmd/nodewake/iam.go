package main

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodewake/nodewake/manifests/iam"
)

func newIAMPolicyCommand(app *app) *cobra.Command {
	var job string
	var scope iam.Scope
	cmd := &cobra.Command{
		Use:   "iam-policy",
		Short: "Print the IAM policy that a part of nodewake needs",
		Long: `Print the IAM policy that a part of nodewake, or Cluster Autoscaler, needs.
It makes no call to AWS. If your config has sync.selfManaged, give --config.`,
		Example: "  nodewake iam-policy --cluster prod --region eu-west-1 --for sync > sync.json",
		Args:    onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if scope.Cluster = cmp.Or(scope.Cluster, app.config.Cluster); scope.Cluster == "" {
				return usagef("name the EKS cluster with --cluster, or with cluster in the config")
			}
			scope.SelfManaged = app.config.Sync.SelfManaged
			policy, err := iam.For(job, scope)
			if err != nil {
				return usageError{err}
			}
			if job == "provision" && scope.NodeRole == "" {
				app.log.Warn("this policy lets new nodes have any IAM role: limit it to one with --node-role")
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(policy)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&job, "for", "", "the `part` that gets the policy (required): "+strings.Join(iam.Jobs(), ", "))
	flags.StringVar(&scope.Cluster, "cluster", "", "`name` of the EKS cluster (default: the config's cluster)")
	flags.StringVar(&scope.Region, "region", "", "limit the policy to this region (default: any)")
	flags.StringVar(&scope.Account, "account", "", "limit the policy to this account id (default: any)")
	flags.StringVar(&scope.NodeRole, "node-role", "",
		"for provision: `ARN`, or path/name, of the one role that new nodes may get (default: any)")
	cobra.CheckErr(cmd.MarkFlagRequired("for"))
	return cmd
}
