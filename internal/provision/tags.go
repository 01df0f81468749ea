package provision

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// addMissingTags gives the pool's groups the tags of the config and of from. It removes none: someone else may have added them.
func (pl *pool) addMissingTags() {
	failure, wanted := pl.stored.TagFailure, pl.catalog.UserTags
	var lacking []*group
	for _, d := range pl.desired {
		for _, g := range d.owned() {
			if d.size.kept && g.changeable() && g.open() && len(missingTags(g.Nodegroup.Tags, wanted)) > 0 {
				lacking = append(lacking, g)
			}
		}
	}
	switch {
	case len(lacking) == 0:
		pl.stored.TagFailure = Failure{}
	case failure.Request == tagRequest(wanted) && pl.Now.Before(failure.Until):
		pl.plan.Notes = append(pl.plan.Notes, pl.tagsRefused(lacking[0].Nodegroup.Tags))
	default:
		for _, g := range lacking {
			keys := missingTags(g.Nodegroup.Tags, wanted)
			pl.act(&Action{Verb: Tag, Reason: "to give it the tags " + strings.Join(keys, ", "), target: g, tags: wanted})
		}
	}
}

// missingTags lists the keys of the wanted tags that are absent or have another value.
func missingTags(have, want map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(key string) bool {
		value, found := have[key]
		return found && value == want[key]
	})
}

func tagRequest(tags map[string]string) string { return requestID(Tag, fmt.Sprint(tags)) }

// refuseTags backs the pool's tags off after AWS has refused them, and returns what to report.
func (pl *pool) refuseTags(have map[string]string, cause error) Note {
	pl.stored.TagFailure = pl.stored.TagFailure.again(tagRequest(pl.catalog.UserTags), cause.Error(), pl.Now)
	return pl.tagsRefused(have)
}

// tagsRefused is a problem only if the config itself asks for one of the missing tags.
// A role from before tags were copied may not add any, and goes on working without them.
func (pl *pool) tagsRefused(have map[string]string) Note {
	keys := missingTags(have, pl.catalog.UserTags)
	return Note{
		Pool: pl.name, Subject: "tags", Problem: len(missingTags(have, pl.config.Provision.Tags)) > 0, volatile: true,
		Message: fmt.Sprintf("groups lack the tags %s, which AWS refused; the policy of nodewake iam-policy --for provision allows them: %s",
			strings.Join(keys, ", "), pl.stored.TagFailure.Error),
	}
}
