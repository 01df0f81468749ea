package webhook

import (
	"errors"
	"fmt"

	json "github.com/goccy/go-json"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
)

const (
	reviewAPIVersion = "admission.k8s.io/v1"
	reviewKind       = "AdmissionReview"
	// maxUID keeps the answer small, since that repeats the UID and waits for a slow client outside any budget.
	maxUID = 128
)

var errNotAReview = errors.New("the body is not an " + reviewAPIVersion + " " + reviewKind + " with a request")

// review is the part of an AdmissionReview that is read. Whatever has no field here is skipped, not decoded.
type review[Object any] struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Request    struct {
		UID  string `json:"uid"`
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

// request is a review once read.
type request struct {
	uid  string
	body []byte
	// pod holds only what routing uses. It is nil unless the review creates a pod.
	pod *corev1.Pod
	// unreadable is set when the review creates a pod that could not be read.
	unreadable error
}

// reviewReader reads one review after another into the same memory, which spares the collector.
type reviewReader struct {
	review review[*podView]
	view   podView
	pod    corev1.Pod
}

// read fails only for a body that cannot be answered with an AdmissionReview. The request is
// made of the reader's memory and the body's, so it lasts until either is used again.
func (r *reviewReader) read(body []byte) (request, error) {
	r.view.empty()
	r.review = review[*podView]{}
	whole := &r.review
	whole.Request.Object = &r.view
	unreadable := checkItems(body)
	if unreadable == nil {
		unreadable = json.UnmarshalWithOption(body, whole, json.DecodeNoCopyString())
	}
	if view := whole.Request.Object; unreadable == nil && whole.valid() && whole.createsPod() && view != nil {
		view.copyTo(&r.pod, whole.Request.Namespace)
		return request{uid: whole.Request.UID, body: body, pod: &r.pod}, nil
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
