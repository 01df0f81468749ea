package webhook

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// MaxBody leaves room around the largest pod, 3 MiB, for the review and for what defaulting adds.
	MaxBody = 6 << 20
	// smallBody is the most that a request may hold without asking the budget.
	smallBody = 32 << 10
	// hugeBody is more than nearly any real pod takes.
	hugeBody = 512 << 10
)

var (
	errTooLarge = errors.New("the body is larger than the limit of 6 MiB")
	errBusy     = errors.New("too many large bodies at once")
)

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

func (br *bodyReader) read(exchange *fasthttp.RequestCtx) (*body, error) {
	b := br.buffers.Get().(*body)
	if err := b.fill(exchange); err != nil {
		b.release()
		return nil, err
	}
	return b, nil
}

// fill takes from the budget only once a body has proved large, so that announcing one holds nothing.
func (b *body) fill(exchange *fasthttp.RequestCtx) error {
	source, size := exchange.RequestBodyStream(), int64(exchange.Request.Header.ContentLength())
	switch {
	case source == nil:
		return nil
	case size > MaxBody:
		return errTooLarge
	case size < 0:
		size = MaxBody
	}
	read, err := b.ReadFrom(io.LimitReader(source, smallBody))
	if err != nil || read < smallBody {
		return err
	}
	conn := exchange.Conn()
	if b.share = b.reader.budget.take(size, func() { _ = conn.SetReadDeadline(time.Now()) }); b.share == nil {
		return errBusy
	}
	defer b.reader.budget.arrived(b.share)
	b.Grow(int(size-read) + 1 + bytes.MinRead)
	if _, err = b.ReadFrom(io.LimitReader(source, size-read+1)); b.Len() > MaxBody {
		return errTooLarge
	}
	return err
}

func (b *body) release() {
	if b.share != nil {
		b.reader.budget.release(b.share)
		b.share = nil
	}
	// A rare huge buffer is not worth keeping.
	if b.Cap() <= hugeBody {
		b.Reset()
		b.reader.buffers.Put(b)
	}
}
