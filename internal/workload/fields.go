package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strconv"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// fields is a JSON object with no known schema. Reading what is absent or has another type gives the zero value.
// It is never changed, so parts of it can be shared.
type fields map[string]any

func asFields(value any) fields {
	if f, ok := value.(fields); ok {
		return f
	}
	f, _ := value.(map[string]any)
	return f
}

func (f fields) at(path ...string) fields {
	for _, key := range path {
		f = asFields(f[key])
	}
	return f
}

// list returns the objects in a list.
func (f fields) list(key string) []fields {
	if list, ok := f[key].([]fields); ok {
		return list
	}
	var list []fields
	items, _ := f[key].([]any)
	for _, item := range items {
		if object := asFields(item); object != nil {
			list = append(list, object)
		}
	}
	return list
}

// text returns a string, a number or a boolean as text.
func (f fields) text(key string) string {
	switch value := f[key].(type) {
	case string:
		return value
	case json.Number, int64, float64, bool:
		return fmt.Sprint(value)
	default:
		return ""
	}
}

// only returns a copy that has no other keys than these.
func (f fields) only(keys ...string) fields {
	kept := fields{}
	for _, key := range keys {
		if value := f[key]; value != nil {
			kept[key] = value
		}
	}
	return kept
}

// with returns a copy in which the values of later objects replace those of earlier ones. Empty values do not.
func (f fields) with(others ...fields) fields {
	merged := fields{}
	maps.Copy(merged, f)
	for _, other := range others {
		for key, value := range other {
			if !isEmpty(value) {
				merged[key] = value
			}
		}
	}
	return merged
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case []fields:
		return len(value) == 0
	case map[string]any, fields:
		return len(asFields(value)) == 0
	default:
		return value == nil || value == ""
	}
}

func (f fields) into(typed any) error {
	checked, err := normalize("", "", f)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(checked)
	if err != nil {
		return err
	}
	return kjson.Unmarshal(encoded, typed)
}

// maxCount is the largest count that Kubernetes can hold.
const maxCount = math.MaxInt32

// counter reads counts, and keeps the first error.
type counter struct{ err error }

// read returns the value of the first of the keys that is set, or else the fallback.
func (c *counter) read(f fields, fallback int, keys ...string) int {
	for _, key := range keys {
		text := f.text(key)
		if text == "" {
			continue
		}
		count, err := strconv.ParseFloat(text, 64)
		if err != nil || count < 0 || count != math.Trunc(count) {
			c.err = cmp.Or(c.err, fmt.Errorf("%s: %.64q is not a whole number", key, text))
			return fallback
		}
		return int(min(count, maxCount))
	}
	return fallback
}
