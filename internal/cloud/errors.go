package cloud

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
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
	if _, named := errors.AsType[*CallError](err); named || !ok {
		return err
	}
	return &CallError{Action: actionOf(operation), cause: operation.Err}
}

func actionOf(operation *smithy.OperationError) string {
	return strings.ToLower(strings.ReplaceAll(operation.ServiceID, " ", "")) + ":" + operation.OperationName
}

func (e *CallError) Unwrap() error { return e.cause }

func (e *CallError) Error() string {
	if denial, denied := DenialOf(e); denied {
		return denial.String()
	}
	credentials := e.credentialsCall()
	api, answered := errors.AsType[smithy.APIError](e.cause)
	unsent, unanswered := errors.AsType[*smithyhttp.RequestSendError](e.cause)
	switch {
	case credentials == nil && answered:
		return fmt.Sprintf("%s: %s: %s", e.Action, api.ErrorCode(), api.ErrorMessage())
	case credentials == nil && unanswered:
		return fmt.Sprintf("%s: no answer from AWS: %v", e.Action, unsent.Err)
	case credentials != nil && credentials.ServiceID == "ec2imds":
		// The instance's metadata service is the last place where the SDK looks.
		return fmt.Sprintf("found no AWS credentials: give --profile or, in a pod, give its ServiceAccount an IAM role "+
			"(the instance metadata service gave none: %v)", credentials.Err)
	default:
		return fmt.Sprintf("%s: %v", e.Action, e.cause)
	}
}

// credentialsCall returns the failed call for credentials, such as one to STS, that kept this call from being sent. It may be nil.
func (e *CallError) credentialsCall() *smithy.OperationError {
	inner, _ := errors.AsType[*smithy.OperationError](e.cause)
	return inner
}

// HasCode reports whether AWS answered the call itself with one of these error codes.
// The code of a failed call for credentials does not count: it says nothing about the object that was asked for.
func HasCode(err error, codes ...string) bool {
	if call, ok := errors.AsType[*CallError](Named(err)); ok && call.credentialsCall() != nil {
		return false
	}
	api, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode())
}

// IsGone reports whether EKS knows no such cluster or node group.
func IsGone(err error) bool { return HasCode(err, "ResourceNotFoundException") }
