package tagplan

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A release must go on reading what an earlier one stored, so this text never changes.
const storedMarker = "1:eTtVVKU2:1T69hAygebhR2He"

func TestFormatOneOpens(t *testing.T) {
	m, err := readMarker(tags{MarkerKey: storedMarker})
	require.NoError(t, err)
	assert.Equal(t, marker{stamp: stampOf(newWorld(t).Group), keys: map[keyHash]ownership{
		hashKey(prefix + "label/a"): written, hashKey(prefix + "resources/cpu"): learned, hashKey(prefix + "taint/b"): adopted,
	}}, m)
}

func TestTheFullestMarkerFitsATag(t *testing.T) {
	m := marker{keys: map[keyHash]ownership{}}
	for i := range maxTags - 1 {
		m.keys[hashKey(fmt.Sprint(i))] = adopted
	}
	assert.Len(t, m.String(), 256)
}

func FuzzMarker(f *testing.F) {
	f.Add(storedMarker)
	f.Add("1:AAAAAAAA:")
	f.Add("1:AAAAAAAA:AA\xffAB")
	f.Fuzz(func(t *testing.T, text string) {
		w := newWorld(t)
		w.Tags[MarkerKey] = text
		for _, key := range w.sync().Remove {
			assert.Equal(t, MarkerKey, key, "no marker makes a tag ours that is no node-template tag")
		}
		if m, err := readMarker(tags{MarkerKey: text}); err == nil && len(m.keys) > 0 {
			again, err := readMarker(tags{MarkerKey: m.String()})
			require.NoError(t, err)
			assert.Equal(t, m, again)
		}
	})
}
