package webhook

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// MaxBody leaves room around the largest pod, 3 MiB, for the review and for what defaulting adds.
	MaxBody = 6 << 20
	// smallBody is the most that a request may hold without asking the budget.
	smallBody = 32 << 10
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
	budget  budget
	buffers sync.Pool
}

func newBodyReader() *bodyReader {
	reader := &bodyReader{}
	reader.buffers.New = func() any { return &body{reader: reader} }
	return reader
}

type body struct {
	bytes.Buffer

	reader *bodyReader
	share  *share
}

func (br *bodyReader) read(w http.ResponseWriter, r *http.Request) (*body, *refusal) {
	if r.ContentLength > MaxBody {
		return nil, &refusal{status: http.StatusRequestEntityTooLarge, cause: errTooLarge}
	}
	b := br.buffers.Get().(*body)
	err := b.fill(w, r)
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
func (b *body) fill(w http.ResponseWriter, r *http.Request) error {
	source := http.MaxBytesReader(w, r.Body, MaxBody)
	read, err := b.ReadFrom(io.LimitReader(source, smallBody))
	if err != nil || read < smallBody {
		return err
	}
	size := r.ContentLength
	if size < 0 {
		size = MaxBody
	}
	interrupt := func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) }
	if b.share = b.reader.budget.take(r.Context(), size, interrupt); b.share == nil {
		return errBusy
	}
	defer b.reader.budget.arrived(b.share)
	b.Grow(int(size-read) + bytes.MinRead)
	_, err = b.ReadFrom(source)
	return err
}

func (b *body) release() {
	if b.share != nil {
		b.reader.budget.release(b.share)
		b.share = nil
	}
	// A rare huge buffer is not worth keeping.
	if b.Cap() <= 512<<10 {
		b.Reset()
		b.reader.buffers.Put(b)
	}
}
