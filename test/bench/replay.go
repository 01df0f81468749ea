package main

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

// replayProxy is a proxy in front of the emulator, which is far slower than AWS. It records each call that
// succeeds, writes included, and repeats the answer when the same call comes again.
// So the second run of a command sees the same account as the first, and does not wait for the emulator.
type replayProxy struct {
	*httptest.Server
	emulator http.Handler
	answers  sync.Map // request → *httptest.ResponseRecorder

	// latency, in nanoseconds, is added to every call.
	latency       atomic.Int64
	calls, misses atomic.Int64
}

func newReplayProxy(emulator string) (*replayProxy, error) {
	target, err := url.Parse(emulator)
	p := &replayProxy{emulator: httputil.NewSingleHostReverseProxy(target)}
	p.Server = httptest.NewServer(p)
	return p, err
}

func (p *replayProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.calls.Add(1)
	time.Sleep(time.Duration(p.latency.Load()))
	body, _ := io.ReadAll(r.Body) // The emulator refuses an incomplete body.
	key := r.Method + r.RequestURI + string(body)
	answer := httptest.NewRecorder()
	if recorded, ok := p.answers.Load(key); ok {
		answer = recorded.(*httptest.ResponseRecorder)
	} else {
		p.misses.Add(1)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if p.emulator.ServeHTTP(answer, r); answer.Code == http.StatusOK {
			p.answers.Store(key, answer)
		}
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}

// forget lets the next calls see what has been written.
func (p *replayProxy) forget() { p.answers.Clear() }
