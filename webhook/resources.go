package webhook

import (
	"encoding/json"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/fit"
)

// requirements is a container's resources. Its maps are shared between reviews: do not change them.
type requirements corev1.ResourceRequirements

// A cluster's containers ask for few distinct sets of resources, and building their maps is the
// dearest part of reading a pod. So each set is parsed once, within these bounds on memory.
const (
	maxParsedSets   = 512
	maxParsedLength = 512
)

var parsed = struct {
	sync.RWMutex
	byText map[string]requirements
}{byText: map[string]requirements{}}

func (r *requirements) UnmarshalJSON(data []byte) error {
	parsed.RLock()
	known, ok := parsed.byText[string(data)]
	parsed.RUnlock()
	if *r = known; ok {
		return nil
	}

	var view struct {
		Requests quantities `json:"requests"`
		Limits   quantities `json:"limits"`
	}
	if err := json.Unmarshal(data, &view); err != nil {
		return err
	}
	*r = requirements(fit.Lean(view.Requests.list(), view.Limits.list()))

	if len(data) <= maxParsedLength {
		parsed.Lock()
		defer parsed.Unlock()
		if len(parsed.byText) >= maxParsedSets {
			clear(parsed.byText)
		}
		parsed.byText[string(data)] = *r
	}
	return nil
}

type quantities map[corev1.ResourceName]quantity

// quantity is read within a bound on its cost.
type quantity struct{ value resource.Quantity }

func (q *quantity) UnmarshalJSON(data []byte) (err error) {
	q.value, err = fit.ParseJSONQuantity(data)
	return err
}

func (qs quantities) list() corev1.ResourceList {
	if len(qs) == 0 {
		return nil
	}
	list := make(corev1.ResourceList, len(qs))
	for name, q := range qs {
		list[name] = q.value
	}
	return list
}
