package wake

import (
	"context"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// concurrentWrites bounds the calls in flight.
const concurrentWrites = 10

// ignoreRaces drops the errors that mean that the pod has changed or gone. The watch reports that, and starts another decision.
func ignoreRaces(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// isRefusal reports whether the same call would fail again.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err)
}

// each writes all the items, a few at a time, and returns the first error.
func each[T any](ctx context.Context, items []T, write func(context.Context, T) error) error {
	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	for _, item := range items {
		writes.Go(func() error { return write(ctx, item) })
	}
	return writes.Wait()
}
