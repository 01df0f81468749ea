package rig

import (
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
)

const (
	maxTagsPerGroup = 50
	maxTagsPerCall  = 25
	maxKeyLength    = 128
	maxValueLength  = 256
)

// asgState is what the proxy must know of an ASG to hold it to AWS's rules.
type asgState struct {
	tags              map[string]string
	min, max, desired int
	// next is what a new instance gets, and launched what each one got. moto
	// forgets the latter when the group changes.
	next       launch
	launched   map[string]Instance
	activities []*element
}

type launch struct {
	templateID, instanceType string
	version                  int64
}

func (r *request) invalid(format string, args ...any) reply {
	code := "ValidationError"
	if r.service == "eks" {
		code = "InvalidParameterException"
	}
	return r.refuse(http.StatusBadRequest, code, format, args...)
}

func (a *AWS) createOrDeleteASG(r *request) reply {
	answer := a.forward(r)
	if !answer.ok() {
		return answer
	}
	a.locked(func() {
		delete(a.asgs, r.ASGs[0])
		if r.Action == "autoscaling:CreateAutoScalingGroup" {
			asg := &asgState{tags: maps.Clone(r.Tags), launched: map[string]Instance{}}
			asg.readSizes(r.Params.Get)
			a.asgs[r.ASGs[0]] = asg
		}
	})
	return answer
}

func (s *asgState) readSizes(field func(name string) string) {
	s.min, _ = strconv.Atoi(field("MinSize"))
	s.max, _ = strconv.Atoi(field("MaxSize"))
	s.desired, _ = strconv.Atoi(field("DesiredCapacity"))
}

func (a *AWS) writeTags(r *request) reply {
	a.tagging.Lock()
	defer a.tagging.Unlock()
	tags := r.tagParams()
	if len(tags) == 0 || len(tags) > maxTagsPerCall {
		return r.invalid("a call takes 1 to %d tags, not %d", maxTagsPerCall, len(tags))
	}
	after := map[string]map[string]string{}
	a.locked(func() {
		for _, name := range r.ASGs {
			if asg := a.asgs[name]; asg != nil {
				after[name] = maps.Clone(asg.tags)
			}
		}
	})

	var effective []tagParam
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
			continue // AWS keeps a tag that is deleted by another value.
		default:
			delete(current, tag.key)
		}
		effective = append(effective, tag)
	}

	if len(effective) == 0 {
		return branch("DeleteTagsResponse").reply()
	}
	if len(effective) < len(tags) {
		r.Body = deleteTagsBody(r.Params, effective)
	}
	answer := a.forward(r)
	a.locked(func() {
		for name, tags := range after {
			if asg := a.asgs[name]; asg != nil && answer.ok() {
				asg.tags = tags
			}
		}
	})
	return answer
}

func deleteTagsBody(original url.Values, tags []tagParam) []byte {
	params := url.Values{"Action": original["Action"], "Version": original["Version"]}
	for i, tag := range tags {
		member := fmt.Sprintf("Tags.member.%d.", i+1)
		params.Set(member+"ResourceId", tag.asg)
		params.Set(member+"Key", tag.key)
	}
	return []byte(params.Encode())
}

func (a *AWS) describeASGs(r *request) reply {
	pageSize := 50
	if r.Params.Has("MaxRecords") {
		pageSize, _ = strconv.Atoi(r.Params.Get("MaxRecords"))
	}
	if pageSize < 1 || pageSize > 100 {
		return r.invalid("MaxRecords must be from 1 to 100")
	}
	if limit := max(pageSize, 50); len(r.ASGs) > limit {
		return r.invalid("%d group names are more than the %d allowed", len(r.ASGs), limit)
	}

	answer := a.forward(r)
	var document element
	if !answer.ok() || xml.Unmarshal(answer.body, &document) != nil {
		return answer
	}
	a.locked(func() {
		for _, group := range document.at("DescribeAutoScalingGroupsResult", "AutoScalingGroups").Children {
			if asg := a.asgs[group.at("AutoScalingGroupName").Text]; asg != nil {
				asg.readSizes(func(name string) string { return group.at(name).Text })
				asg.correctLaunches(group)
			}
		}
	})
	return document.reply()
}

func (s *asgState) correctLaunches(group *element) {
	if s.next.templateID == "" {
		return
	}
	for _, version := range []*element{
		group.at("LaunchTemplate", "Version"),
		group.at("MixedInstancesPolicy", "LaunchTemplate", "LaunchTemplateSpecification", "Version"),
	} {
		if !strings.HasPrefix(version.Text, "$") {
			version.Text = fmt.Sprint(s.next.version)
		}
	}
	if len(group.at("MixedInstancesPolicy").Children) > 0 {
		// AWS gives one or the other; moto gives both.
		group.Children = slices.DeleteFunc(group.Children, func(e *element) bool { return e.XMLName.Local == "LaunchTemplate" })
	}

	zones := group.at("AvailabilityZones").Children
	for _, member := range group.at("Instances").Children {
		id := member.at("InstanceId").Text
		instance, seen := s.launched[id]
		if !seen {
			instance = Instance{ID: id, Type: s.next.instanceType, Zone: zones[len(s.launched)%len(zones)].Text, TemplateVersion: s.next.version}
			s.launched[id] = instance
		}
		member.put(leaf("InstanceType", instance.Type))
		member.put(leaf("AvailabilityZone", instance.Zone))
		member.put(branch("LaunchTemplate", leaf("LaunchTemplateId", s.next.templateID), leaf("Version", fmt.Sprint(instance.TemplateVersion))))
	}
}

func (a *AWS) resizeASG(r *request) reply {
	if r.Action == "autoscaling:SetDesiredCapacity" {
		desired, _ := strconv.Atoi(r.Params.Get("DesiredCapacity"))
		asg, exists := a.asgSnapshot(r.Params.Get("AutoScalingGroupName"))
		if !exists {
			return r.invalid("AutoScalingGroup name not found")
		}
		if desired < asg.min || desired > asg.max {
			return r.invalid("desired capacity %d is outside the group's %d to %d", desired, asg.min, asg.max)
		}
	}
	answer := a.forward(r)
	// Describing takes note of the new sizes and instances.
	input := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: r.Params["AutoScalingGroupName"]}
	for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(a.AutoScaling, input); pages.HasMorePages(); {
		if _, err := pages.NextPage(r.context()); err != nil {
			return r.broken(err)
		}
	}
	return answer
}

// asgSnapshot copies the state; its maps remain the proxy's.
func (a *AWS) asgSnapshot(name string) (asgState, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if asg := a.asgs[name]; asg != nil {
		return *asg, true
	}
	return asgState{}, false
}

func (a *AWS) describeActivities(r *request) reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	activities := branch("Activities")
	for name, asg := range a.asgs {
		if len(r.ASGs) == 0 || r.ASGs[0] == name {
			activities.Children = append(activities.Children, asg.activities...)
		}
	}
	return branch("DescribeScalingActivitiesResponse", branch("DescribeScalingActivitiesResult", activities)).reply()
}

// broken reports a fault of the rig's own, with a status that is not retried.
func (r *request) broken(err error) reply {
	return r.refuse(http.StatusBadRequest, "RigError", "%v", err)
}
