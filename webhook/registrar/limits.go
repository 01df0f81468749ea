package registrar

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/nodewake/nodewake/internal/config"
)

// The API server stops a condition at a cost of 1,000,000 and an entry's conditions at
// 2,500,000, and then treats the call as failed. It also refuses an expression of 100,000
// characters, and etcd an object of 1.5 MiB.
const (
	// scanBudget is for looking through resources, the only cost that grows with the pod.
	// What remains covers the rest of the longest expression.
	scanBudget    = 700_000
	maxExpression = 90_000
	// maxEntriesSize leaves room for CA bundles and managedFields.
	maxEntriesSize = 512 << 10
	maxEntries     = 128
	// maxRepeated bounds the text that entries repeat to keep a pod from a second review.
	// Past it, compiling the conditions costs the API server more than those reviews would.
	maxRepeated = 64 << 10

	// The most names in a container's requests, or limits, that CEL looks through, and the longest.
	maxResources, maxName = 12, 63
	// CEL charges for strings by tens of characters.
	nameCost = maxName/10 + 1
	// scanCost is charged for each name besides the tests on it.
	scanCost = 25
)

// tooLarge holds for a pod whose resources the conditions could not afford to look through.
func tooLarge(pools []config.Pool) cel {
	perName := 0
	for _, pool := range pools {
		for _, match := range pool.Match {
			if match.Resources != nil {
				perName += scanCost
			}
			for _, glob := range match.Resources {
				perName += globCost(glob)
			}
		}
	}
	if perName == 0 {
		return never
	}
	return anyOf(
		celf(`%s.size() > %d`, containers, scanBudget/((scanCost+perName)*2*maxResources)),
		celf(`%s.exists(c, %s.exists(l, l.size() > %d || l.exists(r, r.size() > %d)))`, containers, resourceLists, maxResources, maxName),
	)
}

func globCost(glob config.Glob) int {
	switch _, kind := classify(glob); kind {
	case literalGlob:
		return 1
	case prefixGlob:
		return 1 + nameCost
	default:
		return 1 + nameCost*(len(glob.Regexp())/4+2)
	}
}

// fit reports whether the API server will take the entries.
func (e entries) fit() bool {
	tooLong := func(c admissionv1.MatchCondition) bool { return len(c.Expression) > maxExpression }
	return len(e) <= maxEntries && len(e.encode()) <= maxEntriesSize &&
		!slices.ContainsFunc(e, func(entry admissionv1.MutatingWebhook) bool {
			return slices.ContainsFunc(entry.MatchConditions, tooLong)
		})
}
