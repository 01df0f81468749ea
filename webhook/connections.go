package webhook

import (
	"container/list"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// maxConnections is far more than API servers keep open, and few enough to bound memory.
const maxConnections = 512

// connections makes room for a new connection by closing the one that has been quiet for longest.
// A plain limit would let idle or slow clients lock the API server out.
type connections struct {
	mu       sync.Mutex
	limit    int
	byAge    list.List
	elements map[net.Conn]*list.Element
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, elements: map[net.Conn]*list.Element{}}
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch element, known := c.elements[conn]; {
	case state == http.StateNew:
		c.elements[conn] = c.byAge.PushBack(conn)
		if c.byAge.Len() > c.limit {
			oldest := c.forget(c.byAge.Front())
			// Closing the TLS connection would wait to send its goodbye.
			_ = oldest.(*tls.Conn).NetConn().Close()
		}
	case !known:
	case state == http.StateClosed:
		c.forget(element)
	default:
		c.byAge.MoveToBack(element)
	}
}

func (c *connections) forget(element *list.Element) net.Conn {
	conn := c.byAge.Remove(element).(net.Conn)
	delete(c.elements, conn)
	return conn
}
