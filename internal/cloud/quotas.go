package cloud

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	quotatypes "github.com/aws/aws-sdk-go-v2/service/servicequotas/types"
)

const (
	// quotaTimeout is short because quotas are optional, and a private VPC often has no endpoint for them.
	quotaTimeout = 10 * time.Second
	noSuchQuota  = "NoSuchResourceException"
)

// VCPULimit reads the value of a quota. It returns nil if AWS does not know the quota.
func (c *Clients) VCPULimit(ctx context.Context, quota Quota) (*int64, error) {
	if quota.Code == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	found, err := c.appliedQuota(ctx, quota.Code)
	// An account whose quota was never changed may have only the default.
	if HasCode(err, noSuchQuota) {
		found, err = c.defaultQuota(ctx, quota.Code)
	}
	switch {
	case HasCode(err, noSuchQuota):
		return nil, nil
	case err != nil || found == nil || found.Value == nil:
		return nil, Named(err)
	default:
		return new(int64(*found.Value)), nil
	}
}

func (c *Clients) appliedQuota(ctx context.Context, code string) (*quotatypes.ServiceQuota, error) {
	out, err := c.Quotas.GetServiceQuota(ctx, &servicequotas.GetServiceQuotaInput{ServiceCode: aws.String("ec2"), QuotaCode: &code})
	if err != nil {
		return nil, err
	}
	return out.Quota, nil
}

func (c *Clients) defaultQuota(ctx context.Context, code string) (*quotatypes.ServiceQuota, error) {
	input := &servicequotas.GetAWSDefaultServiceQuotaInput{ServiceCode: aws.String("ec2"), QuotaCode: &code}
	out, err := c.Quotas.GetAWSDefaultServiceQuota(ctx, input)
	if err != nil {
		return nil, err
	}
	return out.Quota, nil
}
