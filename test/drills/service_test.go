package drills

import (
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

// service stands in for the webhook's Service, which needs kube-proxy. Like that, it sends
// each new connection to a ready replica and leaves open connections where they are.
type service struct {
	address string

	mu       sync.Mutex
	backends []string
}

func newService(t *testing.T) *service {
	s := &service{address: rig.FreeAddress()}
	listener, err := net.Listen("tcp", s.address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(client)
		}
	}()
	return s
}

func (s *service) url() string { return "https://" + s.address + "/mutate" }

func (s *service) add(replica *rig.Daemon) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backends = append(s.backends, replica.Address)
}

func (s *service) remove(replica *rig.Daemon) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backends = slices.DeleteFunc(s.backends, func(address string) bool { return address == replica.Address })
}

func (s *service) pick() (address string, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.backends) == 0 {
		return "", false
	}
	return s.backends[rand.N(len(s.backends))], true
}

func (s *service) forward(client net.Conn) {
	defer client.Close()
	address, found := s.pick()
	if !found {
		return
	}
	backend, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(backend, client)
		_ = backend.Close()
	}()
	_, _ = io.Copy(client, backend)
}
