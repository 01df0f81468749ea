// Package webhook serves the admission reviews that route pods to their pools.
package webhook

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	json "github.com/goccy/go-json"
	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
)

// concurrentReviews bounds the memory of decoded pods. It is enough, because a review only computes, and takes microseconds.
const concurrentReviews = 4

// Handler answers AdmissionReviews. It never denies a pod.
type Handler struct {
	// Steers reports whether a syncer steers the autoscaler. If it is nil, no pod gets a first hold.
	Steers func(now time.Time) bool

	config  func() *config.Config
	cluster *routing.Cluster
	log     *slog.Logger
	metrics *metrics
	bodies  *bodyReader
	running chan struct{}
}

// NewHandler routes by the config that is current at each review, and by what cluster has cached.
func NewHandler(current func() *config.Config, cluster *routing.Cluster, log *slog.Logger, registry prometheus.Registerer) *Handler {
	return &Handler{
		config: current, cluster: cluster, log: log, metrics: newMetrics(registry),
		bodies: newBodyReader(), running: make(chan struct{}, concurrentReviews),
	}
}

// ServeHTTP answers one review.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	answer := admissionv1.AdmissionReview{TypeMeta: metav1.TypeMeta{APIVersion: reviewAPIVersion, Kind: reviewKind}}
	err := h.bodies.read(w, r, func(body []byte) (err error) {
		answer.Response, err = h.review(body, start)
		return err
	})
	if err != nil {
		h.refuse(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(&answer) // It fails only if the client has gone.
	h.metrics.duration.Observe(time.Since(start).Seconds())
}

func (h *Handler) review(body []byte, now time.Time) (*admissionv1.AdmissionResponse, error) {
	h.running <- struct{}{}
	defer func() { <-h.running }()
	request, err := readRequest(body)
	if err != nil {
		return nil, err
	}
	response := &admissionv1.AdmissionResponse{UID: request.uid, Allowed: true}
	if err := h.route(request, now, response); err != nil {
		h.metrics.reviews.WithLabelValues("", outcomeError).Inc()
		h.log.Error("admitted a pod unchanged", "uid", request.uid, "error", err)
		response.Warnings = []string{fmt.Sprintf("nodewake: not routed: %.96s", err)}
	}
	return response, nil
}

// route fills in the response's patch and warnings. If it fails, the response is unchanged.
func (h *Handler) route(request request, now time.Time, response *admissionv1.AdmissionResponse) (err error) {
	// net/http would close the connection, and a pool that fails closed would then refuse the pod.
	defer func() {
		if cause := recover(); cause != nil {
			h.log.Error("a review panicked", "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	if request.unreadable != nil {
		return fmt.Errorf("cannot read the pod: %w", request.unreadable)
	}
	if request.pod == nil {
		h.metrics.count(&routing.Decision{Outcome: routing.Untouched})
		return nil
	}

	changes, decision := h.admit(request, now)
	if len(changes) > 0 {
		if response.Patch, err = json.Marshal(changes); err != nil {
			return err
		}
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	if decision.Warning != "" {
		response.Warnings = []string{decision.Warning}
	}
	h.metrics.count(&decision)
	return nil
}

func (h *Handler) admit(request request, now time.Time) (patch, routing.Decision) {
	pod := request.pod
	if len(request.suppliedRecords) > 0 {
		pod = routing.WithoutRecord(pod)
	}
	cfg := h.config()
	admitted, decision := routing.Admit(cfg, pod, h.cluster, now)
	admitted.Annotations = h.holdAnnotations(cfg, admitted, &decision, now)
	if decision.Outcome == routing.Untouched && pod.Labels[registration.ProbeLabel] != "" {
		reached := routing.Additions{Annotations: map[string]string{registration.ProbeLabel: "reviewed"}}
		admitted = reached.Applied(admitted)
	}
	changes := diffPods(request.pod, admitted)
	// From here on the record is ours, and a second review must believe it.
	for _, pointer := range request.suppliedRecords {
		changes.remove(pointer)
	}
	return changes, decision
}

// refuse gives an HTTP error in place of an AdmissionReview.
func (h *Handler) refuse(w http.ResponseWriter, cause error) {
	status := http.StatusBadRequest
	switch {
	case errors.Is(cause, errTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(cause, errBusy):
		status = http.StatusTooManyRequests
	}
	h.metrics.reviews.WithLabelValues("", outcomeRefused).Inc()
	h.log.Debug("refused a request", "status", status, "error", cause)
	// Closing the connection saves reading the rest of the body.
	w.Header().Set("Connection", "close")
	http.Error(w, cause.Error(), status)
}
