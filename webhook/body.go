package webhook

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxBody leaves room around the largest pod, 3 MiB, for the review and for what defaulting adds.
	MaxBody = 6 << 20
	// smallBody is the most that a request may hold without asking the budget.
	smallBody = 32 << 10
	// bodyBudget bounds the memory of all larger bodies together.
	bodyBudget = 16 << 20
	budgetWait = 2 * time.Second
)

var (
	errTooLarge = errors.New("the body is larger than the limit of 6 MiB")
	errBusy     = errors.New("too many large bodies at once")
)

// refusal is a request that gets an HTTP error in place of an AdmissionReview.
type refusal struct {
	status int
	cause  error
}

// bodyReader reads request bodies into reused buffers, within a bound on memory.
type bodyReader struct {
	budget  *semaphore.Weighted
	buffers sync.Pool
}

func newBodyReader() *bodyReader {
	reader := &bodyReader{budget: semaphore.NewWeighted(bodyBudget)}
	reader.buffers.New = func() any { return &body{reader: reader} }
	return reader
}

type body struct {
	bytes.Buffer

	reader   *bodyReader
	reserved int64
}

func (br *bodyReader) read(w http.ResponseWriter, r *http.Request) (*body, *refusal) {
	if r.ContentLength > MaxBody {
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	}
	b := br.buffers.Get().(*body)
	err := b.fill(r.Context(), http.MaxBytesReader(w, r.Body, MaxBody), r.ContentLength)
	if err == nil {
		return b, nil
	}
	b.release()
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	}
	if errors.Is(err, errBusy) {
		return nil, &refusal{status: http.StatusTooManyRequests, cause: err}
	}
	return nil, &refusal{status: http.StatusBadRequest, cause: err}
}

// fill takes from the budget only once a body has proved large, so that announcing one holds nothing.
func (b *body) fill(ctx context.Context, source io.Reader, length int64) error {
	read, err := b.ReadFrom(io.LimitReader(source, smallBody))
	if err != nil || read < smallBody {
		return err
	}
	size := length
	if length < 0 {
		size = MaxBody
	}
	if !b.reader.budget.TryAcquire(size) {
		ctx, cancel := context.WithTimeout(ctx, budgetWait)
		defer cancel()
		if b.reader.budget.Acquire(ctx, size) != nil {
			return errBusy
		}
	}
	b.reserved = size
	b.Grow(int(max(length-read, 0)) + bytes.MinRead)
	_, err = b.ReadFrom(source)
	return err
}

func (b *body) release() {
	if b.reserved > 0 {
		b.reader.budget.Release(b.reserved)
		b.reserved = 0
	}
	// A rare huge buffer is not worth keeping.
	if b.Cap() <= 512<<10 {
		b.Reset()
		b.reader.buffers.Put(b)
	}
}
