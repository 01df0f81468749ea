// Package webhook serves the admission reviews that route pods to their pools.
package webhook

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"
	"unicode/utf8"

	json "github.com/goccy/go-json"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
)

// concurrentReviews is ample, since a review waits for nothing and takes microseconds.
const concurrentReviews = 4

var errInternal = errors.New("internal error")

// Handler answers AdmissionReviews. It never denies a pod.
type Handler struct {
	config  func() *config.Config
	cluster *routing.Cluster
	log     *slog.Logger
	metrics *metrics
	bodies  *bodyReader
	desks   chan *desk
	// huge has the huge bodies take turns, since decoding one can take several times its size.
	huge sync.Mutex
}

// desk is the memory that a review works in. Each review waits for a free one, which bounds the total.
type desk struct {
	reviews reviewReader
	patches patchWriter
}

// NewHandler routes by the config that is current at each review, and by what cluster has cached.
func NewHandler(current func() *config.Config, cluster *routing.Cluster, log *slog.Logger, registry prometheus.Registerer) *Handler {
	desks := make(chan *desk, concurrentReviews)
	for range concurrentReviews {
		desks <- new(desk)
	}
	return &Handler{config: current, cluster: cluster, log: log, metrics: newMetrics(registry), bodies: newBodyReader(), desks: desks}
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

// Review answers one request.
func (h *Handler) Review(exchange *fasthttp.RequestCtx) {
	start := time.Now()
	if err := h.answer(exchange, start); err != nil {
		h.refuse(exchange, err)
		return
	}
	h.metrics.duration.Observe(time.Since(start).Seconds())
}

func (h *Handler) answer(exchange *fasthttp.RequestCtx, now time.Time) (err error) {
	defer h.catchPanic(&err)
	body, err := h.bodies.read(exchange)
	if err != nil {
		return err
	}
	defer body.release()
	if body.Len() > hugeBody {
		// JSON is UTF-8, and each stray byte would grow to three.
		if !utf8.Valid(body.Bytes()) {
			return errNotAReview
		}
		h.huge.Lock()
		defer h.huge.Unlock()
	}
	desk := <-h.desks
	defer func() { h.desks <- desk }()
	request, err := desk.reviews.read(body.Bytes())
	if err != nil {
		return err
	}

	reply := answer{APIVersion: reviewAPIVersion, Kind: reviewKind, Response: response{UID: request.uid, Allowed: true}}
	if err := h.route(request, now, &desk.patches, &reply.Response); err != nil {
		h.metrics.reviews.WithLabelValues("", outcomeError).Inc()
		h.log.Error("admitted a pod unchanged", "uid", request.uid, "error", err)
		reply.Response.Warnings = []string{fmt.Sprintf("nodewake: not routed: %.96s", err)}
	}
	exchange.SetContentType("application/json")
	return json.NewEncoder(exchange).Encode(&reply)
}

// route fills in the response's patch and warnings, or leaves it as it is and fails.
func (h *Handler) route(request request, now time.Time, patches *patchWriter, response *response) (err error) {
	defer h.catchPanic(&err)
	if request.unreadable != nil {
		return fmt.Errorf("cannot read the pod: %w", request.unreadable)
	}
	decision := routing.Decision{Outcome: routing.Untouched}
	if request.pod != nil {
		decision = routing.Route(h.config(), request.pod, h.cluster, now)
		if decision.Outcome == routing.Untouched && request.pod.Labels[ProbeLabel] != "" {
			decision.Annotations = map[string]string{ProbeLabel: "reviewed"}
		}
		// Routing the pod matters more than saying so.
		if !hasRoom(request.body, decision.Annotations) {
			decision.Annotations = nil
		}
		if response.Patch = patches.write(request.pod, &decision.Additions); response.Patch != nil {
			response.PatchType = admissionv1.PatchTypeJSONPatch
		}
	}
	if decision.Warning != "" {
		response.Warnings = []string{decision.Warning}
	}
	h.metrics.count(&decision)
	return nil
}

// catchPanic turns a panic into an error. The server would not, and would lose every review under way.
func (h *Handler) catchPanic(err *error) {
	if cause := recover(); cause != nil {
		h.log.Error("a review panicked", "panic", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("%w: %v", errInternal, cause)
	}
}

// refuse gives an HTTP error in place of an AdmissionReview.
func (h *Handler) refuse(exchange *fasthttp.RequestCtx, cause error) {
	status := fasthttp.StatusBadRequest
	switch {
	case errors.Is(cause, errTooLarge):
		status = fasthttp.StatusRequestEntityTooLarge
	case errors.Is(cause, errBusy):
		status = fasthttp.StatusTooManyRequests
	case errors.Is(cause, errInternal):
		status = fasthttp.StatusInternalServerError
	}
	h.metrics.reviews.WithLabelValues("", outcomeRefused).Inc()
	h.log.Debug("refused a request", "status", status, "error", cause)
	exchange.Error(cause.Error(), status)
	// What is left of the body is not worth reading.
	exchange.SetConnectionClose()
}
