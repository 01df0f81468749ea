package webhook

import (
	"net"
	"syscall"
	"unsafe"
)

// socket reads and writes without telling Go's scheduler that the call may block, which it cannot. The threads
// that the scheduler would wake cost an eighth of a review. Whatever is not a plain success is left to the Conn.
type socket struct {
	net.Conn

	raw syscall.RawConn
}

type socketListener struct{ *net.TCPListener }

func listenerOf(tcp *net.TCPListener) net.Listener { return socketListener{tcp} }

func (l socketListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	raw, err := conn.SyscallConn()
	return &socket{conn, raw}, err
}

func (s *socket) Read(p []byte) (int, error) {
	if n := transfer(s.raw.Read, syscall.SYS_READ, p); n > 0 {
		return n, nil
	}
	return s.Conn.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	n := transfer(s.raw.Write, syscall.SYS_WRITE, p)
	if n == len(p) {
		return n, nil
	}
	rest, err := s.Conn.Write(p[n:])
	return n + rest, err
}

// transfer makes the call as soon as the socket is ready for it, and returns how many bytes it moved.
func transfer(whenReady func(func(fd uintptr) bool) error, call uintptr, p []byte) (moved int) {
	_ = whenReady(func(fd uintptr) bool {
		n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		if errno == 0 {
			moved = int(n)
		}
		return errno != syscall.EAGAIN
	})
	return moved
}
