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
		Use:     "iam-policy",
		Short:   "Print the least IAM policy for a job",
		Example: "  nodewake iam-policy --cluster prod --region eu-west-1 --for sync > sync.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if scope.Cluster = cmp.Or(scope.Cluster, app.config.Cluster); scope.Cluster == "" {
				return usagef("give --cluster, or cluster in the config")
			}
			scope.SelfManaged = app.config.Sync.SelfManaged
			policy, err := iam.For(job, scope)
			if err != nil {
				return usageError{err}
			}
			if job == "provision" && scope.NodeRole == "" {
				app.log.Warn("this policy lets new nodes have any role; name theirs with --node-role")
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(policy)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&job, "for", "", "the job: "+strings.Join(iam.Jobs(), ", "))
	flags.StringVar(&scope.Cluster, "cluster", "", "EKS cluster (default: the config's)")
	flags.StringVar(&scope.Region, "region", "", "limit the policy to this region (default: any)")
	flags.StringVar(&scope.Account, "account", "", "limit the policy to this account id (default: any)")
	flags.StringVar(&scope.NodeRole, "node-role", "",
		"for provision: `ARN`, or path/name, of the one role that new nodes may get (default: any)")
	cobra.CheckErr(cmd.MarkFlagRequired("for"))
	return cmd
}
