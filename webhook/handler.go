// Package webhook serves the admission reviews that route pods to their pools.
package webhook

import (
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	json "github.com/goccy/go-json"
	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
)

// ProbeLabel marks a dry-run pod that asks whether the webhook can be reached. The answer
// is an annotation of the same name.
const ProbeLabel = "nodewake.io/probe"

// Handler answers AdmissionReviews. It never denies a pod.
type Handler struct {
	config  func() *config.Config
	cluster *routing.Cluster
	log     *slog.Logger
	metrics *metrics
	bodies  *bodyReader
}

// NewHandler routes by the config that is current at each review, and by what cluster has cached.
func NewHandler(current func() *config.Config, cluster *routing.Cluster, log *slog.Logger, registry prometheus.Registerer) *Handler {
	return &Handler{config: current, cluster: cluster, log: log, metrics: newMetrics(registry), bodies: newBodyReader()}
}

type answer struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Response   response `json:"response"`
}

type response struct {
	UID       string                `json:"uid"`
	Allowed   bool                  `json:"allowed"`
	PatchType admissionv1.PatchType `json:"patchType,omitempty"`
	Patch     []byte                `json:"patch,omitempty"`
	Warnings  []string              `json:"warnings,omitempty"`
}

// ServeHTTP implements http.Handler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	body, refused := h.bodies.read(w, r)
	if refused != nil {
		h.refuse(w, refused)
		return
	}
	defer body.release()
	request, err := readRequest(body.Bytes())
	if err != nil {
		h.refuse(w, &refusal{status: http.StatusBadRequest, cause: err})
		return
	}

	reply := answer{APIVersion: reviewAPIVersion, Kind: reviewKind, Response: response{UID: request.uid, Allowed: true}}
	if err := h.route(request, start, &reply.Response); err != nil {
		h.metrics.reviews.WithLabelValues("", outcomeError).Inc()
		h.log.Error("admitted a pod unchanged", "uid", request.uid, "error", err)
		reply.Response.Warnings = []string{fmt.Sprintf("nodewake: not routed: %.96s", err)}
	}
	// Text, bytes and a bool always encode.
	encoded, _ := json.Marshal(&reply)
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encoded)
	h.metrics.duration.Observe(time.Since(start).Seconds())
}

// route fills in the response's patch and warnings, or leaves it as it is and fails.
func (h *Handler) route(request request, now time.Time, response *response) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			h.log.Error("routing panicked", "panic", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	if request.unreadable != nil {
		return fmt.Errorf("cannot read the pod: %w", request.unreadable)
	}
	decision := routing.Decision{Outcome: routing.Untouched}
	if request.pod != nil {
		decision = routing.Route(h.config(), request.pod, h.cluster, now)
		if decision.Outcome == routing.Untouched && request.pod.Labels[ProbeLabel] != "" {
			decision.Annotations = map[string]string{ProbeLabel: "reviewed"}
		}
		if operations := newPatch(request.pod, &decision.Additions); len(operations) > 0 {
			encoded, err := json.Marshal(operations)
			if err != nil {
				return err
			}
			response.Patch, response.PatchType = encoded, admissionv1.PatchTypeJSONPatch
		}
	}
	if decision.Warning != "" {
		response.Warnings = []string{decision.Warning}
	}
	h.metrics.count(&decision)
	return nil
}

func (h *Handler) refuse(w http.ResponseWriter, r *refusal) {
	h.metrics.reviews.WithLabelValues("", outcomeRefused).Inc()
	h.log.Debug("refused a request", "status", r.status, "error", r.cause)
	http.Error(w, r.cause.Error(), r.status)
}
