// Package steering defines the tools with which nodewake steers Cluster Autoscaler: holds, stand-ins and their owners.
// It also says which pods and which autoscalers can be steered, and whether a syncer steers now.
// When to use each tool is decided elsewhere.
package steering

import (
	"encoding/json"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A hold keeps the autoscaler from starting a node for a pod. It is a pair of annotations, and it lapses by itself.
const (
	// DelayAnnotation is the autoscaler's own. It ignores a pod that is younger than the value.
	DelayAnnotation = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
	// HoldAnnotation repeats the delay, which marks it as nodewake's. If the pod had a delay of its own, that follows,
	// as in "45s, was 20s".
	HoldAnnotation = "nodewake.io/hold"

	userDelaySeparator = ", was "
)

const (
	// FirstHold is the time that the webhook gives the syncer to decide about a new pod.
	FirstHold = 10 * time.Second
	// HoldLength is the longest that a hold lasts unless it is renewed.
	HoldLength = 30 * time.Second
)

// Hold is what a pod's annotations say about when the autoscaler may act for it.
type Hold struct {
	// Until is when nodewake's hold lapses. It is zero if the pod has none.
	Until time.Time
	// UserUntil is when the user's own delay runs out. It is zero if the pod has none. Send no stand-in before then.
	UserUntil time.Time
}

// HoldOf reads a stored pod's hold.
func HoldOf(pod *corev1.Pod) Hold {
	var h Hold
	if isOurs(pod.Annotations) {
		h.Until = endOfDelay(pod, pod.Annotations[DelayAnnotation])
	}
	if delay, found := userDelay(pod.Annotations); found {
		h.UserUntil = endOfDelay(pod, delay)
	}
	return h
}

// Active reports whether nodewake's hold is in force.
func (h Hold) Active(now time.Time) bool { return now.Before(h.Until) }

// isOurs is false if someone has changed the delay since nodewake set it.
func isOurs(annotations map[string]string) bool {
	marked, _, _ := strings.Cut(annotations[HoldAnnotation], userDelaySeparator)
	return marked != "" && marked == annotations[DelayAnnotation]
}

func userDelay(annotations map[string]string) (delay string, found bool) {
	if isOurs(annotations) {
		_, delay, found = strings.Cut(annotations[HoldAnnotation], userDelaySeparator)
	} else {
		delay, found = annotations[DelayAnnotation]
	}
	return delay, found
}

// endOfDelay is zero for a malformed delay, which the autoscaler ignores.
func endOfDelay(pod *corev1.Pod, delay string) time.Time {
	length, err := time.ParseDuration(delay)
	if err != nil {
		return time.Time{}
	}
	return pod.CreationTimestamp.Add(length)
}

// HoldPatch returns the JSON merge patch that sets or renews a hold. It never shortens the user's own delay.
// The patch fails with a conflict if the pod has changed since it was read.
func HoldPatch(pod *corev1.Pod, until time.Time) []byte {
	if own := HoldOf(pod).UserUntil; own.After(until) {
		until = own
	}
	// Round up to whole seconds, which are easier to read.
	delay := (max(until.Sub(pod.CreationTimestamp.Time), 0) + time.Second - 1).Truncate(time.Second).String()
	marker := delay
	if own, found := userDelay(pod.Annotations); found {
		marker += userDelaySeparator + own
	}
	return annotationPatch(pod, &delay, &marker)
}

// ReleasePatch returns the JSON merge patch that removes a hold and puts the user's own delay back.
// The patch fails with a conflict if the pod has changed since it was read.
func ReleasePatch(pod *corev1.Pod) []byte {
	if own, found := userDelay(pod.Annotations); found {
		return annotationPatch(pod, &own, nil)
	}
	return annotationPatch(pod, nil, nil)
}

// annotationPatch removes an annotation whose value is nil.
func annotationPatch(pod *corev1.Pod, delay, marker *string) []byte {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = pod.ResourceVersion
	patch.Metadata.Annotations = map[string]*string{DelayAnnotation: delay, HoldAnnotation: marker}
	encoded, _ := json.Marshal(patch) // Strings always encode.
	return encoded
}

// WithoutHold returns a pod's annotations as the user wrote them. It copies the map only if it has a hold.
func WithoutHold(annotations map[string]string) map[string]string {
	if _, marked := annotations[HoldAnnotation]; !marked {
		return annotations
	}
	rest := maps.Clone(annotations)
	delete(rest, HoldAnnotation)
	delete(rest, DelayAnnotation)
	if own, found := userDelay(annotations); found {
		rest[DelayAnnotation] = own
	}
	return rest
}

// WithFirstHold returns a copy of a new pod's annotations with the first hold. A delay that the pod has already is left alone.
func WithFirstHold(annotations map[string]string) map[string]string {
	if _, delayed := annotations[DelayAnnotation]; delayed {
		return annotations
	}
	held := map[string]string{}
	maps.Copy(held, annotations)
	held[DelayAnnotation], held[HoldAnnotation] = FirstHold.String(), FirstHold.String()
	return held
}
