package registrar

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
)

const timeoutSeconds = 5

var (
	labelled    = exists(routing.PoolLabel)
	unlabelled  = opposite(labelled)
	notOptedOut = opposite(in(routing.PoolLabel, config.NoPool))
)

// target is the pods that one entry is for. All of its parts must hold.
type target struct {
	name             string
	namespaces, pods []requirement
	conditions       []condition
}

type condition struct {
	name string
	cel  cel
}

// newIntent works out the entries for a config. A config too large for exact entries gets
// wider ones, which cost reviews and change no outcome.
func newIntent(cfg *config.Config, options *Options) intent {
	byLabel := slices.Concat(entries{options.probeEntry()}, options.routingEntries(admissionv1.Ignore,
		target{name: registration.PodLabelTarget, pods: []requirement{labelled, notOptedOut}},
		target{name: "namespace-label", pods: []requirement{unlabelled}, namespaces: []requirement{labelled, notOptedOut}},
	))
	closed := options.routingEntries(admissionv1.Fail, closedTargets(cfg)...)
	if !slices.Concat(byLabel, closed).fit() {
		options.Log.Error("the pools are too large to match exactly, so failurePolicy Fail is not applied")
		closed = nil
	}

	matching := options.routingEntries(admissionv1.Ignore, matchTargets(cfg)...)
	if !slices.Concat(byLabel, matching, closed).fit() {
		options.Log.Warn("the pools are too large for the API server to match, so every pod will be reviewed")
		matching = options.routingEntries(admissionv1.Ignore, unlabelledTarget("match"))
	}
	all := slices.Concat(byLabel, matching, closed)
	return intent{open: slices.Concat(byLabel, matching), all: all, digest: all.digest()}
}

func unlabelledTarget(name string, conditions ...condition) target {
	return target{name: name, pods: []requirement{unlabelled}, namespaces: []requirement{unlabelled}, conditions: conditions}
}

// matchTargets covers the pods that no label routes. CEL cannot see a namespace's labels,
// so each distinct namespaceSelector takes an entry of its own. Those leave out what the
// first entry has sent already.
func matchTargets(cfg *config.Config) []target {
	type group struct {
		namespaces []requirement
		matches    []config.Match
		pools      []string
	}
	groups := []*group{{}}
	bySelector := map[string]*group{fmt.Sprint([]requirement(nil)): groups[0]}
	for _, pool := range cfg.Pools {
		for _, match := range pool.Match {
			namespaces := namespacesOf(&match)
			key := fmt.Sprint(namespaces)
			if bySelector[key] == nil {
				bySelector[key] = &group{namespaces: namespaces}
				groups = append(groups, bySelector[key])
			}
			bySelector[key].matches = append(bySelector[key].matches, match)
			bySelector[key].pools = append(bySelector[key].pools, pool.Name)
		}
	}

	// A pod that is too large for the conditions is reviewed. That test comes first, so the costly ones do not run.
	large := tooLarge(cfg.Pools)
	anywhere := anyOf(large, mayMatch(groups[0].matches))
	targets := []target{unlabelledTarget("match", condition{"may-match", orRouted(anywhere)})}
	for i, g := range groups[1:] {
		// Naming the pools keeps this entry from repeating the review of a pod that the first entry routed elsewhere.
		routedHere := celf(`%s in %s`, routedPool, slices.Compact(g.pools))
		mayMatchHere := anyOf(routedHere, large, mayMatch(g.matches))
		t := unlabelledTarget(fmt.Sprintf("namespace-selector-%d", i+1), condition{"may-match", mayMatchHere})
		t.namespaces = append(t.namespaces, g.namespaces...)
		if len(anywhere)*len(groups) <= maxRepeated {
			t.conditions = append(t.conditions, condition{"not-sent-already", anyOf(routedHere, not(anywhere))})
		}
		targets = append(targets, t)
	}
	return targets
}

// orRouted widens a condition for second reviews. An entry that gives no first review needs none.
func orRouted(first cel) cel {
	if first == never {
		return never
	}
	return anyOf(routed, first)
}

func namespacesOf(match *config.Match) []requirement {
	if match.NamespaceSelector == nil {
		return nil
	}
	return requirementsOf(&match.NamespaceSelector.LabelSelector)
}

