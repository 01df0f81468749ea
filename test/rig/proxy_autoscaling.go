package rig

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// asgState is an Auto Scaling group. moto holds only its settings, with a size of 0.
type asgState struct {
	name string
	// settings is moto's description of the group.
	settings          []byte
	zones             []string
	spot              bool
	tags              map[string]string
	min, max, desired int

	// next is what a new instance gets.
	next     launch
	launches Launches
	pending  []*pendingLaunch
	// members are the running instances, oldest first. launched has the terminated ones too, by id.
	members    []*LaunchedInstance
	launched   map[string]*LaunchedInstance
	activities []*activity
}

type launch struct {
	templateID, instanceType string
	version                  int64
}

func (a *AWS) addASG(r *request) reply {
	asg := &asgState{name: r.ASGs[0], tags: maps.Clone(r.Tags), launches: a.launches, launched: map[string]*LaunchedInstance{}}
	if err := asg.resize(r.Params); err != nil {
		return r.invalid("%v", err)
	}
	for subnet := range strings.SplitSeq(r.Params.Get("VPCZoneIdentifier"), ",") {
		for zone, id := range a.Subnets {
			if id == subnet {
				asg.zones = append(asg.zones, zone)
			}
		}
	}
	if len(asg.zones) == 0 {
		return r.invalid("the group needs a subnet of the cluster")
	}
	answer, settings := a.writeSettings(r)
	if answer.ok() {
		asg.settings = settings
		a.locked(func() { a.asgs[asg.name] = asg })
	}
	return answer
}

// writeSettings passes a write to moto with a size of 0, and reads the group back.
func (a *AWS) writeSettings(r *request) (answer reply, settings []byte) {
	params := maps.Clone(r.Params)
	params.Set("MinSize", "0")
	params.Set("DesiredCapacity", "0")
	write, read := *r, *r
	write.Body = []byte(params.Encode())
	if answer = a.forward(&write); !answer.ok() {
		return answer, nil
	}
	read.Body = []byte(url.Values{
		"Action": {"DescribeAutoScalingGroups"}, "Version": params["Version"], "AutoScalingGroupNames.member.1": r.ASGs[:1],
	}.Encode())
	var document element
	if err := xml.Unmarshal(a.moto.forward(a.Account, &read).body, &document); err != nil {
		return r.broken(err), nil
	}
	return answer, document.at("DescribeAutoScalingGroupsResult", "AutoScalingGroups", "member").reply().body
}

// forwardASGChange handles a write that changes a group's settings.
func (a *AWS) forwardASGChange(r *request) reply {
	answer, settings := a.writeSettings(r)
	if answer.ok() {
		if err := a.editASG(r.ASGs[0], func(asg *asgState) { asg.settings = settings }); err != nil {
			return r.invalid("%v", err)
		}
	}
	return answer
}

func (a *AWS) deleteASG(r *request) reply {
	answer := a.forward(r)
	a.mu.Lock()
	defer a.mu.Unlock()
	if asg := a.asgs[r.ASGs[0]]; asg != nil && answer.ok() {
		asg.desired = 0
		a.scaleToDesired(asg)
		delete(a.asgs, asg.name)
	}
	return answer
}

// resize takes the sizes that a call names. Without a desired size, new bounds move the old one.
func (s *asgState) resize(params url.Values) error {
	size := func(name string, otherwise int) int {
		if value, err := strconv.Atoi(params.Get(name)); err == nil {
			return value
		}
		return otherwise
	}
	minimum, maximum := size("MinSize", s.min), size("MaxSize", s.max)
	desired := size("DesiredCapacity", min(max(s.desired, minimum), maximum))
	if desired < minimum || desired > maximum {
		return fmt.Errorf("desired capacity %d is outside the group's %d to %d", desired, minimum, maximum)
	}
	s.min, s.max, s.desired = minimum, maximum, desired
	return nil
}

func (a *AWS) resizeASG(r *request) reply {
	if r.Action == "autoscaling:UpdateAutoScalingGroup" {
		if answer := a.forwardASGChange(r); !answer.ok() {
			return answer
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	asg := a.asgs[r.Params.Get("AutoScalingGroupName")]
	if asg == nil {
		return r.invalid("AutoScalingGroup name not found")
	}
	if err := asg.resize(r.Params); err != nil {
		return r.invalid("%v", err)
	}
	a.scaleToDesired(asg)
	return r.result()
}

func (a *AWS) terminateInstance(r *request) reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, asg := range a.asgs {
		instance := asg.launched[r.Params.Get("InstanceId")]
		if instance == nil || !instance.TerminatedAt.IsZero() {
			continue
		}
		if r.Params.Get("ShouldDecrementDesiredCapacity") == "true" {
			if asg.desired == asg.min {
				return r.invalid("terminating the instance without a replacement would violate the group's minimum size")
			}
			asg.desired--
		}
		termination := a.terminate(asg, instance)
		a.scaleToDesired(asg)
		return r.result(termination.element("Activity", time.Now()))
	}
	return r.invalid("Instance Id not found - No managed instance found for instance ID: %s", r.Params.Get("InstanceId"))
}

func (a *AWS) describeASGs(r *request) reply {
	pageSize, err := strconv.Atoi(cmp.Or(r.Params.Get("MaxRecords"), "50"))
	if err != nil || pageSize < 1 || pageSize > 100 {
		return r.invalid("MaxRecords must be from 1 to 100")
	}
	if limit := max(pageSize, 50); len(r.ASGs) > limit {
		return r.invalid("%d group names are more than the %d allowed", len(r.ASGs), limit)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	filters := r.filters()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(a.asgs)), func(name string) bool {
		return len(r.ASGs) > 0 && !slices.Contains(r.ASGs, name) ||
			slices.ContainsFunc(filters, func(f filter) bool { return !a.asgs[name].matches(f) })
	})
	page, result := paginate(r, names, pageSize)
	groups := branch("AutoScalingGroups")
	for _, name := range page {
		group, err := a.asgs[name].describe()
		if err != nil {
			return r.broken(err)
		}
		groups.Children = append(groups.Children, group)
	}
	return r.result(append(result, groups)...)
}

// describe lays the group's state over moto's description.
func (s *asgState) describe() (*element, error) {
	group := &element{}
	if err := xml.Unmarshal(s.settings, group); err != nil {
		return nil, err
	}
	group.put(leaf("MinSize", fmt.Sprint(s.min)))
	group.put(leaf("MaxSize", fmt.Sprint(s.max)))
	group.put(leaf("DesiredCapacity", fmt.Sprint(s.desired)))
	group.put(s.describeTags())
	group.put(s.describeInstances())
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
	return group, nil
}

func (s *asgState) describeInstances() *element {
	described := branch("Instances")
	for _, instance := range s.members {
		member := branch("member",
			leaf("InstanceId", instance.ID), leaf("InstanceType", instance.Type), leaf("AvailabilityZone", instance.Zone),
			leaf("LifecycleState", "InService"), leaf("HealthStatus", "Healthy"), leaf("ProtectedFromScaleIn", "false"))
		if time.Now().Before(instance.inServiceAt) {
			member.put(leaf("LifecycleState", "Pending"))
		}
		if s.next.templateID == "" {
			member.put(leaf("LaunchConfigurationName", s.name))
		} else {
			member.put(branch("LaunchTemplate",
				leaf("LaunchTemplateId", s.next.templateID), leaf("Version", fmt.Sprint(instance.TemplateVersion))))
		}
		described.Children = append(described.Children, member)
	}
	return described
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
