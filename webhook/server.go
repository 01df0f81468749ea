package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// transferTimeout is the time for a handshake, a request or an answer. The API server waits no longer for a whole review.
	transferTimeout = 5 * time.Second
	// The API server drops a connection after 90 idle seconds. Closing it first would race with its next review.
	idleTimeout    = 100 * time.Second
	maxHeaderBytes = 16 << 10
)

// Server serves a handler over TLS. It speaks HTTP/1.1 alone, as the API server does to a Service.
type Server struct {
	Handler        fasthttp.RequestHandler
	GetCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// ShutdownDelay is how long to go on serving once told to stop, while the Service's endpoints catch up.
	ShutdownDelay time.Duration
	Log           *slog.Logger
}

// Serve answers until ctx ends, then finishes the reviews under way.
func (s *Server) Serve(ctx context.Context, listener *net.TCPListener) error {
	// net/http would spend more on a request than routing does.
	server := &fasthttp.Server{
		Handler: func(exchange *fasthttp.RequestCtx) {
			s.dispatch(exchange)
			// The API server would use a kept connection to the end, and lose the review that crosses its closing.
			if ctx.Err() != nil {
				exchange.SetConnectionClose()
			}
		},
		ReadTimeout:    transferTimeout,
		WriteTimeout:   transferTimeout,
		IdleTimeout:    idleTimeout,
		ReadBufferSize: maxHeaderBytes,
		ConnState:      newConnections(maxConnections).track,
		// The server reads one byte of a body, and leaves the rest to the handler and its budget.
		StreamRequestBody:            true,
		MaxRequestBodySize:           1,
		DisablePreParseMultipartForm: true,
		LazyRequestTime:              true,
		NoDefaultServerHeader:        true,
		Logger:                       slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		SecureErrorLogMessage:        true,
	}
	secure := tls.NewListener(listenerOf(listener), &tls.Config{GetCertificate: s.GetCertificate, MinVersion: tls.VersionTLS12})

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(secure) }()
	s.Log.Info("serving reviews", "address", listener.Addr().String())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	time.Sleep(s.ShutdownDelay)
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*transferTimeout)
	defer cancel()
	if err := server.ShutdownWithContext(drain); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

func (s *Server) dispatch(exchange *fasthttp.RequestCtx) {
	switch {
	case string(exchange.Path()) != Path:
		exchange.Error("reviews go to "+Path, fasthttp.StatusNotFound)
	case !exchange.IsPost():
		exchange.Error("reviews are posted", fasthttp.StatusMethodNotAllowed)
		exchange.Response.Header.Set("Allow", fasthttp.MethodPost)
	default:
		s.Handler(exchange)
	}
}
