package webhook

import (
	"fmt"

	json "github.com/goccy/go-json"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/routing"
)

// managedRecords is the part of a pod's managedFields that names routing.AddedAnnotation and routing.PinnedLabel.
type managedRecords struct {
	Metadata struct {
		ManagedFields []struct {
			Fields struct {
				Metadata struct {
					Annotations struct {
						Added *struct{} `json:"f:nodewake.io/added"`
					} `json:"f:annotations"`
					Labels struct {
						Pinned *struct{} `json:"f:nodewake.io/pinned-to"`
					} `json:"f:labels"`
				} `json:"f:metadata"`
			} `json:"fieldsV1"`
		} `json:"managedFields"`
	} `json:"metadata"`
}

// findSuppliedRecords tells a record of additions that came from the pod's creator from one that an earlier review wrote.
// The first kind is copied, restored or forged. Believing it could remove a selector that the user or a policy set.
//
// Before admission, the API server lists every field that the creator sent in managedFields. What webhooks add is not listed.
// The result holds a JSON pointer to each place where a record is listed.
func findSuppliedRecords(pod *corev1.Pod, body []byte) (pointers []string, _ error) {
	if !metav1.HasAnnotation(pod.ObjectMeta, routing.AddedAnnotation) && !metav1.HasLabel(pod.ObjectMeta, routing.PinnedLabel) {
		return nil, nil
	}
	var managed review[managedRecords]
	if err := json.Unmarshal(body, &managed); err != nil {
		return nil, err
	}
	const pointer = "/metadata/managedFields/%d/fieldsV1/f:metadata/f:%s/f:%s"
	for i, entry := range managed.Request.Object.Metadata.ManagedFields {
		if entry.Fields.Metadata.Annotations.Added != nil {
			pointers = append(pointers, fmt.Sprintf(pointer, i, "annotations", escapePointer(routing.AddedAnnotation)))
		}
		if entry.Fields.Metadata.Labels.Pinned != nil {
			pointers = append(pointers, fmt.Sprintf(pointer, i, "labels", escapePointer(routing.PinnedLabel)))
		}
	}
	return pointers, nil
}
