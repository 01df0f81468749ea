package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/nodewake/nodewake/internal/registration"
)

const (
	// readTimeout is the time for a handshake, or for a request. The API server waits no longer for a whole review.
	readTimeout = 5 * time.Second
	// writeTimeout includes the time to read the body, so it must be longer.
	writeTimeout = 2 * readTimeout
	// The API server drops a connection after 90 idle seconds. Closing it first would race with its next review.
	idleTimeout    = 100 * time.Second
	maxHeaderBytes = 16 << 10
)

// Server serves a handler over TLS. It speaks only HTTP/1.1, as the API server does to a Service.
//
// The number of connections has no limit: in a burst, the API server opens one for each pod.
type Server struct {
	Handler        http.Handler
	GetCertificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// ShutdownDelay is how long to go on serving once told to stop, while the Service's endpoints catch up.
	ShutdownDelay time.Duration
	Log           *slog.Logger
}

// Serve answers until ctx ends, then finishes the reviews under way.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+registration.Path, func(w http.ResponseWriter, r *http.Request) {
		// Move the API server to another replica now. A review that it sent just as we closed the connection would be lost.
		if ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		s.Handler.ServeHTTP(w, r)
	})
	server := &http.Server{
		Handler:        mux,
		TLSConfig:      &tls.Config{GetCertificate: s.GetCertificate, MinVersion: tls.VersionTLS12},
		Protocols:      new(http.Protocols),
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		ErrorLog:       slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)

	failed := make(chan error, 1)
	go func() { failed <- server.ServeTLS(listener, "", "") }()
	s.Log.Info("serving reviews", "address", listener.Addr().String())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	time.Sleep(s.ShutdownDelay)
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if err := server.Shutdown(drain); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}
