package webhook

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxBody leaves room around the largest pod, 3 MiB, for the review and for what defaulting adds.
	MaxBody = 6 << 20
	// A body of up to smallBody costs about as much memory as its connection, and is read at once.
	smallBody = 32 << 10
	// A body over hugeBody is larger than nearly any real pod.
	hugeBody = 512 << 10

	// The memory for all large bodies together, and for all huge ones. The budgets are
	// separate so that huge bodies, which may be junk, never delay the review of a real pod.
	largeBudget = 32 << 20
	hugeBudget  = MaxBody
	// budgetWait is how long a request waits for its part of a budget.
	budgetWait = 3 * time.Second
	// budgetedReadTimeout is shorter than budgetWait, so that a request outlasts the stalled ones ahead of it.
	budgetedReadTimeout = 2 * time.Second
)

var (
	errTooLarge = errors.New("the body is larger than the limit of 6 MiB")
	errBusy     = errors.New("too many large bodies at once")
)

// bodyReader reads request bodies within a bound on memory.
type bodyReader struct {
	large, huge *semaphore.Weighted
	buffers     sync.Pool
}

func newBodyReader() *bodyReader {
	return &bodyReader{
		large: semaphore.NewWeighted(largeBudget), huge: semaphore.NewWeighted(hugeBudget),
		buffers: sync.Pool{New: func() any { return new(bytes.Buffer) }},
	}
}

// read calls use with the request's body, which is valid only during that call.
func (b *bodyReader) read(w http.ResponseWriter, r *http.Request, use func(body []byte) error) error {
	size := r.ContentLength
	if size > MaxBody {
		return errTooLarge
	}
	if size < 0 {
		size = MaxBody // The API server always states the length.
	}
	if size > smallBody {
		budget := b.large
		if size > hugeBody {
			budget = b.huge
		}
		wait, cancel := context.WithTimeout(r.Context(), budgetWait)
		defer cancel()
		if budget.Acquire(wait, size) != nil {
			return errBusy
		}
		defer budget.Release(size)
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(budgetedReadTimeout)) // The read reports a closed connection.
	}

	buffer := b.buffers.Get().(*bytes.Buffer)
	if size <= hugeBody {
		defer b.buffers.Put(buffer)
	}
	// A slow request must not hold much more memory than it was counted for.
	if buffer.Reset(); int64(buffer.Cap()) > 4*max(size, smallBody/2) {
		*buffer = bytes.Buffer{}
	}
	buffer.Grow(int(size) + bytes.MinRead)
	_, err := buffer.ReadFrom(http.MaxBytesReader(w, r.Body, MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err != nil {
		return err
	}
	return use(buffer.Bytes())
}
