package inventory

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodewake/nodewake/internal/fit"
)

var start = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

// A release must go on reading what an earlier one stored, so this text never changes.
func TestFormatOneOpens(t *testing.T) {
	const stored = `{"version":1,"time":"2026-01-02T03:00:00Z","entries":[{"name":"gpu","kind":"group",` +
		`"node":{"labels":{"usage":"gpu"},"taints":[{"key":"a","effect":"NoSchedule"}],` +
		`"allocatable":{"cpu":"4"},"daemons":{"cpu":"100m"},"zones":[{"name":"a","id":"az1"}]},` +
		`"ready":true,"template":{"labels":{"usage":"gpu"},"allocatable":{"cpu":"4"}},"stuck":"full","unreadSince":"2026-01-02T02:30:00Z"}]}`
	inv, err := Decode(&corev1.ConfigMap{Data: map[string]string{"inventory.json": stored}})
	require.NoError(t, err)
	var again corev1.ConfigMap
	require.NoError(t, Encode(*inv, &again))
	assert.JSONEq(t, strings.Replace(stored, `"stuck"`, `"stuckReason":"Unstated","stuck"`, 1), again.Data["inventory.json"])

	_, err = Decode(&corev1.ConfigMap{Data: map[string]string{"inventory.json": `{"version":2}`}})
	assert.ErrorContains(t, err, "format 2")
	_, err = Decode(&corev1.ConfigMap{BinaryData: map[string][]byte{"inventory.json.gz": []byte("no")}})
	assert.ErrorContains(t, err, "damaged")
}

func TestAHugeInventoryFitsAndKeepsEveryGroup(t *testing.T) {
	inv := Inventory{Time: start}
	for i := range 5300 {
		entry := Entry{Name: fmt.Sprint(i), Kind: Ungrouped, Node: fit.Node{Labels: map[string]string{}}}
		if i < 300 {
			entry.Kind = Group
		}
		for label := range 12 {
			entry.Node.Labels[fmt.Sprint("label-", label)] = fmt.Sprintf("%.24x", sha256.Sum256(fmt.Append(nil, i, label)))
		}
		inv.Entries = append(inv.Entries, entry)
	}
	var cm corev1.ConfigMap
	require.NoError(t, Encode(inv, &cm))
	assert.Less(t, cm.Size(), 1<<20)
	got, err := Decode(&cm)
	require.NoError(t, err)
	require.Greater(t, len(got.Entries), 1000)
	assert.Equal(t, inv.Entries[:len(got.Entries)], got.Entries)
}

func TestPublish(t *testing.T) {
	configMaps := fake.NewClientset().CoreV1().ConfigMaps("nodewake")
	publish := func(minute int, entries ...Entry) *Inventory {
		t.Helper()
		require.NoError(t, Publish(t.Context(), configMaps, Inventory{Time: start.Add(time.Duration(minute) * time.Minute), Entries: entries}))
		cm, err := configMaps.Get(t.Context(), Name, metav1.GetOptions{})
		require.NoError(t, err)
		inv, err := Decode(cm)
		require.NoError(t, err)
		return inv
	}
	asleep, awake := Entry{Name: "a", Kind: Group}, Entry{Name: "a", Kind: Group, Ready: true}
	unread := Entry{Name: "a", Kind: Group, Closed: Unreadable}

	assert.Equal(t, []Entry{asleep}, publish(0, asleep, Entry{Name: "b", Closed: Unavailable}).Entries)
	assert.Equal(t, 0, publish(9, asleep).Time.Minute(), "an unchanged inventory is not rewritten")
	assert.Equal(t, 10, publish(10, asleep).Time.Minute(), "until ten minutes have passed")
	assert.Equal(t, 11, publish(11, awake).Time.Minute(), "a change is written at once")
	assert.True(t, publish(30, unread).Entries[0].Ready, "a group that cannot be read keeps its entry")
	assert.Len(t, publish(70, unread).Entries, 1)
	assert.Empty(t, publish(71, unread).Entries, "but not for more than an hour")
}

func TestWhatCannotBeReadIsKept(t *testing.T) {
	failure := errors.New("throttled")
	previous := &Inventory{Time: start, Entries: []Entry{
		{Name: "managed", Kind: Group}, {Name: "own", Kind: Group, SelfManaged: true},
		{Name: "gpu/small", Kind: Planned}, {Name: "gpu/large", Kind: Planned}, {Name: "gpu-2/small", Kind: Planned},
	}}
	published := func(age time.Duration, unread Entry) (names []string) {
		for _, entry := range (&Inventory{Time: start.Add(age), Entries: []Entry{unread}}).FilledFrom(previous) {
			if entry.Closed == "" {
				names = append(names, entry.Name)
			}
		}
		return names
	}
	assert.Equal(t, []string{"gpu/small", "gpu/large"}, published(time.Minute, UnreadSizes("gpu", failure)))
	assert.Equal(t, []string{"own"}, published(time.Minute, UnreadSelfManaged(failure)))
	assert.Empty(t, published(MaxAge, UnreadSizes("gpu", failure)))
}
