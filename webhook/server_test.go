package webhook

import (
	"bufio"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/nodewake/nodewake/certs"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
)

// start runs a server until ctx ends, and returns its address and a client's settings for it.
func start(ctx context.Context, t *testing.T) (address string, trust *tls.Config) {
	t.Helper()
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	bundle, err := rig.WriteServingPair(dir)
	require.NoError(t, err)
	source, err := certs.FromDir(dir, log)
	require.NoError(t, err)
	roots, err := cert.NewPoolFromBytes(bundle)
	require.NoError(t, err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })

	server := &Server{
		Handler:        newTestHandler(t, &routing.Cluster{}),
		GetCertificate: source.GetCertificate, ShutdownDelay: time.Hour, Log: log,
	}
	go func() { _ = server.Serve(ctx, listener) }()
	return listener.Addr().String(), &tls.Config{RootCAs: roots}
}

// serve runs a server until ctx ends, and returns a function that sends it a review.
func serve(ctx context.Context, t *testing.T) func(method, target string, header http.Header) (status int, closes bool) {
	t.Helper()
	address, trust := start(ctx, t)
	// The API server offers HTTP/2 to a URL on loopback.
	client := http.Client{Transport: &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: true}}
	return func(method, target string, header http.Header) (int, bool) {
		request, err := http.NewRequest(method, "https://"+address+target, strings.NewReader(reviewOf(gpuPod)))
		require.NoError(t, err)
		request.Header = header
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode, response.Close
	}
}

func TestOnlyPostsToThePathAreReviewed(t *testing.T) {
	send := serve(t.Context(), t)
	token := func(length int) http.Header { return http.Header{"Authorization": {strings.Repeat("x", length)}} }
	for name, c := range map[string]struct {
		method, target string
		header         http.Header
		want           int
	}{
		"as the API server asks": {http.MethodPost, registration.Path + "?timeout=5s", nil, 200},
		"with a long token":      {http.MethodPost, registration.Path, token(maxHeaderBytes / 2), 200},
		"said to be a form":      {http.MethodPost, registration.Path, http.Header{"Content-Type": {"multipart/form-data; boundary=x"}}, 200},
		"another path":           {http.MethodPost, "/validate", nil, 404},
		"another method":         {http.MethodPut, registration.Path, nil, 405},
		"too many header bytes":  {http.MethodPost, registration.Path, token(2 * maxHeaderBytes), 431},
	} {
		status, _ := send(c.method, c.target, c.header)
		assert.Equal(t, c.want, status, name)
	}
}

func TestEveryConnectionOfABurstStaysOpen(t *testing.T) {
	address, trust := start(t.Context(), t)
	review := func(connection net.Conn) {
		request, err := http.NewRequest(http.MethodPost, "https://"+address+registration.Path, strings.NewReader(reviewOf(gpuPod)))
		require.NoError(t, err)
		require.NoError(t, request.Write(connection))
		response, err := http.ReadResponse(bufio.NewReader(connection), request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode)
	}
	var connections []net.Conn
	for range 800 {
		connection, err := (&tls.Dialer{Config: trust}).DialContext(t.Context(), "tcp", address)
		require.NoError(t, err)
		t.Cleanup(func() { _ = connection.Close() })
		review(connection)
		connections = append(connections, connection)
	}
	for _, connection := range connections {
		review(connection)
	}
}

func TestClientsAreSentElsewhereDuringTheShutdownDelay(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	send := serve(ctx, t)

	_, closes := send(http.MethodPost, registration.Path, nil)
	assert.False(t, closes)
	stop()
	status, closes := send(http.MethodPost, registration.Path, nil)
	assert.Equal(t, http.StatusOK, status)
	assert.True(t, closes)
}
