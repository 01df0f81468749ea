package cloud

import (
	"errors"
	"fmt"
	"testing"

	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
)

func TestACallThatGotNoAnswerSaysWhy(t *testing.T) {
	unsent := &smithyhttp.RequestSendError{Err: errors.New("connection refused")}
	credentialsFrom := func(service string) error {
		return fmt.Errorf("get credentials: %w", failedCall(service, "Get", unsent))
	}
	for want, cause := range map[string]error{
		"eks:ListNodegroups: no answer from AWS: connection refused": fmt.Errorf("https response error StatusCode: 0, %w", unsent),
		"found no AWS credentials: give --profile":                   credentialsFrom("ec2imds"),
		"get credentials: operation error STS":                       credentialsFrom("STS"),
	} {
		assert.ErrorContains(t, Named(failedCall("EKS", "ListNodegroups", cause)), want)
	}
}
