package tagplan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// maxTagsPerCall is the Auto Scaling API's limit.
const maxTagsPerCall = 25

// Tagger is the part of the Auto Scaling API that nodewake writes with.
type Tagger interface {
	CreateOrUpdateTags(context.Context, *autoscaling.CreateOrUpdateTagsInput,
		...func(*autoscaling.Options)) (*autoscaling.CreateOrUpdateTagsOutput, error)
	DeleteTags(context.Context, *autoscaling.DeleteTagsInput, ...func(*autoscaling.Options)) (*autoscaling.DeleteTagsOutput, error)
}

// call is one write: it removes keys or sets tags.
type call struct {
	remove []string
	set    map[string]string
}

// calls orders the changes so that a pass can be killed between any two calls. The record is written before
// the tags that follow from it. Stale tags go before the marker forgets them, and new ones come after it has claimed them.
func (p *Plan) calls() []call {
	var record, learnedTraits, values []string
	// A marker that cannot be read leads to no changes.
	owned, _ := readMarker(p.Group.Tags)
	for _, tag := range slices.Sorted(maps.Keys(p.Set)) {
		switch key, _ := autoscaler.ParseKey(tag); {
		case isRecord(tag):
			record = append(record, tag)
		case key.Kind != autoscaler.Resource && p.Sources[tag] == nodemodel.Learned && owned.ownership(tag) == learned:
			learnedTraits = append(learnedTraits, tag)
		case tag != MarkerKey:
			values = append(values, tag)
		}
	}
	// The record holds the fingerprints of learned labels and taints, so a new value goes in the same call.
	record = append(record, learnedTraits...)
	calls := slices.Concat(p.writes(record), p.removals())
	if !p.hasRoomFor(record) {
		calls = slices.Concat(p.removals(), p.writes(record))
	}
	if p.claim != "" && p.claim != p.Group.Tags[MarkerKey] {
		calls = append(calls, call{set: map[string]string{MarkerKey: p.claim}})
	}
	calls = append(calls, p.writes(values)...)
	if final := p.Set[MarkerKey]; final != p.claim {
		calls = append(calls, call{set: map[string]string{MarkerKey: final}})
	}
	return calls
}

// removals removes the bookkeeping tags last.
func (p *Plan) removals() []call {
	var calls []call
	for _, bookkeeping := range []bool{false, true} {
		tags := slices.DeleteFunc(slices.Clone(p.Remove), func(tag string) bool { return IsBookkeeping(tag) != bookkeeping })
		for chunk := range slices.Chunk(tags, maxTagsPerCall) {
			calls = append(calls, call{remove: chunk})
		}
	}
	return calls
}

func (p *Plan) writes(tags []string) []call {
	var calls []call
	for chunk := range slices.Chunk(tags, maxTagsPerCall) {
		values := map[string]string{}
		for _, tag := range chunk {
			values[tag] = p.Set[tag]
		}
		calls = append(calls, call{set: values})
	}
	return calls
}

// hasRoomFor reports whether the tags can be written before anything is removed.
func (p *Plan) hasRoomFor(tags []string) bool {
	all := sets.KeySet(p.Group.Tags).Insert(tags...).UnsortedList()
	return len(slices.DeleteFunc(all, isReservedByAWS)) <= maxTags
}

// Apply makes the plan's changes, and stops at the first that fails.
func (p *Plan) Apply(ctx context.Context, tagger Tagger) error {
	for _, c := range p.calls() {
		if err := c.send(ctx, tagger, p.Group.ASGName()); err != nil {
			return fmt.Errorf("cannot tag its Auto Scaling group: %w", cloud.Named(err))
		}
	}
	return nil
}

func (c call) send(ctx context.Context, tagger Tagger, asg string) error {
	tagOf := func(key string) asgtypes.Tag {
		return asgtypes.Tag{ResourceId: &asg, ResourceType: aws.String("auto-scaling-group"), Key: &key}
	}
	var tags []asgtypes.Tag
	if len(c.remove) > 0 {
		// No value is sent: with one that no longer matched, the tag would be left in place.
		for _, key := range c.remove {
			tags = append(tags, tagOf(key))
		}
		_, err := tagger.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: tags})
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(c.set)) {
		tag := tagOf(key)
		// A slash in an instance's tag fails the launch where instance metadata serves tags.
		tag.Value, tag.PropagateAtLaunch = aws.String(c.set[key]), aws.Bool(false)
		tags = append(tags, tag)
	}
	_, err := tagger.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tags})
	return err
}
