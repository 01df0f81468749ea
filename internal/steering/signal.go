package steering

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// Reason says whether a syncer steers, or why it does not.
type Reason string

// The reasons that do not come from the autoscaler's flags.
const (
	Steering Reason = "Steering"
	// NoSyncer means that no syncer has reported lately.
	NoSyncer Reason = "NoSyncer"
	// Unknown means that the signal could not be read.
	Unknown Reason = "Unknown"

	Disabled           Reason = "Disabled"
	AuditMode          Reason = "AuditMode"
	AutoscalerNotFound Reason = "AutoscalerNotFound"
	AutoscalerStopped  Reason = "AutoscalerStopped"
	ActivitiesDenied   Reason = "ActivitiesDenied"
	CannotRead         Reason = "CannotRead"
	StandInsRefused    Reason = "StandInsRefused"
	// TooManyPods means that new pods come faster than they can be steered.
	TooManyPods Reason = "TooManyPods"
)

// State is what a syncer says about its steering.
type State struct {
	Reason Reason `json:"reason"`
	// Message completes the sentence "nodewake does not steer: ...".
	Message string `json:"message,omitempty"`
}

// Steers reports whether pods may count on the syncer.
func (s State) Steers() bool { return s.Reason == Steering }

const (
	// SignalName is the Lease in nodewake's namespace on which the syncer reports its state.
	SignalName = "nodewake-steering"

	signalLifetime    = 20 * time.Second
	signalRenewal     = 5 * time.Second
	reasonAnnotation  = "nodewake.io/reason"
	messageAnnotation = "nodewake.io/message"
)

// StateOf reads the signal, which may be nil.
func StateOf(signal *coordinationv1.Lease, now time.Time) State {
	if signal != nil && signal.Spec.RenewTime != nil && now.Sub(signal.Spec.RenewTime.Time).Abs() < signalLifetime {
		return State{Reason: Reason(signal.Annotations[reasonAnnotation]), Message: signal.Annotations[messageAnnotation]}
	}
	return State{Reason: NoSyncer, Message: "no syncer reports that it is running"}
}

// NewSignal builds the Lease that reports a state.
func NewSignal(state State, now time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name: SignalName, Annotations: map[string]string{reasonAnnotation: string(state.Reason), messageAnnotation: state.Message},
		},
		Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: now}, LeaseDurationSeconds: new(int32(signalLifetime.Seconds()))},
	}
}

// Publisher writes the signal. It is for one goroutine.
type Publisher struct {
	Leases coordinationclient.LeaseInterface

	state   State
	written time.Time
}

// Publish must be called at least every ten seconds, by the loop that steers: the signal then ends if that loop hangs.
// It writes only if the state has changed or the signal is due for renewal.
func (p *Publisher) Publish(ctx context.Context, state State) error {
	now := time.Now()
	if state == p.state && now.Sub(p.written) < signalRenewal {
		return nil
	}
	signal := NewSignal(state, now)
	stored, err := p.Leases.Get(ctx, SignalName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		_, err = p.Leases.Create(ctx, signal, metav1.CreateOptions{})
	} else if err == nil {
		signal.ResourceVersion = stored.ResourceVersion
		_, err = p.Leases.Update(ctx, signal, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write lease %s: %w", SignalName, err)
	}
	p.state, p.written = state, now
	return nil
}
