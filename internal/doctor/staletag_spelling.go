package doctor

import (
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/tagplan"
)

func misspeltOnNodegroup(c *check, g *group) {
	for tag := range g.Nodegroup.Tags {
		if problem := misspelling(tag); problem != "" {
			c.reportOn(g, Warning, "On the node group itself: "+problem, advise("Correct the tag where it is defined, or delete it").
				run(c.aws("eks", "untag-resource", "--resource-arn", aws.ToString(g.Nodegroup.NodegroupArn), "--tag-keys", tag)...))
		}
	}
}

// misspelling says what is wrong with a key that was meant as a node-template tag's, or is empty.
func misspelling(tag string) string {
	if _, ok := autoscaler.ParseKey(tag); ok || tagplan.IsBookkeeping(tag) {
		return ""
	}
	const typos = 2
	isTemplate := func(prefix string) bool {
		return strings.Contains(prefix, "autoscaler/node-template/") || levenshtein.Distance(prefix, autoscaler.TemplatePrefix, nil) <= 2*typos
	}
	parts := strings.Split(tag, "/")
	for i := 1; i < len(parts)-1; i++ {
		prefix := strings.ToLower(strings.Join(parts[:i], "/")) + "/"
		if !isTemplate(prefix) && !strings.HasSuffix(prefix, "/cluster-autoscaler/") {
			continue
		}
		for _, kind := range []autoscaler.Kind{autoscaler.Label, autoscaler.Taint, autoscaler.Resource, autoscaler.Option} {
			if name := strings.Join(parts[i+1:], "/"); name != "" && levenshtein.Distance(strings.ToLower(parts[i]), string(kind), nil) <= typos {
				return fmt.Sprintf("Tag %q is misspelt. It should be %q.", tag, autoscaler.Key{Kind: kind, Name: name}.Tag())
			}
		}
	}
	if isTemplate(strings.ToLower(tag)) {
		return fmt.Sprintf("Tag %q is misspelt. After node-template/ comes label/, taint/, resources/ or autoscaling-options/, and a name.", tag)
	}
	return ""
}
