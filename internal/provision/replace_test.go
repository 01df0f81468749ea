package provision

import (
	"errors"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/config"
)

func awsError(code string) error {
	return &smithy.OperationError{ServiceID: "EKS", OperationName: "Call", Err: &smithy.GenericAPIError{Code: code, Message: "refused"}}
}

// refuse answers every call with that verb with the error. If that is nil, EKS accepts the call and does nothing.
func (w *world) refuse(verb Verb, err error) (calls *int) {
	calls = new(0)
	w.intercept = func(a *Action) (bool, error) {
		if a.Verb == verb {
			*calls++
		}
		return a.Verb == verb, err
	}
	return calls
}

func TestGroupsAreReplacedOneAtATimeAndSuccessorFirst(t *testing.T) {
	w := started(t, "ab", "maxNodesPerGroup: 3")
	w.version = "1.35"
	for _, zone := range []string{"a", "b"} {
		w.expect("create large-" + zone + "*")
		w.expect("close large-" + zone)
		w.expect("delete large-" + zone)
	}
	w.expect()

	first := w.names()
	w.version = "1.36"
	w.expect("create large-a*")
	assert.Len(t, w.groups, 3, "other settings give another name than %v", first)
}

func TestAnOldGroupStaysUntilItsSuccessorIsActiveAndTagged(t *testing.T) {
	w := started(t, "ab", "maxNodesPerGroup: 3")
	w.version, w.lag, w.untagged = "1.35", time.Minute, true
	w.refuse(Create, awsError("AccessDeniedException"))
	for range 3 {
		w.expect()
		w.advance(time.Hour)
	}
	w.intercept = nil
	w.expect("create large-a*")
	w.expect()
	w.advance(time.Minute)
	w.expect()
	assert.Contains(t, w.notes(), "is active and tagged")
	w.untagged = false
	w.expect()
	w.expect("close large-a")
}

func TestASuccessorThatEKSCannotCreateHoldsUpTheRest(t *testing.T) {
	w := started(t, "ab", "maxNodesPerGroup: 3")
	w.version = "1.35"
	w.expect("create large-a*")
	w.groups[w.names()[1]].Nodegroup.Status = ekstypes.NodegroupStatusCreateFailed
	w.expect()
	w.advance(time.Hour)
	w.expect("delete large-a*")
	w.expect("create large-a*")
}

func TestAnOldGroupThatGetsANodeAtTheLastMomentCannotGrowAndHoldsUpNothing(t *testing.T) {
	w := started(t, "ab", "maxNodesPerGroup: 3")
	w.version = "1.35"
	w.expect("create large-a*")
	w.expect("close large-a")
	w.join(prefix + "large-a")
	w.expect("reopen large-a", "create large-b*")
	assert.Equal(t, drained, settingsOf(w.groups[prefix+"large-a"].Nodegroup).bounds)
}

func TestAChangeThatIsTakenBackKeepsTheOldGroup(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3")
	w.from.Nodegroup.DiskSize = new(int32(100))
	w.expect("create large-a*")
	w.expect("close large-a")
	w.from.Nodegroup.DiskSize = new(int32(20))
	w.expect("reopen large-a")
	w.expect("close large-a*")
}

func TestAtTheQuotaAReplacementWaitsAndIsReported(t *testing.T) {
	w := started(t, "ab", "maxNodesPerGroup: 3")
	w.version, w.Quota = "1.35", 2
	w.expect()
	plan := w.run()
	require.Len(t, plan.Actions, 1)
	assert.Contains(t, plan.Actions[0].Held, "the quota of 2 node groups is used up")
}

func TestAtTheQuotaANewFamilyNeverTakesTheLastWorkingGroup(t *testing.T) {
	w := started(t, "ab", "maxNodesPerGroup: 3")
	w.Quota = 2
	w.provision("maxNodesPerGroup: 3, instanceFamily: g5")
	w.refuse(Create, awsError("AccessDeniedException"))
	w.expect("close large-a")
	w.expect("delete large-a")
	for range 3 {
		w.expect()
		w.advance(time.Hour)
	}
	w.intercept = nil
	w.expect("create g5-xlarge-a")
	w.expect("close large-b")
	w.expect("delete large-b")
	w.expect("create g5-xlarge-b")
}

func TestFromsNewCapacityTypeGetsItsOwnBalancingLabel(t *testing.T) {
	w := started(t, "a", "maxNodesPerGroup: 3")
	w.from.Nodegroup.CapacityType = ekstypes.CapacityTypesSpot
	w.expect("create large-a-spot*")
	assert.Equal(t, "nw-p-m5-large-spot", w.groups[w.names()[1]].Nodegroup.Labels[config.BalanceLabel])
	w.expect("close large-a")
	w.expect("delete large-a")
	w.expect()
}

func TestAnUpdateWithNoEffectIsReportedAndBackedOff(t *testing.T) {
	for want, answer := range map[string]error{"ResourceInUseException": awsError(codeInUse), "EKS accepted the update": nil} {
		w := started(t, "a", "maxNodesPerGroup: 3")
		w.provision("maxNodesPerGroup: 4")
		calls := w.refuse(Update, answer)
		for range maxAttempts {
			assert.Zero(t, w.run().Problems(), "it may pass by itself")
		}
		assert.Contains(t, w.run().Actions[0].Error, want)
		for range 24 * 6 {
			w.advance(10 * time.Minute)
			w.run()
		}
		assert.Equal(t, maxAttempts+10, *calls, "one call after each back-off")

		w.intercept = nil
		w.provision("maxNodesPerGroup: 5")
		w.expect("update large-a")
		w.expect()
		assert.JSONEq(t, `{"version": 1, "pools": {"p": {}}, "failures": {}}`, w.state)
	}
}

func TestRefusedTagsAreLeftOutReportedAndAddedLater(t *testing.T) {
	for denied, want := range map[string]struct{ tags, problems int }{"copied": {3, 0}, "own": {2, 1}} {
		w := newWorld(t, "a", "maxNodesPerGroup: 3, tags: {own: a}")
		w.from.Nodegroup.Tags = map[string]string{"copied": "b"}
		w.intercept = func(a *Action) (bool, error) { return a.tags[denied] != "", awsError("AccessDeniedException") }
		w.expect("create large-a")
		assert.Len(t, w.groups[prefix+"large-a"].Nodegroup.Tags, want.tags)

		calls := w.refuse(Tag, errors.New("refused"))
		plan := w.run()
		assert.Zero(t, *calls, "the tags are backed off")
		assert.Contains(t, plan.Notes[0].Message, "groups lack the tags copied")
		assert.Equal(t, want.problems, plan.Problems(), "only the config's own tags are a problem")

		w.intercept = nil
		w.advance(firstBackoff)
		w.expect("tag large-a")
		assert.Len(t, w.groups[prefix+"large-a"].Nodegroup.Tags, 4)
		assert.Empty(t, w.run().Notes)
	}
}
