package rig

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// Call is one request that reached [AWS.URL]. A retry is another call.
type Call struct {
	// Number counts from 1, since the last [AWS.ResetCalls].
	Number int
	// Action is the IAM name, such as "autoscaling:CreateOrUpdateTags".
	Action string
	// Params holds the parameters; those of an EKS write are JSON in Body.
	Params url.Values
	Body   []byte
	// NodeGroups and ASGs are what the call names, directly or through the other.
	NodeGroups, ASGs []string
	// Tags are those that the call writes or deletes.
	Tags map[string]string
	// ResourceTags are those that the first of ASGs had before the call or, in a call to EKS, the node group.
	ResourceTags map[string]string
}

// IsWrite reports whether the call would change something.
func (c Call) IsWrite() bool {
	return !slices.ContainsFunc([]string{":Describe", ":List", ":Get"}, func(verb string) bool { return strings.Contains(c.Action, verb) })
}

// Matches reports whether the action fits a glob such as "ec2:*". An empty
// glob fits all.
func (c Call) Matches(action string) bool {
	matched, _ := path.Match(action, c.Action)
	return matched || action == ""
}

// Failure is a way in which AWS turns a call down.
type Failure int

// The SDK retries all of these but the denials and InUse.
const (
	NoFailure Failure = iota
	Throttled
	Contention
	Denied
	// DeniedBySCP is an explicit deny in a service control policy.
	DeniedBySCP
	// DeniedPassRole allows the call itself, and refuses iam:PassRole on the node role.
	DeniedPassRole
	Unavailable
	// InUse is how EKS refuses to change a node group that it is already changing.
	InUse
)

func (f Failure) reply(r *request) reply {
	type refusal struct {
		status int
		code   string
	}
	throttled, denied := refusal{http.StatusBadRequest, "Throttling"}, refusal{http.StatusForbidden, "AccessDenied"}
	switch r.service {
	case "eks", "servicequotas":
		throttled, denied.code = refusal{http.StatusTooManyRequests, "TooManyRequestsException"}, "AccessDeniedException"
	case "ec2":
		throttled, denied.code = refusal{http.StatusServiceUnavailable, "RequestLimitExceeded"}, "UnauthorizedOperation"
	}
	chosen := map[Failure]refusal{
		Throttled:      throttled,
		Denied:         denied,
		DeniedBySCP:    denied,
		DeniedPassRole: denied,
		Contention:     {http.StatusInternalServerError, "ResourceContention"},
		Unavailable:    {http.StatusServiceUnavailable, "ServiceUnavailable"},
		InUse:          {http.StatusConflict, "ResourceInUseException"},
	}[f]
	return r.refuse(chosen.status, chosen.code, "%s", f.message(r))
}

// message words a denial as AWS does: it names the caller, the action, the resource and the type of policy.
func (f Failure) message(r *request) string {
	action, resource := r.Action, "*"
	if len(r.NodeGroups) > 0 {
		resource = "arn:aws:" + r.service + ":" + r.region + ":123456789012:nodegroup/" + r.NodeGroups[0]
	}
	if f == DeniedPassRole {
		action, resource = "iam:PassRole", "arn:aws:iam::123456789012:role/node"
	}
	refused := "User: arn:aws:sts::123456789012:assumed-role/nodewake/test is not authorized to perform: " +
		action + " on resource: " + resource
	if r.service == "ec2" {
		refused = "You are not authorized to perform this operation. " + refused
	}
	switch f {
	case Denied, DeniedPassRole:
		return refused + " because no identity-based policy allows the " + action + " action"
	case DeniedBySCP:
		return refused + " with an explicit deny in a service control policy"
	default:
		return "injected by the test"
	}
}

// Fault delays calls, fails them, or both.
type Fault struct {
	// Action is a glob of IAM names, and Group the name of a node group or an
	// ASG. Left empty, they match every call.
	Action, Group string
	Latency       time.Duration
	Failure       Failure
	// Times limits the fault to that many calls; 0 is no limit.
	Times int
}

type activeFault struct {
	Fault
	hits int
}

func (f *activeFault) hit(call Call) bool {
	inGroup := f.Group == "" || slices.Contains(call.NodeGroups, f.Group) || slices.Contains(call.ASGs, f.Group)
	if !inGroup || !call.Matches(f.Action) || (f.Times > 0 && f.hits == f.Times) {
		return false
	}
	f.hits++
	return true
}

type recorder struct {
	mu     sync.Mutex
	calls  []Call
	faults []*activeFault
	hook   func(Call) Failure
}

// Inject starts a fault, and returns a function that ends it.
func (r *recorder) Inject(fault Fault) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	active := &activeFault{Fault: fault}
	r.faults = append(r.faults, active)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.faults = slices.DeleteFunc(r.faults, func(f *activeFault) bool { return f == active })
	}
}

// BeforeCall sets, or with nil clears, a hook that runs before each call takes
// effect and may fail it. It runs concurrently if the calls do, and may use the
// account's helpers. A call goes through even if the hook kills its caller.
func (r *recorder) BeforeCall(hook func(Call) Failure) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hook = hook
}

// Calls returns the calls that match an action glob, failed ones included.
func (r *recorder) Calls(action string) []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c Call) bool { return !c.Matches(action) })
}

// Writes returns the calls that would change something.
func (r *recorder) Writes() []Call {
	return slices.DeleteFunc(r.Calls("*"), func(c Call) bool { return !c.IsWrite() })
}

// ResetCalls forgets the calls made so far.
func (r *recorder) ResetCalls() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = nil
}

func (r *recorder) record(ctx context.Context, call Call) (failure Failure) {
	var latency time.Duration
	r.mu.Lock()
	call.Number = len(r.calls) + 1
	r.calls = append(r.calls, call)
	for _, fault := range r.faults {
		if fault.hit(call) {
			latency, failure = latency+fault.Latency, max(failure, fault.Failure)
		}
	}
	hook := r.hook
	r.mu.Unlock()

	select {
	case <-time.After(latency):
	case <-ctx.Done():
	}
	if hook != nil {
		failure = max(failure, hook(call))
	}
	return failure
}

// identifyGroups completes what a call says about its groups.
func (a *AWS) identifyGroups(call *Call) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if id := call.Params.Get("InstanceId"); id != "" {
		for name, asg := range a.asgs {
			if _, member := asg.launched[id]; member {
				call.ASGs = append(call.ASGs, name)
			}
		}
	}
	named := call.NodeGroups
	for i, name := range call.ASGs {
		if asg := a.asgs[name]; asg != nil {
			if group := asg.tags[nodeGroupTag]; group != "" {
				call.NodeGroups = append(call.NodeGroups, group)
			}
			if i == 0 {
				call.ResourceTags = maps.Clone(asg.tags)
			}
		}
	}
	for _, name := range named {
		if group := a.nodeGroups[name]; group != nil {
			call.ASGs, call.ResourceTags = append(call.ASGs, group.asg), group.input.Tags
		}
	}
}
