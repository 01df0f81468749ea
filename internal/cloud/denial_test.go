package cloud

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func failedCall(service, operation string, cause error) error {
	return &smithy.OperationError{ServiceID: service, OperationName: operation, Err: cause}
}

func apiError(code, message string) error {
	return &smithy.GenericAPIError{Code: code, Message: message}
}

func TestEachDenialGetsItsOwnFixAndKeepsTheMessage(t *testing.T) {
	const user = "User: arn:aws:sts::123456789012:assumed-role/nodewake/1 is not authorized to perform: "
	const create = user + "eks:CreateNodegroup on resource: arn:aws:eks:us-east-1:123456789012:cluster/prod "
	const pass = user + "iam:PassRole on resource: arn:aws:iam::123456789012:role/node "
	for _, tc := range []struct {
		message string
		kind    DenialKind
		fix     string
	}{
		{create + "because no identity-based policy allows the eks:CreateNodegroup action", NotGranted, "grant eks:CreateNodegroup"},
		{"", NotGranted, "grant eks:CreateNodegroup"},
		{user + "ec2:RunInstances on resource: *", NotGranted, "grant ec2:RunInstances"},
		{pass + "because no identity-based policy allows the iam:PassRole action", PassRoleRefused, "--node-role"},
		{pass + "with an explicit deny in a service control policy", BlockedByOrganization, "allow iam:PassRole"},
		{create + "because no service control policy allows the eks:CreateNodegroup action", BlockedByOrganization, "organization"},
		{create + "with an explicit deny in an identity-based policy", BlockedByPolicy, "blocks eks:CreateNodegroup"},
		{create + "because no permissions boundary allows the eks:CreateNodegroup action", BlockedByPolicy, "blocks eks:CreateNodegroup"},
		{create + "because no VPC endpoint policy allows the eks:CreateNodegroup action", BlockedByPolicy, "blocks eks:CreateNodegroup"},
	} {
		err := fmt.Errorf("group a: %w", Named(failedCall("EKS", "CreateNodegroup", apiError("AccessDeniedException", tc.message))))
		denial, denied := DenialOf(err)
		assert.True(t, denied, tc.message)
		assert.Equal(t, tc.kind, denial.Kind, tc.message)
		assert.ErrorContains(t, err, tc.fix)
		assert.ErrorContains(t, err, tc.message)
		if tc.kind != NotGranted {
			assert.NotContains(t, err.Error(), "grant ")
		}
	}
}

func TestEC2sEncodedDetailIsLeftOut(t *testing.T) {
	const message = "You are not authorized to perform this operation."
	refusal := apiError("UnauthorizedOperation", message+" Encoded authorization failure message: x1Y2")
	err := Named(failedCall("EC2", "DescribeImages", refusal))
	assert.EqualError(t, err, "access denied: grant ec2:DescribeImages to this role (see nodewake iam-policy). AWS says: "+message)
}

func TestAFailedCallForCredentialsSaysNothingAboutTheObject(t *testing.T) {
	noAssociation := failedCall("endpoint-credentials", "GetCredentials", apiError("ResourceNotFoundException", "no association"))
	err := failedCall("EKS", "DescribeNodegroup", fmt.Errorf("get identity: %w", noAssociation))
	assert.False(t, IsGone(err))
	assert.False(t, IsGone(Named(Named(err))))
	assert.ErrorContains(t, Named(err), "Pod Identity association")

	throttled := Named(failedCall("EKS", "DescribeNodegroup", failedCall("STS", "AssumeRole", apiError("Throttling", "Rate exceeded"))))
	assert.False(t, IsDenied(throttled))
	assert.ErrorContains(t, throttled, "STS: AssumeRole")
}

func TestARoleThatSTSRefusesIsNotReportedAsAMissingPermission(t *testing.T) {
	const message = "Not authorized to perform sts:AssumeRoleWithWebIdentity"
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>"+message+"</Message></Error></ErrorResponse>")
	}))
	defer sts.Close()
	_, calls := connectTo(t, func(http.ResponseWriter, int32) {})
	token := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte("testing"), 0o600))
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_STS": sts.URL, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "",
		"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/nodewake",
	} {
		t.Setenv(name, value)
	}
	clients, err := Connect(t.Context(), "us-east-1", "")
	require.NoError(t, err)

	_, err = clients.InstanceTypesLike(t.Context(), []string{"m5.*"})
	denial, _ := DenialOf(err)
	assert.Equal(t, Denial{Kind: RoleNotAssumed, Action: "sts:AssumeRoleWithWebIdentity", Message: message}, denial)
	assert.ErrorContains(t, err, "trust policy")
	assert.Zero(t, calls.Load())
}
