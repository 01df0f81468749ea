package workload

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/nodewake/nodewake/internal/fit"
)

// normalize returns a copy of a value that is safe to decode into Kubernetes' types.
// It refuses a quantity on which decoding would never end, and quotes the numbers that must be text.
func normalize(parent, name string, value any) (any, error) {
	switch value := value.(type) {
	case map[string]any, fields:
		object := asFields(value)
		copied := make(map[string]any, len(object))
		for key, child := range object {
			var err error
			if copied[key], err = normalize(name, key, child); err != nil {
				return nil, err
			}
		}
		return copied, nil
	case []fields:
		return normalizeList(parent, name, value)
	case []any:
		return normalizeList(parent, name, value)
	case string, json.Number, int64, float64, bool:
		return normalizeScalar(parent, name, value)
	default:
		return value, nil
	}
}

func normalizeList[T any](parent, name string, items []T) (any, error) {
	copied := make([]any, len(items))
	for i, item := range items {
		var err error
		if copied[i], err = normalize(parent, name, item); err != nil {
			return nil, err
		}
	}
	return copied, nil
}

func normalizeScalar(parent, name string, value any) (any, error) {
	switch {
	case holdsQuantity(parent, name):
		if _, err := fit.ParseJSONQuantity(fmt.Append(nil, value)); err != nil {
			return nil, fmt.Errorf("%s.%s: %w", parent, name, err)
		}
	case parent == "labels", parent == "annotations", parent == "matchLabels", name == "name", name == "namespace":
		return fmt.Sprint(value), nil
	case parent == "nodeSelector", parent == "tolerations" && name == "value", name == "values":
		if _, isText := value.(string); isText {
			break
		}
		// YAML reads yes as true and 1.10 as 1.1, so only a whole number is still what the author wrote.
		if _, err := json.Number(fmt.Sprint(value)).Int64(); err != nil {
			return nil, fmt.Errorf("%s.%s: the value must be text: put it in quotes", parent, name)
		}
		return fmt.Sprint(value), nil
	}
	return value, nil
}

// quantityMaps are the fields in which every value is a quantity.
var quantityMaps = []string{
	"requests", "limits", "overhead", "podFixed", "capacity", "allocatedResources",
	"default", "defaultRequest", "min", "max", "maxLimitRequestRatio",
}

func holdsQuantity(parent, name string) bool {
	if parent == "labels" || parent == "annotations" || parent == "nodeSelector" {
		return false
	}
	// In a claim for devices, requests is a list of objects.
	isDeviceRequest := parent == "requests" && slices.Contains([]string{"name", "deviceClassName", "allocationMode", "adminAccess"}, name)
	return slices.Contains(quantityMaps, parent) && !isDeviceRequest || name == "sizeLimit" || name == "divisor"
}
