package webhook

import (
	"errors"
	"fmt"
	"unicode/utf8"

	json "github.com/goccy/go-json"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	reviewAPIVersion = "admission.k8s.io/v1"
	reviewKind       = "AdmissionReview"
	// maxUID keeps the answer small, since the answer repeats the UID.
	maxUID = 128
)

var errNotAReview = errors.New("the body is not an " + reviewAPIVersion + " " + reviewKind + " with a request")

// review is the part of an AdmissionReview that is read. Whatever has no field here is skipped, not decoded.
type review[Object any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Request    struct {
		UID  types.UID `json:"uid"`
		Kind struct {
			Group string `json:"group"`
			Kind  string `json:"kind"`
		} `json:"kind"`
		SubResource string                `json:"subResource"`
		Namespace   string                `json:"namespace"`
		Operation   admissionv1.Operation `json:"operation"`
		Object      Object                `json:"object"`
	} `json:"request"`
}

func (r *review[Object]) valid() bool {
	return r.APIVersion == reviewAPIVersion && r.Kind == reviewKind && r.Request.UID != "" && len(r.Request.UID) <= maxUID
}

func (r *review[Object]) createsPod() bool {
	request := &r.Request
	return request.Operation == admissionv1.Create && request.SubResource == "" && request.Kind.Group == "" && request.Kind.Kind == "Pod"
}

// skipped is a JSON value of any type that is not kept.
type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// request is a decoded review.
type request struct {
	uid types.UID
	// pod holds only what routing reads. It is nil unless the review creates a pod.
	pod *corev1.Pod
	// suppliedRecords is the result of findSuppliedRecords.
	suppliedRecords []string
	// unreadable is set when the review creates a pod that could not be read.
	unreadable error
}

// readRequest fails only for a body that cannot be answered with an AdmissionReview.
func readRequest(body []byte) (request, error) {
	// JSON is UTF-8, and each invalid byte would take three once decoded.
	if len(body) > hugeBody && !utf8.Valid(body) {
		return request{}, errNotAReview
	}
	var whole review[*podView]
	unreadable := checkItems(body)
	if unreadable == nil {
		unreadable = json.Unmarshal(body, &whole)
	}
	if view := whole.Request.Object; unreadable == nil && whole.valid() && whole.createsPod() && view != nil {
		r := request{uid: whole.Request.UID, pod: view.pod(whole.Request.Namespace)}
		r.suppliedRecords, r.unreadable = findSuppliedRecords(r.pod, body)
		return r, nil
	}

	var envelope review[skipped]
	if err := json.Unmarshal(body, &envelope); err != nil {
		return request{}, fmt.Errorf("%w: %w", errNotAReview, err)
	}
	switch {
	case !envelope.valid():
		return request{}, errNotAReview
	case !envelope.createsPod():
		unreadable = nil
	case unreadable == nil:
		unreadable = errors.New("the request has no object")
	}
	return request{uid: envelope.Request.UID, unreadable: unreadable}, nil
}
