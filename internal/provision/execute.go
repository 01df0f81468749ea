package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
)

// maxAttempts is how often a call is made with no effect before that is reported. EKS refuses a change
// while it makes another, and accepts an update that may fail later. Neither is worth a report at first.
const maxAttempts = 3

// execute makes the plan's calls one by one, and records what came of each in the plan and the state.
func (p *planner) execute(call func(*Action) error, announce func(*Action)) {
	created, full, tagsRefused := 0, false, map[string]bool{}
	for _, a := range p.plan.Actions {
		if a.Held == "" && a.Verb == Create && full {
			a.Held = p.state.Full.String()
		}
		if a.Held != "" || a.Verb == Tag && tagsRefused[a.Pool] {
			continue
		}
		refuseTags := func(have map[string]string, cause error) {
			if !tagsRefused[a.Pool] {
				tagsRefused[a.Pool] = true
				p.plan.Notes = append(p.plan.Notes, p.pool(a.Pool).refuseTags(have, cause))
			}
		}
		switch err := p.attempt(a, call, refuseTags); {
		case errors.Is(err, context.Canceled):
			return
		case err == nil:
			a.Done = true
			announce(a)
			if a.Verb == Create {
				created++
			}
		case a.Verb == Tag:
			refuseTags(a.target.Nodegroup.Tags, err)
		case errors.Is(err, errOvertaken), cloud.HasCode(err, codeInUse):
			a.Overtaken = true
		case a.Verb == Create && cloud.HasCode(err, "ResourceLimitExceededException"):
			full, p.state.Full = true, Full{Groups: len(p.Groups) + created, Until: p.Now.Add(quotaBackoff)}
			a.Held = p.state.Full.String()
		default:
			a.Error = err.Error()
			// Error texts hold request IDs and the like, so it is the request that makes a failure new.
			if p.state.Failures[a.Group].Request != a.request {
				announce(a)
			}
			p.state.fail(a.Group, a.request, a.Error, p.Now)
		}
	}
	// A note stands for the tags that were refused.
	p.plan.Actions = slices.DeleteFunc(p.plan.Actions, func(a *Action) bool { return a.Verb == Tag && !a.Done })
}

// attempt makes a call, unless the same call has had no effect too often.
func (p *planner) attempt(a *Action, call func(*Action) error, refuseTags func(have map[string]string, cause error)) error {
	if a.Verb == Tag {
		return call(a)
	}
	earlier := p.state.Attempts[a.Group]
	if earlier.Request != a.request {
		earlier = Attempts{Request: a.request}
	}
	if earlier.Count >= maxAttempts {
		// One more attempt follows each back-off.
		earlier.Count--
		p.state.Attempts[a.Group] = earlier
		return fmt.Errorf("repeated attempts have had no effect; the last: %s", earlier.Outcome)
	}
	err := call(a)
	if a.Verb == Create {
		err = p.createWithFewerTags(a, err, call, refuseTags)
	}
	switch {
	case cloud.HasCode(err, codeInUse):
		earlier.Outcome = err.Error()
	case err == nil && a.Verb != Create && a.Verb != Delete:
		earlier.Outcome = fmt.Sprintf("EKS accepted the update, and the group is as before; see aws eks describe-update --name %s "+
			"--nodegroup-name %s --update-id %s", a.target.Cluster, a.Group, a.updateID)
	default:
		return err
	}
	earlier.Count++
	p.state.Attempts[a.Group] = earlier
	return err
}

// createWithFewerTags repeats a creation that was denied: first without from's tags, and then without the config's too.
func (p *planner) createWithFewerTags(a *Action, err error, call func(*Action) error, refuseTags func(map[string]string, error)) error {
	if !cloud.IsDenied(err) {
		return err
	}
	own := catalog.Tags(a.spec.Cluster, a.Pool)
	for _, tags := range []map[string]string{labels.Merge(p.pool(a.Pool).config.Provision.Tags, own), own} {
		if len(tags) == len(a.tags) {
			continue
		}
		a.tags = tags
		if again := call(a); again == nil {
			refuseTags(tags, err)
			return nil
		} else if !cloud.IsDenied(again) {
			return again
		}
	}
	return err
}
