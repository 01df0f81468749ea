package fit

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ParseQuantity reads a quantity from outside. It refuses the likes of 1e-999999999,
// on which Kubernetes' own parser would spend minutes and gigabytes.
func ParseQuantity(text string) (resource.Quantity, error) {
	const maxLength, maxExponent = 64, len("e-99")
	if exponent := strings.IndexAny(text, "eE"); len(text) <= maxLength && (exponent < 0 || len(text)-exponent <= maxExponent) {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			return quantity, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%.64q is not a quantity such as 2, 500m or 8Gi", text)
}

// ParseJSONQuantity is ParseQuantity for a JSON string or number. Null is zero.
func ParseJSONQuantity(data []byte) (resource.Quantity, error) {
	if string(data) == "null" {
		return resource.Quantity{}, nil
	}
	return ParseQuantity(strings.Trim(string(data), `" `))
}

// Format writes a quantity briefly, rounding bytes down to Mi, or to a tenth of a Gi from 10Gi on.
func Format(name corev1.ResourceName, q resource.Quantity) string {
	const mebi, gibi = 1 << 20, 1 << 30
	switch bytes := q.Value(); {
	case name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage, bytes < mebi:
		return q.String()
	case bytes < 10*gibi && bytes%gibi != 0:
		return fmt.Sprintf("%dMi", bytes/mebi)
	default:
		return strconv.FormatFloat(math.Floor(float64(bytes)/gibi*10)/10, 'f', -1, 64) + "Gi"
	}
}
