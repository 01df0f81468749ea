package webhook

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"
)

func connectedPair() (accepted, dialled net.Conn, stop func(), err error) {
	tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, nil, err
	}
	defer tcp.Close()
	if dialled, err = net.Dial("tcp", tcp.Addr().String()); err != nil {
		return nil, nil, nil, err
	}
	accepted, err = listenerOf(tcp).Accept()
	return accepted, dialled, func() { _, _ = accepted.Close(), dialled.Close() }, err
}

func TestSocketsKeepTheContractOfAConn(t *testing.T) { nettest.TestConn(t, connectedPair) }

func TestAWriteLargerThanTheSocketsBufferArrivesWhole(t *testing.T) {
	accepted, dialled, stop, err := connectedPair()
	require.NoError(t, err)
	defer stop()
	sent := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)

	// With no one reading, the write stops part of the way, and says where.
	require.NoError(t, accepted.SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
	first, err := accepted.Write(sent)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	require.NoError(t, accepted.SetWriteDeadline(time.Time{}))
	go func() {
		_, _ = accepted.Write(sent[first:])
		_ = accepted.Close()
	}()
	received, err := io.ReadAll(dialled)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, received))
}
