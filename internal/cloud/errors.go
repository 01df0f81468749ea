package cloud

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
)

// CallError is a failed AWS call, named by its IAM action.
type CallError struct {
	// Action is such as autoscaling:DeleteTags.
	Action string
	cause  error
}

// Named turns an error of the SDK into a CallError, and returns any other as it is.
func Named(err error) error {
	operation, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err
	}
	service := strings.ToLower(strings.ReplaceAll(operation.ServiceID, " ", ""))
	return &CallError{Action: service + ":" + operation.OperationName, cause: operation.Err}
}

func (e *CallError) Unwrap() error { return e.cause }

func (e *CallError) Error() string {
	if IsDenied(e.cause) {
		return fmt.Sprintf("access denied: grant %s to this role (see nodewake iam-policy)", e.Action)
	}
	if api, ok := errors.AsType[smithy.APIError](e.cause); ok {
		return fmt.Sprintf("%s: %s: %s", e.Action, api.ErrorCode(), api.ErrorMessage())
	}
	return fmt.Sprintf("%s: %v", e.Action, e.cause)
}

// HasCode reports whether AWS answered with one of these error codes.
func HasCode(err error, codes ...string) bool {
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode())
}

// IsDenied reports whether IAM refused the call.
func IsDenied(err error) bool {
	return HasCode(err, "AccessDenied", "AccessDeniedException", "UnauthorizedOperation")
}

// IsGone reports whether EKS knows no such cluster or node group.
func IsGone(err error) bool { return HasCode(err, "ResourceNotFoundException") }
