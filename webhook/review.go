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
		Object      *Object               `json:"object"`
	} `json:"request"`
}

func (r *review[Object]) valid() bool {
	return r.APIVersion == reviewAPIVersion && r.Kind == reviewKind && r.Request.UID != ""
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
	uid string
	// pod holds only what routing uses. It is nil unless the review creates a pod.
	pod *corev1.Pod
	// unreadable is set when the review creates a pod that could not be read.
	unreadable error
}

// readRequest fails only for a body that cannot be answered with an AdmissionReview.
// The request's strings are parts of the body, so they must not outlive it.
func readRequest(body []byte) (request, error) {
	var whole review[podView]
	unreadable := json.UnmarshalWithOption(body, &whole, json.DecodeNoCopyString())
	if unreadable == nil && whole.valid() && whole.createsPod() && whole.Request.Object != nil {
		return request{uid: whole.Request.UID, pod: whole.Request.Object.pod(whole.Request.Namespace)}, nil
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
