package doctor

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/text"
)

const (
	prioritiesName = "cluster-autoscaler-priority-expander"
	// leastWasteDefaultSince is the minor version in which the default changed from random.
	leastWasteDefaultSince = 33
)

// expandersOnAWS leaves out price, which needs prices that the AWS provider does not have.
var expandersOnAWS = []string{"least-waste", "least-nodes", "most-pods", "priority", "grpc", "random"}

func expandersOf(flags autoscaler.Flags) []string {
	return strings.FieldsFunc(flags.Last("expander"), func(r rune) bool { return r == ',' })
}

func checkExpanders(c *check, a *autoscaler.Deployment) {
	expanders, given := expandersOf(a.Flags), a.Flags.Last("expander")
	if strings.Contains(given, "$") {
		return
	}
	if problem := invalidExpanders(expanders); problem != "" {
		c.report(Error, a.Name, fmt.Sprintf("The autoscaler does not start with --expander=%s: %s.", given, problem),
			c.editAutoscaler(a, "Set --expander=least-waste, or priority,least-waste"))
		return
	}
	if minor := c.minorOf(a); given == "random" || given == "" && minor > 0 && minor < leastWasteDefaultSince {
		c.report(Info, a.Name, "The autoscaler picks at random among the groups that fit a pod, so it may wake a far larger node than is needed.",
			c.editAutoscaler(a, "Set --expander=least-waste, which goes by CPU and memory"))
	}
	if slices.Contains(expanders, "priority") && c.canRead(c.Priorities.Err) {
		checkPriorities(c, a, len(expanders) == 1)
	}
}

func invalidExpanders(names []string) string {
	for i, name := range names {
		switch {
		case !slices.Contains(expandersOnAWS, name):
			return fmt.Sprintf("there is no expander %q on AWS", name)
		case slices.Contains(names[:i], name):
			return name + " is named twice"
		case i > 0 && names[i-1] == "random":
			return "nothing may follow random"
		}
	}
	return ""
}

// checkPriorities reports a ConfigMap that the priority expander ignores, and groups that it does not mention.
func checkPriorities(c *check, a *autoscaler.Deployment, onlyExpander bool) {
	namespace := configNamespace(a)
	configMap := kube.Index(c.Priorities.Value)(namespace, prioritiesName)
	if configMap == nil {
		// With another expander after it, that one decides, which is a common way to prepare for the ConfigMap.
		if onlyExpander {
			message := fmt.Sprintf("The priority expander has no ConfigMap %s/%s, so the autoscaler picks at random.", namespace, prioritiesName)
			c.report(Warning, a.Name, message, c.editAutoscaler(a, "Create it, or set --expander=priority,least-waste"))
		}
		return
	}
	edit := c.kubectl(namespace, "edit", "configmap", prioritiesName)
	patterns, err := parsePriorities(configMap.Data["priorities"])
	if err != nil {
		c.report(Warning, a.Name, fmt.Sprintf("The priority expander ignores all of %s: %s.", nameOf(configMap), text.Clause(err.Error())),
			advise("Correct it").run(edit...))
		return
	}
	var unmatched []string
	for _, g := range c.modelled {
		if g.scales() && !slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(g.ASGName()) }) {
			unmatched = append(unmatched, g.Name)
		}
	}
	if len(unmatched) > 0 {
		message := fmt.Sprintf("No pattern of the priority expander matches the Auto Scaling group of %s. Such a group is chosen "+
			"only if no listed group fits the pod.", listNames(unmatched))
		c.report(Info, a.Name, message, advise("Match the names of the Auto Scaling groups, and give .* the lowest priority").run(edit...))
	}
}

func parsePriorities(document string) ([]*regexp.Regexp, error) {
	var byPriority map[int][]string
	if err := yaml.Unmarshal([]byte(document), &byPriority); err != nil {
		return nil, err
	}
	if len(byPriority) == 0 {
		return nil, errors.New("the key priorities is missing or empty")
	}
	var patterns []*regexp.Regexp
	for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
		for _, expression := range byPriority[priority] {
			pattern, err := regexp.Compile(expression)
			if err != nil {
				return nil, err
			}
			patterns = append(patterns, pattern)
		}
	}
	return patterns, nil
}