// closedTargets covers the pods of pools that fail closed. These entries come last and skip
// a pod that has been routed, so they are only called when an entry before them has failed.
// Where it cannot be told whether an earlier pool takes a pod, the pod is left out: no other
// pool's pod may ever be refused.
func closedTargets(cfg *config.Config) []target {
	if cfg.Mode != config.Enforce {
		return nil
	}
	var names []string
	var elsewhere []requirement
	var run []config.Match
	taken := never
	// First match wins, so build the condition from the last pool back. Neighbours with one policy form a run, which is one term.
	for i, pool := range slices.Backward(cfg.Pools) {
		if pool.FailurePolicy == config.Fail {
			names = append(names, pool.Name)
		}
		for _, match := range pool.Match {
			if namespaces := namespacesOf(&match); namespaces == nil {
				run = append(run, match)
			} else if names != nil {
				elsewhere = append(elsewhere, opposite(namespaces[0]))
			}
		}
		switch {
		case i > 0 && cfg.Pools[i-1].FailurePolicy == pool.FailurePolicy:
		case pool.FailurePolicy == config.Fail:
			taken, run = anyOf(mayMatch(run), taken), nil
		default:
			taken, run = allOf(not(mayMatch(run)), taken), nil
		}
	}
	if names == nil {
		return nil
	}

	chosen, notSystem := in(routing.PoolLabel, names...), opposite(in(corev1.LabelMetadataName, metav1.NamespaceSystem))
	unrouted := condition{"not-routed-yet", not(routed)}
	noLabel := condition{"no-pool-label", celf(`%s[?%s].orValue("") == ""`, podLabels, routing.PoolLabel)}
	return []target{
		{name: registration.PodLabelTarget, pods: []requirement{chosen}, namespaces: []requirement{notSystem}, conditions: []condition{unrouted}},
		{name: "namespace-label", namespaces: []requirement{notSystem, chosen}, conditions: []condition{unrouted, noLabel}},
		{
			name: "match", namespaces: append(elsewhere, notSystem, unlabelled),
			conditions: []condition{unrouted, noLabel, {"matches", allOf(not(tooLarge(cfg.Pools)), taken)}},
		},
	}
}

// routingEntries adds routing's exemptions to the targets, and drops those that no pod is in.
func (o *Options) routingEntries(policy admissionv1.FailurePolicyType, targets ...target) entries {
	var all entries
	for _, t := range targets {
		if slices.ContainsFunc(t.conditions, func(c condition) bool { return c.cel == never }) {
			continue
		}
		eligible := notExempt
		if policy == admissionv1.Ignore {
			eligible = orRouted(notExempt)
		}
		t.conditions = append([]condition{{"not-exempt", eligible}}, t.conditions...)
		t.pods = append(t.pods, opposite(in(routing.AppLabel, routing.OwnApp)), opposite(exists(routing.FargateLabel)))
		if routing.ExemptsNamespace(o.Namespace) {
			t.namespaces = append(t.namespaces, opposite(in(corev1.LabelMetadataName, o.Namespace)))
		}
		all = append(all, o.entry(policy, t))
	}
	return all
}

func (o *Options) probeEntry() admissionv1.MutatingWebhook {
	probePods := []requirement{exists(registration.ProbeLabel), in(routing.AppLabel, routing.OwnApp)}
	return o.entry(admissionv1.Ignore, target{name: registration.ProbeTarget, pods: probePods})
}

// entry sets every field that the API server would default, so that it reads back as written.
func (o *Options) entry(policy admissionv1.FailurePolicyType, t target) admissionv1.MutatingWebhook {
	entry := admissionv1.MutatingWebhook{
		Name:         t.name + registration.FailOpenSuffix,
		ClientConfig: o.Endpoint.client,
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule: admissionv1.Rule{
				APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"},
				Scope: new(admissionv1.NamespacedScope),
			},
		}},
		NamespaceSelector:       &metav1.LabelSelector{MatchExpressions: t.namespaces},
		ObjectSelector:          &metav1.LabelSelector{MatchExpressions: t.pods},
		FailurePolicy:           &policy,
		MatchPolicy:             new(admissionv1.Equivalent),
		SideEffects:             new(admissionv1.SideEffectClassNone),
		TimeoutSeconds:          new(int32(timeoutSeconds)),
		AdmissionReviewVersions: []string{"v1"},
		// A later webhook may change the pod so that its pin is wrong.
		ReinvocationPolicy: new(admissionv1.IfNeededReinvocationPolicy),
	}
	if policy == admissionv1.Fail {
		entry.Name = t.name + registration.FailClosedSuffix
		// The entry that fails open gives the second review, even if its first call failed.
		entry.ReinvocationPolicy = new(admissionv1.NeverReinvocationPolicy)
	}
	for _, c := range t.conditions {
		if c.cel != always {
			entry.MatchConditions = append(entry.MatchConditions, admissionv1.MatchCondition{Name: c.name, Expression: string(c.cel)})
		}
	}
	return entry
}
