package tagplan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/nodewake/nodewake/internal/cloud"
)

// maxTagsPerCall is the Auto Scaling API's limit.
const maxTagsPerCall = 25

// Tagger is the part of the Auto Scaling API that nodewake writes with.
type Tagger interface {
	CreateOrUpdateTags(context.Context, *autoscaling.CreateOrUpdateTagsInput, ...func(*autoscaling.Options)) (*autoscaling.CreateOrUpdateTagsOutput, error)
	DeleteTags(context.Context, *autoscaling.DeleteTagsInput, ...func(*autoscaling.Options)) (*autoscaling.DeleteTagsOutput, error)
}

// call is one write: it removes keys or sets tags.
type call struct {
	remove []string
	set    map[string]string
}

// calls orders the changes so that the marker covers each of our tags at every moment:
// stale tags go before the marker forgets them, and new ones come after it has claimed them.
func (p *Plan) calls() []call {
	var calls []call
	isMarker := func(key string) bool { return key == MarkerKey }
	for keys := range slices.Chunk(slices.DeleteFunc(slices.Clone(p.Remove), isMarker), maxTagsPerCall) {
		calls = append(calls, call{remove: keys})
	}
	if slices.Contains(p.Remove, MarkerKey) {
		calls = append(calls, call{remove: []string{MarkerKey}})
	}
	if p.claim != "" && p.claim != p.Group.Tags[MarkerKey] {
		calls = append(calls, call{set: map[string]string{MarkerKey: p.claim}})
	}
	for keys := range slices.Chunk(slices.DeleteFunc(slices.Sorted(maps.Keys(p.Set)), isMarker), maxTagsPerCall) {
		values := call{set: map[string]string{}}
		for _, key := range keys {
			values.set[key] = p.Set[key]
		}
		calls = append(calls, values)
	}
	if final := p.Set[MarkerKey]; final != p.claim {
		calls = append(calls, call{set: map[string]string{MarkerKey: final}})
	}
	return calls
}

// Apply makes the plan's changes, and stops at the first that fails.
func (p *Plan) Apply(ctx context.Context, tagger Tagger) error {
	tag := func(key string) asgtypes.Tag {
		return asgtypes.Tag{ResourceId: aws.String(p.Group.ASGName()), ResourceType: aws.String("auto-scaling-group"), Key: &key}
	}
	for _, c := range p.calls() {
		var tags []asgtypes.Tag
		var err error
		if len(c.remove) > 0 {
			// With a value that no longer matched, the tag would be left in place.
			for _, key := range c.remove {
				tags = append(tags, tag(key))
			}
			_, err = tagger.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: tags})
		} else {
			for _, key := range slices.Sorted(maps.Keys(c.set)) {
				t := tag(key)
				// A slash in an instance's tag fails the launch where instance metadata serves tags.
				t.Value, t.PropagateAtLaunch = aws.String(c.set[key]), aws.Bool(false)
				tags = append(tags, t)
			}
			_, err = tagger.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: tags})
		}
		if err != nil {
			return fmt.Errorf("cannot tag its Auto Scaling group: %w", cloud.Named(err))
		}
	}
	return nil
}
