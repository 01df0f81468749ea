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

// tape stands before the emulator, which is far slower than AWS. It records each call that
// succeeds, writes included, and plays the answer back when the same call comes again.
// So a command that is run twice meets the same account twice, and the second time no emulator.
type tape struct {
	*httptest.Server
	emulator http.Handler
	answers  sync.Map // request → *httptest.ResponseRecorder

	// latency, in nanoseconds, is added to every call.
	latency       atomic.Int64
	calls, misses atomic.Int64
}

func newTape(emulator string) (*tape, error) {
	target, err := url.Parse(emulator)
	t := &tape{emulator: httputil.NewSingleHostReverseProxy(target)}
	t.Server = httptest.NewServer(t)
	return t, err
}

func (t *tape) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	t.calls.Add(1)
	time.Sleep(time.Duration(t.latency.Load()))
	body, _ := io.ReadAll(r.Body) // The emulator refuses a part of one.
	key := r.Method + r.RequestURI + string(body)
	answer := httptest.NewRecorder()
	if recorded, ok := t.answers.Load(key); ok {
		answer = recorded.(*httptest.ResponseRecorder)
	} else {
		t.misses.Add(1)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if t.emulator.ServeHTTP(answer, r); answer.Code == http.StatusOK {
			t.answers.Store(key, answer)
		}
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes())
}

// erase lets the next calls see what has been written.
func (t *tape) erase() { t.answers.Clear() }
