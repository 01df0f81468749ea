package inventory

import (
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/cloud"
)

// UnreadSizes returns the entry that stands for a pool's planned sizes when they could not be read.
func UnreadSizes(pool string, cause error) Entry {
	return Entry{Name: pool + "/", Kind: Planned, Closed: Unreadable, ClosedMessage: "its sizes could not be read: " + cause.Error()}
}

// UnreadSelfManaged returns the entry that stands for all self-managed groups when they could not be listed.
func UnreadSelfManaged(cause error) Entry {
	message := "the groups could not be listed: " + cause.Error()
	return Entry{Name: cloud.UnlistedSelfManaged, Kind: Group, Closed: Unreadable, ClosedMessage: message}
}

// FilledFrom returns the entries. Each one that could not be read is replaced by what an earlier inventory had for it,
// unless that has been carried over for too long.
func (inv *Inventory) FilledFrom(previous *Inventory) []Entry {
	var entries []Entry
	for _, entry := range inv.Entries {
		var kept []Entry
		if entry.Closed == Unreadable {
			kept = inv.carryOver(&entry, previous)
		}
		if kept == nil {
			kept = []Entry{entry}
		}
		entries = append(entries, kept...)
	}
	return entries
}

func (inv *Inventory) carryOver(unread *Entry, previous *Inventory) []Entry {
	var kept []Entry
	for _, old := range previous.Entries {
		if !inv.standsFor(unread, &old) {
			continue
		}
		if old.UnreadSince.IsZero() {
			old.UnreadSince = previous.Time
		}
		if inv.Time.Sub(old.UnreadSince) < MaxAge {
			kept = append(kept, old)
		}
	}
	return kept
}

// standsFor reports whether an entry that could not be read takes the place of one in an earlier inventory.
func (inv *Inventory) standsFor(unread, old *Entry) bool {
	switch {
	case unread.Kind != old.Kind:
		return false
	case unread.Kind == Planned:
		return strings.HasPrefix(old.Name, unread.Name)
	case unread.Name == cloud.UnlistedSelfManaged:
		return old.SelfManaged && !slices.ContainsFunc(inv.Entries, func(e Entry) bool { return e.Kind == Group && e.Name == old.Name })
	default:
		return old.Name == unread.Name
	}
}
