package provision

import (
	"context"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// eventReasons are the reasons of the events for actions that are done.
var eventReasons = map[Verb]string{
	Create: "Created", Update: "Updated", Close: "Closed", Reopen: "Reopened", Delete: "Deleted", Tag: "Tagged",
}

func (a *Action) logger(log *slog.Logger) *slog.Logger {
	return log.With("action", a.Verb, "nodegroup", a.Group, "pool", a.Pool, "reason", a.Reason)
}

// announce logs an action that is done or has failed, and records an event for it.
func (p *Provisioner) announce(ctx context.Context, a *Action) {
	if a.Done {
		a.logger(p.Log).Info("changed a node group")
		p.record(ctx, corev1.EventTypeNormal, eventReasons[a.Verb], fmt.Sprintf("node group %s of pool %s: %s", a.Group, a.Pool, a.Reason))
		return
	}
	a.logger(p.Log).Error("cannot change a node group, and backing off", "error", a.Error)
	p.record(ctx, corev1.EventTypeWarning, "Failed", fmt.Sprintf("cannot %s node group %s of pool %s: %s", a.Verb, a.Group, a.Pool, a.Error))
}

// record writes an event about the state's ConfigMap before it returns, so that a single pass loses none as it exits.
func (p *Provisioner) record(ctx context.Context, eventType, reason, message string) {
	if p.store == nil {
		return
	}
	now := metav1.Now()
	_, err := p.Client.CoreV1().Events(p.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: Name + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: p.Namespace, Name: Name, UID: p.store.stored.UID},
		Type:           eventType, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: Name}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil {
		p.Log.Warn("cannot record an event", "error", err)
	}
}
