package webhook

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/nodewake/nodewake/certs"
	"github.com/nodewake/nodewake/test/rig"
)

func TestClientsAreSentElsewhereDuringTheShutdownDelay(t *testing.T) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	bundle, err := rig.WriteServingPair(dir)
	require.NoError(t, err)
	source, err := certs.FromDir(dir, log)
	require.NoError(t, err)
	roots, err := cert.NewPoolFromBytes(bundle)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := &Server{Handler: http.NotFoundHandler(), GetCertificate: source.GetCertificate, ShutdownDelay: time.Hour, Log: log}
	go func() { _ = server.Serve(ctx, listener) }()
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	toldToClose := func() bool {
		response, err := client.Post("https://"+listener.Addr().String()+Path, "application/json", nil)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.Close
	}

	assert.False(t, toldToClose())
	stop()
	assert.True(t, toldToClose())
}
