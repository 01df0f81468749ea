package cloud

import (
	"fmt"
	"regexp"
	"strings"
)

// Neither admits what IAM reads as a wildcard, a variable or a stray separator of an ARN.
var (
	clusterName = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z_-]{0,99}$`)
	regionName  = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-[0-9]+$`)
)

// CheckClusterName returns an error if no EKS cluster can have this name.
func CheckClusterName(name string) error {
	if clusterName.MatchString(name) {
		return nil
	}
	// The AWS CLI names a kube context by its cluster's ARN, so people often have that at hand.
	if _, short, isARN := strings.Cut(name, ":cluster/"); isARN {
		return fmt.Errorf("cluster %q: want the name %q, not the ARN", name, short)
	}
	return fmt.Errorf("cluster %q: want an EKS cluster's name, of up to 100 letters, digits, hyphens and underscores", name)
}

// CheckRegion returns an error if the text is neither empty nor formed like the name of a region.
func CheckRegion(region string) error {
	if region != "" && !regionName.MatchString(region) {
		return fmt.Errorf("region %q: want a name such as eu-west-1", region)
	}
	return nil
}
