package rig

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxTagsPerGroup = 50
	maxTagsPerCall  = 25
	maxKeyLength    = 128
	maxValueLength  = 256
)

// writeTags changes all the tags of a call, or none if one breaks a limit.
func (a *AWS) writeTags(r *request) reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	tags := r.tagParams()
	if len(tags) == 0 || len(tags) > maxTagsPerCall {
		return r.invalid("a call takes 1 to %d tags, not %d", maxTagsPerCall, len(tags))
	}
	after := map[string]map[string]string{}
	for _, name := range r.ASGs {
		if asg := a.asgs[name]; asg != nil {
			after[name] = maps.Clone(asg.tags)
		}
	}

	for _, tag := range tags {
		current, exists := after[tag.asg]
		switch keyLength := utf8.RuneCountInString(tag.key); {
		case tag.resourceType != "auto-scaling-group":
			return r.invalid("the resource type must be auto-scaling-group")
		case !exists:
			return r.invalid("AutoScalingGroup name not found - %s", tag.asg)
		case keyLength == 0 || keyLength > maxKeyLength || utf8.RuneCountInString(tag.value) > maxValueLength:
			return r.invalid("tag %q: a key has 1 to %d characters and a value at most %d", tag.key, maxKeyLength, maxValueLength)
		case strings.HasPrefix(tag.key, "aws:"):
			return r.invalid("tag %q: the prefix aws: is reserved", tag.key)
		case r.Action == "autoscaling:CreateOrUpdateTags":
			current[tag.key] = tag.value
			if len(current) > maxTagsPerGroup {
				return r.refuse(http.StatusBadRequest, "LimitExceeded", "a group holds at most %d tags", maxTagsPerGroup)
			}
		case tag.hasValue && tag.value != current[tag.key]:
			// AWS keeps a tag that is deleted by another value.
		default:
			delete(current, tag.key)
		}
	}

	for name, tags := range after {
		a.asgs[name].tags = tags
	}
	return r.result()
}

func (s *asgState) describeTags() *element {
	described := branch("Tags")
	for _, key := range slices.Sorted(maps.Keys(s.tags)) {
		described.Children = append(described.Children, branch("member",
			leaf("ResourceId", s.name), leaf("ResourceType", "auto-scaling-group"),
			leaf("Key", key), leaf("Value", s.tags[key]), leaf("PropagateAtLaunch", "false")))
	}
	return described
}

func (s *asgState) matches(filter filter) bool {
	for key, value := range s.tags {
		if filter.name == "tag-key" && slices.Contains(filter.values, key) ||
			(filter.name == "tag-value" || filter.name == "tag:"+key) && slices.Contains(filter.values, value) {
			return true
		}
	}
	return false
}
