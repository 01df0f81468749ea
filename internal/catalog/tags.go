package catalog

import (
	"maps"
	"regexp"
	"slices"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/config"
)

// ownershipTag matches the keys by which other tools name a group or claim it as theirs.
// Such a tool might change or delete a group that has a copy.
var ownershipTag = regexp.MustCompile(`(?i)^(name|terraform|(app\.kubernetes\.io/)?(managed|created|provisioned)[-_ ]?by)$|` +
	`^(terraform-aws-modules|crossplane-|pulumi:|aws-cdk:|kubernetes\.io/cluster/|k8s\.io/cluster/|sigs\.k8s\.io/cluster-api)|` +
	`^([\w.-]+\.)?(eksctl\.io|eksctl\.cluster\.k8s\.io|kops\.k8s\.io|services\.k8s\.aws|karpenter\.sh|crossplane\.io)/`)

// userTags returns the tags of the config, and as many of from's as are safe to copy and fit beside them.
func userTags(p *config.Provision, from *cloud.Group) map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, p.Tags)
	for _, key := range slices.Sorted(maps.Keys(from.Nodegroup.Tags)) {
		if _, set := tags[key]; !set && len(tags) < config.MaxGroupTags && !config.IsReservedTag(key) && !ownershipTag.MatchString(key) {
			tags[key] = from.Nodegroup.Tags[key]
		}
	}
	return tags
}
