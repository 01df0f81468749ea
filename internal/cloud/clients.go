// Package cloud reads a cluster's node groups from EKS, Auto Scaling and EC2.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/aws/smithy-go/logging"
	"k8s.io/client-go/util/workqueue"
)

// concurrency bounds the calls in flight. The account's rate limits are shared with the autoscaler.
const concurrency = 10

// Clients are the AWS clients of one region.
type Clients struct {
	Region      string
	EKS         *eks.Client
	AutoScaling *autoscaling.Client
	EC2         *ec2.Client
	Quotas      *servicequotas.Client
}

// Connect builds clients from the standard AWS environment. Region and profile may be empty. It makes no call.
func Connect(ctx context.Context, region, profile string) (*Clients, error) {
	cfg, err := awsconfig.LoadDefaultConfig(ctx,
		awsconfig.WithRegion(region),
		awsconfig.WithSharedConfigProfile(profile),
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(30*time.Second)),
		awsconfig.WithRetryer(newRetryer),
		// The SDK would write warnings about connection reuse to stderr, between lines of JSON.
		awsconfig.WithLogger(logging.Nop{}),
	)
	if err != nil {
		return nil, fmt.Errorf("AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return nil, errors.New("no AWS region is configured: set --region or AWS_REGION")
	}
	cfg.HTTPClient = PlainBodies{cfg.HTTPClient}
	return &Clients{
		Region: cfg.Region, EKS: eks.NewFromConfig(cfg), AutoScaling: autoscaling.NewFromConfig(cfg), EC2: ec2.NewFromConfig(cfg),
		// Quotas are optional, so a failure to read them should not be waited for.
		Quotas: servicequotas.NewFromConfig(cfg, func(o *servicequotas.Options) { o.RetryMaxAttempts = retry.DefaultMaxAttempts }),
	}, nil
}

// PlainBodies hides the WriteTo of request bodies. The SDK closes a body as soon as the answer begins;
// its WriteTo then fails where Read just ends, and on a busy machine net/http drops the connection mid-answer.
type PlainBodies struct{ aws.HTTPClient }

// Do implements aws.HTTPClient.
func (c PlainBodies) Do(request *http.Request) (*http.Response, error) {
	if request.ContentLength > 0 {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.HTTPClient.Do(request)
}

// newRetryer retries for longer than the SDK's default, whose three attempts are too few when AWS throttles.
func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter, o.Backoff = whenThrottled.attempts, ratelimit.None, retry.BackoffDelayerFunc(backoff)
	})
}

// retryPolicy is how often a call is tried. The limit of the wait between attempts doubles from first to last.
type retryPolicy struct {
	attempts    int
	first, last time.Duration
}

var (
	// An early retry would be throttled again, or use up the rate limit that the autoscaler shares.
	whenThrottled  = retryPolicy{15, 2 * time.Second, 8 * time.Second}
	whenFailed     = retryPolicy{10, 200 * time.Millisecond, 4 * time.Second}
	whenUnanswered = retryPolicy{retry.DefaultMaxAttempts, 200 * time.Millisecond, 4 * time.Second}
)

// backoff returns the wait after a failed attempt, or the failure if that was the last.
func backoff(attempt int, err error) (time.Duration, error) {
	p := whenUnanswered
	if retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool() {
		p = whenThrottled
	} else if response, ok := errors.AsType[*awshttp.ResponseError](err); ok && response.HTTPStatusCode() != 0 {
		p = whenFailed
	}
	if attempt >= p.attempts {
		return 0, err
	}
	return rand.N(min(p.first<<attempt/2, p.last)), nil
}

// Each runs call for every item, a few at a time, and waits for all.
func Each[T any](items []T, call func(T)) {
	workqueue.ParallelizeUntil(context.Background(), concurrency, len(items), func(i int) { call(items[i]) })
}
