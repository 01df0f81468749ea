//go:build !linux

package webhook

import "net"

func listenerOf(tcp *net.TCPListener) net.Listener { return tcp }
