package autoscaler

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// discoveryDelay is how long a new group may be missing from the status. The autoscaler lists the groups once a minute.
const discoveryDelay = 2 * time.Minute

// ASG is an Auto Scaling group, as far as discovery looks at it.
type ASG struct {
	Name, Cluster string
	Tags          map[string]string
	Created       time.Time
}

// Discovery says whether the autoscaler finds a group.
type Discovery struct {
	Found bool
	// MissingTags are the tags that the group lacks. An empty value means that any value will do.
	// If it is empty and the group is not found, the fault is in the autoscaler's flags or rights.
	MissingTags map[string]string
}

// Problem says why the group is not found, and what to change.
func (d Discovery) Problem() string {
	if len(d.MissingTags) == 0 {
		return "the autoscaler cannot find the group: check its --node-group-auto-discovery and --nodes flags"
	}
	return "the autoscaler cannot find the group: tag its Auto Scaling group with " +
		strings.Join(slices.Sorted(maps.Keys(d.MissingTags)), " and ")
}

// Discover goes by the autoscaler's status if there is one, then by its flags, and then by the usual tags.
func (s *Setup) Discover(asg ASG) Discovery {
	var bySettings Discovery
	if len(s.Deployments) == 0 || s.Flags.DiscoveryUsesVariables() {
		bySettings = UsualDiscovery(asg)
	} else {
		bySettings = s.Flags.Discover(asg)
	}
	if s.Status == nil {
		return bySettings
	}
	if _, listed := s.Status.Groups[asg.Name]; listed || bySettings.Found && s.Status.Time.Sub(asg.Created) < discoveryDelay {
		return Discovery{Found: true}
	}
	return Discovery{MissingTags: bySettings.MissingTags}
}

// UsualDiscovery goes by the tags that EKS puts on a managed group.
func UsualDiscovery(asg ASG) Discovery {
	wanted := map[string]string{}
	for _, key := range DiscoveryTags(asg.Cluster) {
		wanted[key] = ""
	}
	return discoverByTags(asg, wanted)
}

// Discover goes by the flags --nodes and --node-group-auto-discovery.
func (f Flags) Discover(asg ASG) Discovery {
	if slices.ContainsFunc(f["nodes"], func(spec string) bool { return strings.HasSuffix(spec, ":"+asg.Name) }) {
		return Discovery{Found: true}
	}
	// The autoscaler merges the tags of all its discovery flags, and wants them all.
	wanted := map[string]string{}
	for _, spec := range f["node-group-auto-discovery"] {
		for tag := range strings.SplitSeq(strings.TrimPrefix(spec, "asg:tag="), ",") {
			key, value, _ := strings.Cut(tag, "=")
			wanted[key] = value
		}
	}
	return discoverByTags(asg, wanted)
}

func discoverByTags(asg ASG, wanted map[string]string) Discovery {
	missing := maps.Clone(wanted)
	maps.DeleteFunc(missing, func(key, want string) bool {
		have, ok := asg.Tags[key]
		return ok && (want == "" || have == want)
	})
	return Discovery{Found: len(wanted) > 0 && len(missing) == 0, MissingTags: missing}
}

// DiscoverySettings lists the values of the flags that say which groups to scale.
func (f Flags) DiscoverySettings() []string {
	return slices.Concat(f["node-group-auto-discovery"], f["nodes"])
}

// DiscoveryUsesVariables reports whether those flags depend on the autoscaler's environment, which nodewake does not read.
func (f Flags) DiscoveryUsesVariables() bool {
	return strings.Contains(strings.Join(f.DiscoverySettings(), ""), "$")
}
