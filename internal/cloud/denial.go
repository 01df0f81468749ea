package cloud

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
)

// DenialKind says why AWS refused a call. Each kind has a different fix.
type DenialKind string

// The kinds of denial.
const (
	// NotGranted means that no policy of the caller allows the action.
	NotGranted DenialKind = "NotGranted"
	// PassRoleRefused means that the caller may make the call, but may not give the node role to AWS.
	PassRoleRefused DenialKind = "PassRoleRefused"
	// BlockedByOrganization means that a service or resource control policy forbids the action. No grant overrides it.
	BlockedByOrganization DenialKind = "BlockedByOrganization"
	// BlockedByPolicy means an explicit deny, a permissions boundary, or a session or VPC endpoint policy. No grant overrides it.
	BlockedByPolicy DenialKind = "BlockedByPolicy"
	// RoleNotAssumed means that the caller got no credentials for its role, so the call was never sent.
	RoleNotAssumed DenialKind = "RoleNotAssumed"
)

// Denial is AWS's refusal of a call.
type Denial struct {
	Kind DenialKind
	// Action is the one that was refused. It may be another than the one called, such as iam:PassRole.
	Action string
	// Message is AWS's own. It usually names the caller, the resource and the type of policy.
	Message string
}

// AWS gives the cause of a denial only in its message. The IAM User Guide lists the forms under "access denied error messages".
var (
	refusedAction      = regexp.MustCompile(`not authorized to perform:? ([a-z0-9-]+:[A-Za-z0-9]+)`)
	organizationPolicy = regexp.MustCompile(`(service|resource) control policy`)
	limitingPolicy     = regexp.MustCompile(`explicit deny|permissions boundary|session policy|VPC endpoint policy`)
)

// IsDenied reports whether AWS refused the call, or the credentials for it.
func IsDenied(err error) bool {
	_, denied := DenialOf(err)
	return denied
}

// DenialOf returns the denial that a call failed with, if it was denied.
func DenialOf(err error) (denial Denial, denied bool) {
	call, isCall := errors.AsType[*CallError](Named(err))
	api, answered := errors.AsType[smithy.APIError](err)
	if !isCall || !answered {
		return Denial{}, false
	}
	// EC2 adds about 1 KB of encrypted detail, which differs in every answer.
	message, _, _ := strings.Cut(api.ErrorMessage(), "Encoded authorization failure message")
	denial = Denial{Kind: NotGranted, Action: call.Action, Message: strings.TrimSpace(message)}

	if inner := call.credentialsCall(); inner != nil && !isTemporary(inner) {
		denial.Kind, denial.Action = RoleNotAssumed, actionOf(inner)
		return denial, true
	}
	if !HasCode(err, "AccessDenied", "AccessDeniedException", "UnauthorizedOperation") {
		return Denial{}, false
	}
	if match := refusedAction.FindStringSubmatch(message); match != nil {
		denial.Action = match[1]
	}
	switch {
	case organizationPolicy.MatchString(message):
		denial.Kind = BlockedByOrganization
	case limitingPolicy.MatchString(message):
		denial.Kind = BlockedByPolicy
	case denial.Action == "iam:PassRole":
		denial.Kind = PassRoleRefused
	}
	return denial, true
}

func isTemporary(err error) bool {
	return retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

// Fix says what to change, as a clause that starts in lower case.
func (d Denial) Fix() string {
	switch d.Kind {
	case PassRoleRefused:
		return "allow iam:PassRole on the node role (see nodewake iam-policy --for provision --node-role ARN)"
	case BlockedByOrganization:
		return fmt.Sprintf("ask the administrator of your AWS organization to allow %s, which its policies forbid", d.Action)
	case BlockedByPolicy:
		return fmt.Sprintf("change the policy that blocks %s, since no added permission overrides it", d.Action)
	case RoleNotAssumed:
		return "check the role's ARN and trust policy, or its Pod Identity association, since the role could not be assumed"
	default:
		return fmt.Sprintf("grant %s to this role (see nodewake iam-policy)", d.Action)
	}
}

func (d Denial) String() string {
	if d.Message == "" {
		return "access denied: " + d.Fix()
	}
	return fmt.Sprintf("access denied: %s. AWS says: %s", d.Fix(), d.Message)
}
