package tagplan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

// RecordKey is the tag in which nodewake remembers what it has learned about a group. A long record goes on in
// RecordKey-2 and so on. The IAM policy allows the prefix, and the autoscaler reads no key of this form.
const RecordKey = autoscaler.TemplatePrefix + "nodewake-record"

const (
	recordVersion = 1
	// recordHeader starts the first tag. It has the version and the number of tags.
	recordHeader = "v%d/%d"
)

// record is what a group remembers between passes. It is stored as words with spaces between them:
// NAME=QUANTITY for a resource, and FIELD:VALUE for everything else.
type record struct {
	settings settings
	// resources holds what nodes showed. A tag may differ from it, or be withheld.
	resources map[corev1.ResourceName]string
	// traits holds the fingerprints of the learned labels and taints. Their values are in their own tags.
	traits     []string
	shedTaints []string
	// lastNodeWithOldTaints is when the newest node was created that the group had as its taints changed.
	lastNodeWithOldTaints time.Time
	// needed lists the resources that are tagged even though the group has a rival.
	needed []corev1.ResourceName
	// unchecked is set if the values were read from plain tags, and no pass has yet been free to drop the implausible ones.
	unchecked bool
}

func fingerprint(key autoscaler.Key, value string) string {
	return encode(hash(key.Tag()+"="+value, stampBits), stampDigits)
}

func recordKey(part int) string {
	if part == 1 {
		return RecordKey
	}
	return fmt.Sprint(RecordKey, "-", part)
}

func isRecord(tag string) bool { return tag == RecordKey || strings.HasPrefix(tag, RecordKey+"-") }

func (r *record) words() []string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(r.resources)) {
		words = append(words, string(name)+"="+r.resources[name])
	}
	for _, key := range r.shedTaints {
		words = append(words, "shed:"+key)
	}
	for _, name := range r.needed {
		words = append(words, "needed:"+string(name))
	}
	const traitsPerWord = 16
	for chunk := range slices.Chunk(slices.Sorted(slices.Values(r.traits)), traitsPerWord) {
		words = append(words, "traits:"+strings.Join(chunk, ""))
	}
	if len(words) == 0 {
		return nil
	}
	if !r.lastNodeWithOldTaints.IsZero() {
		words = append(words, fmt.Sprint("retainted:", r.lastNodeWithOldTaints.Unix()))
	}
	if r.unchecked {
		words = append(words, "unchecked:true")
	}
	return append(words, "settings:"+r.settings.String())
}

// tags encodes the record. One that remembers nothing has no tags.
func (r *record) tags() map[string]string {
	words := r.words()
	if len(words) == 0 {
		return nil
	}
	// The longest header holds the place of the real one until the number of tags is known.
	placeholder := fmt.Sprintf(recordHeader, recordVersion, maxTags)
	values := []string{placeholder}
	for _, word := range words {
		if last := &values[len(values)-1]; len(*last)+1+len(word) <= autoscaler.MaxValueLength {
			*last += " " + word
		} else {
			values = append(values, word)
		}
	}
	values[0] = fmt.Sprintf(recordHeader, recordVersion, len(values)) + strings.TrimPrefix(values[0], placeholder)
	tags := map[string]string{}
	for i, value := range values {
		tags[recordKey(i+1)] = value
	}
	return tags
}

// readRecord reads the record among an ASG's tags. It returns nil if there is none, or if it is damaged:
// the learned tags can then take its place. Only a record of a newer version is an error.
func readRecord(tags map[string]string) (*record, error) {
	var version, parts int
	_, err := fmt.Sscanf(tags[RecordKey], recordHeader, &version, &parts)
	if version > recordVersion {
		return nil, fmt.Errorf("tag %s is from a newer nodewake, so the group is left as it is; upgrade, or delete that tag", RecordKey)
	}
	if err != nil || parts < 1 || parts > maxTags {
		return nil, nil //nolint:nilerr // A damaged record is replaced.
	}
	var words []string
	for part := 1; part <= parts; part++ {
		value, ok := tags[recordKey(part)]
		if !ok {
			return nil, nil
		}
		words = append(words, strings.Fields(value)...)
	}
	r := &record{resources: map[corev1.ResourceName]string{}}
	for _, word := range words[1:] {
		if !r.read(word) {
			return nil, nil
		}
	}
	if r.settings == (settings{}) {
		return nil, nil
	}
	return r, nil
}

// read adds one word to the record, and reports whether it is well formed.
func (r *record) read(word string) bool {
	if name, quantity, isResource := strings.Cut(word, "="); isResource {
		r.resources[corev1.ResourceName(name)] = quantity
		return autoscaler.Check(autoscaler.ResourceKey(corev1.ResourceName(name)), quantity) == nil
	}
	switch field, value, _ := strings.Cut(word, ":"); field {
	case "settings":
		return r.settings.read(value)
	case "shed":
		r.shedTaints = append(r.shedTaints, value)
	case "needed":
		r.needed = append(r.needed, corev1.ResourceName(value))
	case "traits":
		for chunk := range slices.Chunk([]byte(value), stampDigits) {
			r.traits = append(r.traits, string(chunk))
		}
	case "retainted":
		seconds, err := strconv.ParseInt(value, 10, 64)
		r.lastNodeWithOldTaints = time.Unix(seconds, 0)
		return err == nil
	case "unchecked":
		r.unchecked = true
	default:
		return false
	}
	return true
}
