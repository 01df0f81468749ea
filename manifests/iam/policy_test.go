package iam_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nodewake/nodewake/manifests/iam"
)

func TestARNsFollowTheRegion(t *testing.T) {
	for region, want := range map[string]string{
		"":               "arn:*:eks:*:123456789012:cluster/prod",
		"eu-west-1":      "arn:aws:eks:eu-west-1:123456789012:cluster/prod",
		"cn-northwest-1": "arn:aws-cn:eks:cn-northwest-1:123456789012:cluster/prod",
		"us-gov-west-1":  "arn:aws-us-gov:eks:us-gov-west-1:123456789012:cluster/prod",
		"us-isob-east-1": "arn:aws-iso-b:eks:us-isob-east-1:123456789012:cluster/prod",
		"eusc-de-east-1": "arn:aws-eusc:eks:eusc-de-east-1:123456789012:cluster/prod",
	} {
		policy, err := iam.For("sync", iam.Scope{Cluster: "prod", Region: region, Account: "123456789012"})
		require.NoError(t, err)
		assert.Equal(t, want, policy.Statement[0].Resource)
	}
}

func TestUsersTextCannotWidenAPolicy(t *testing.T) {
	specials := func(policy iam.Policy) string {
		text, _ := json.Marshal(policy)
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune(`*?${}:/\"`, r) {
				return r
			}
			return -1
		}, string(text))
	}
	rapid.Check(t, func(t *rapid.T) {
		job := rapid.SampledFrom(iam.Jobs()).Draw(t, "job")
		scope := iam.Scope{Cluster: "prod", Region: "eu-west-1", Account: "123456789012", SelfManaged: true}
		plain, err := iam.For(job, scope)
		require.NoError(t, err)

		field := rapid.SampledFrom([]*string{&scope.Cluster, &scope.Region, &scope.Account}).Draw(t, "field")
		at := rapid.IntRange(0, len(*field)).Draw(t, "at")
		*field = (*field)[:at] + rapid.StringOfN(rapid.RuneFrom([]rune("a1-_*?${}:/\\\"\n")), 1, 3, -1).Draw(t, "text") + (*field)[at:]
		if policy, err := iam.For(job, scope); err == nil {
			assert.Equal(t, specials(plain), specials(policy))
		}
	})
}

func TestOnlyReadsReachEveryResource(t *testing.T) {
	for _, job := range iam.Jobs() {
		policy, err := iam.For(job, iam.Scope{Cluster: "prod", SelfManaged: true})
		require.NoError(t, err)
		for _, statement := range policy.Statement {
			if job == "provision" && strings.HasPrefix(statement.Sid, "EKS") {
				continue
			}
			if text, _ := json.Marshal(statement); job == "doctor" || !strings.Contains(string(text), "prod") {
				for _, action := range statement.Action {
					assert.Regexp(t, `:(Describe|List|Get)\w+$`, action, job)
				}
			}
		}
	}
}

func TestTheNodeRoleIsAnARNOrAPathAndName(t *testing.T) {
	const arn = "arn:aws:iam::123456789012:role/eks/node"
	policyFor := func(role string) (iam.Policy, error) {
		return iam.For("provision", iam.Scope{Cluster: "prod", Region: "eu-west-1", Account: "123456789012", NodeRole: role})
	}
	for _, role := range []string{arn, "eks/node", "/eks/node"} {
		policy, err := policyFor(role)
		require.NoError(t, err, role)
		at := slices.IndexFunc(policy.Statement, func(s iam.Statement) bool { return s.Sid == "EKSPassNodeRole" })
		assert.Equal(t, arn, policy.Statement[at].Resource, role)
	}
	for _, role := range []string{
		arn + "*", "arn:aws:iam::*:role/node", "arn:aws:iam::123456789012:user/node", "arn:aws:iam::210987654321:role/node",
	} {
		_, err := policyFor(role)
		assert.ErrorContains(t, err, "node role", role)
	}
}
