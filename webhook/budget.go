package webhook

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// bodyBudget bounds the memory of all large bodies together.
	bodyBudget = 16 << 20
	budgetWait = 2 * time.Second
	// stalledAfter is ample for an API server, which has the whole body at hand when it starts to send.
	stalledAfter = 500 * time.Millisecond
)

// budget shares out the memory for large bodies. A plain semaphore would let a few
// clients that stall keep every large pod from its review.
type budget struct {
	mu   sync.Mutex
	used int64
	// arriving holds the shares whose bodies are still being read, oldest first.
	arriving []*share
}

type share struct {
	size  int64
	since time.Time
	// interrupt fails the read of the body.
	interrupt func()
}

// take waits for a share, and returns nil if there is none in time.
func (b *budget) take(size int64, interrupt func()) *share {
	s := &share{size: size, interrupt: interrupt}
	taken := func(context.Context) (bool, error) { return b.tryTake(s), nil }
	if b.tryTake(s) || wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, budgetWait, false, taken) == nil {
		return s
	}
	return nil
}

// tryTake makes room for the next try, if it fails, by interrupting a body that has stalled.
func (b *budget) tryTake(s *share) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	// No body gets more than half of what is free, so huge ones leave room for the usual ones.
	if 2*s.size <= bodyBudget-b.used {
		s.since = time.Now()
		b.used, b.arriving = b.used+s.size, append(b.arriving, s)
		return true
	}
	if len(b.arriving) > 0 && time.Since(b.arriving[0].since) > stalledAfter {
		b.arriving[0].interrupt()
		b.arriving = slices.Delete(b.arriving, 0, 1)
	}
	return false
}

// arrived ends the time in which a share can be interrupted.
func (b *budget) arrived(s *share) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.arriving = slices.DeleteFunc(b.arriving, func(other *share) bool { return other == s })
}

func (b *budget) release(s *share) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= s.size
}
