package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Path is where reviews are posted.
const Path = "/mutate"

// Server serves a handler over TLS.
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
	mux.HandleFunc("POST "+Path, func(w http.ResponseWriter, r *http.Request) {
		// The API server would use a kept connection to the end, and lose the review that crosses its closing.
		if ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		s.Handler.ServeHTTP(w, r)
	})
	server := &http.Server{
		Handler:           mux,
		TLSConfig:         &tls.Config{GetCertificate: s.GetCertificate, MinVersion: tls.VersionTLS12},
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       10 * time.Second,
		WriteTimeout:      15 * time.Second,
		// The API server drops a connection after 90 idle seconds. Closing it first would race with its next review.
		IdleTimeout:    100 * time.Second,
		MaxHeaderBytes: 16 << 10,
		ConnState:      newConnections(maxConnections).track,
		ErrorLog:       slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	// The API server calls a Service over HTTP/1.1, so HTTP/2 would only add ways to be attacked.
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
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), server.WriteTimeout)
	defer cancel()
	if err := server.Shutdown(drain); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}
