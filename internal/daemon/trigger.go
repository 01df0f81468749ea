package daemon

import (
	"context"
	"time"

	"k8s.io/client-go/tools/cache"
)

// Trigger runs a job when something has changed. Changes that arrive during a run cause one more run.
type Trigger struct{ fired chan struct{} }

// NewTrigger returns a trigger that has not fired.
func NewTrigger() Trigger { return Trigger{make(chan struct{}, 1)} }

// Fire asks for a run. It never blocks.
func (t Trigger) Fire() {
	select {
	case t.fired <- struct{}{}:
	default:
	}
}

// Run runs the job now, whenever the trigger fires, and when the time that the job last returned has passed, until ctx ends.
func (t Trigger) Run(ctx context.Context, job func(context.Context) (again time.Duration)) {
	for ctx.Err() == nil {
		again := job(ctx)
		select {
		case <-ctx.Done():
		case <-t.fired:
		case <-time.After(again):
		}
	}
}

// OnEvent returns an informer's handler that calls notify for every event.
func OnEvent(notify func()) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { notify() }, UpdateFunc: func(_, _ any) { notify() }, DeleteFunc: func(any) { notify() },
	}
}
