// Package tagplan decides which node-template tags a group should have, and records which of them are nodewake's.
package tagplan

import (
	"maps"
	"slices"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// Plan is what one group's tags should be, and the changes that get them there.
type Plan struct {
	Group *cloud.Group
	// Model is nil if the group could not be read or has no ASG to tag.
	Model *nodemodel.Model
	// Excluded groups are modelled, but have no changes.
	Excluded bool
	// Sources holds each tag that is to be ours, changed or not.
	Sources map[string]nodemodel.Source
	// Set and Remove include the bookkeeping tags, if those change.
	Set     map[string]string
	Remove  []string
	Skipped []Skipped
	// Withheld lists the tags that are left out on purpose.
	Withheld []Withheld
	// Err is a failure to read or write the group. There may be changes all the same.
	Err error
	// Inherited is set if the learned values come from a relative, and are not yet stored with this group.
	Inherited bool
	// Applied is set once the changes have been written.
	Applied bool

	// claim is the marker to write before the values. Unlike the final one, it does not call a tag
	// learned while the tag still holds a derived value.
	claim string
}

// Skipped is a tag that does not fit or cannot be written.
type Skipped struct {
	Key   string    `json:"key"`
	Cause SkipCause `json:"-"`
	// Reason is the cause in words.
	Reason string `json:"reason"`
}

// SkipCause is why a tag is skipped.
type SkipCause int

// The causes.
const (
	// Invalid means that the tag's key or value cannot be written.
	Invalid SkipCause = iota
	// NoRoom means that the ASG has as many tags as it can hold.
	NoRoom
	// SecondEffect means that the group has another taint with the same key.
	SecondEffect
)

// IsBookkeeping reports whether a tag is one that nodewake writes for itself: the marker, or a part of the record.
func IsBookkeeping(tag string) bool { return tag == MarkerKey || isRecord(tag) }

// Changes counts the tags that the plan sets or removes, without the bookkeeping tags.
func (p *Plan) Changes() int {
	return len(slices.DeleteFunc(slices.Concat(slices.Collect(maps.Keys(p.Set)), p.Remove), IsBookkeeping))
}

// After returns the ASG's tags as the plan leaves them.
func (p *Plan) After() map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, p.Group.Tags)
	for _, key := range p.Remove {
		delete(tags, key)
	}
	maps.Copy(tags, p.Set)
	return tags
}

// Tags returns the ASG's tags as they are now.
func (p *Plan) Tags() map[string]string {
	if p.Applied {
		return p.After()
	}
	return p.Group.Tags
}
