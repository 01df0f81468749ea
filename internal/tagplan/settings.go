package tagplan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// settings holds a hash of each part of a group's definition whose change affects what was learned.
type settings struct {
	stamp

	labels, deviceConfig, taints uint32
}

func settingsOf(g *cloud.Group) settings {
	var taintKeys []string
	for _, taint := range g.DeclaredTaints() {
		taintKeys = append(taintKeys, taint.Key)
	}
	slices.Sort(taintKeys)
	// fmt prints a map in the order of its keys.
	return settings{
		stamp:        stampOf(g),
		labels:       hash(fmt.Sprint(g.DeclaredLabels()), stampBits),
		deviceConfig: hash(fmt.Sprint(nodemodel.DeviceConfig(g)), stampBits),
		taints:       hash(strings.Join(taintKeys, ","), stampBits),
	}
}

func (s *settings) changeTo(next settings) nodemodel.Change {
	return nodemodel.Change{
		InstanceType: s.instanceType != next.instanceType, Launch: s.launch != next.launch,
		Labels: s.labels != next.labels, DeviceConfig: s.deviceConfig != next.deviceConfig,
	}
}

// fields lists the hashes in the order in which they are stored.
func (s *settings) fields() []*uint32 {
	return []*uint32{&s.instanceType, &s.launch, &s.labels, &s.deviceConfig, &s.taints}
}

func (s *settings) String() string {
	var text strings.Builder
	for _, field := range s.fields() {
		text.WriteString(encode(*field, stampDigits))
	}
	return text.String()
}

// read is the reverse of String. It reports whether the text is well formed.
func (s *settings) read(text string) bool {
	if len(text) != len(s.fields())*stampDigits || strings.Trim(text, digits) != "" {
		return false
	}
	for i, field := range s.fields() {
		*field = decode(text[i*stampDigits:][:stampDigits])
	}
	return true
}
