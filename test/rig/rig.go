// Package rig runs nodewake against real parts on loopback: a Kubernetes
// control plane ([Cluster]), an AWS emulator ([AWS]) and the built binary
// ([Command]). The tests, the demo and the benchmarks share it.
//
// Everything returns errors. The few functions that take a testing.TB add
// skipping, failing and cleaning up. Call [Cleanup] before the program ends.
package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Patience is how long the rig waits for anything. It is generous because the
// machine may be loaded, and only a failure ever waits this long.
const Patience = 3 * time.Minute

// ErrMissingTool is wrapped by the errors of anything that lacks a program.
var ErrMissingTool = errors.New("missing tool")

// Root returns the repository's top directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Tool finds a program where test/tools.sh installs it, or else on PATH.
func Tool(name string) (string, error) {
	dir := os.Getenv("NODEWAKE_TOOLS")
	if dir == "" {
		dir = filepath.Join(os.Getenv("HOME"), ".cache", "nodewake", "tools-2")
	}
	for _, candidate := range []string{filepath.Join(dir, "bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w %s: run `make tools`", ErrMissingTool, name)
}

var scratch = filepath.Join(os.TempDir(), fmt.Sprintf("nodewake-rig-%x", rand.Uint64()))

// TempDir makes a directory that lasts until [Cleanup].
func TempDir() (string, error) {
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(scratch, "")
}

// Cleanup kills every process that the rig started and removes its files.
func Cleanup() {
	running.Range(func(p, _ any) bool {
		p.(*Process).Kill()
		return true
	})
	_ = os.RemoveAll(scratch)
}

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes one before its server has started, or while it restarts.
const firstPort, portCount = 10000, 22000

var (
	portOffset = rand.Int64N(portCount)
	portsTried atomic.Int64
)

// FreeAddress returns a loopback host:port on which nothing listens.
func FreeAddress() string {
	for range portCount {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+(portOffset+portsTried.Add(1))%portCount)
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
	panic("no free port on loopback")
}

var closedAddress = sync.OnceValue(FreeAddress)

// Until calls check until it returns nil. After [Patience] it gives up with
// check's last error.
func Until(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
