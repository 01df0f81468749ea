package webhook

import (
	"container/list"
	"crypto/tls"
	"net"
	"sync"

	"github.com/valyala/fasthttp"
)

// maxConnections is far more than API servers keep open, and few enough to bound memory.
const maxConnections = 512

// connections makes room for a new connection by closing one that has been quiet for long.
// A plain limit would let idle or slow clients lock the API server out.
type connections struct {
	mu    sync.Mutex
	limit int
	// Connections that have had an answer queue apart from those that have not, each with the
	// quietest in front. The longer queue gives way, so a flood of one kind spares the other.
	fresh, answered list.List
	places          map[net.Conn]place
}

type place struct {
	queue   *list.List
	element *list.Element
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, places: map[net.Conn]place{}}
}

func (c *connections) track(conn net.Conn, state fasthttp.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch at, known := c.places[conn]; {
	case state == fasthttp.StateNew:
		c.places[conn] = place{&c.fresh, c.fresh.PushBack(conn)}
		if len(c.places) > c.limit {
			c.closeOne()
		}
	case !known:
	case state == fasthttp.StateClosed:
		c.forget(conn)
	case state == fasthttp.StateIdle && at.queue == &c.fresh:
		c.forget(conn)
		c.places[conn] = place{&c.answered, c.answered.PushBack(conn)}
	default:
		at.queue.MoveToBack(at.element)
	}
}

func (c *connections) closeOne() {
	queue := &c.fresh
	if c.answered.Len() > c.fresh.Len() {
		queue = &c.answered
	}
	conn := queue.Front().Value.(*tls.Conn)
	c.forget(conn)
	// Closing the TLS connection would wait to send its goodbye.
	_ = conn.NetConn().Close()
}

func (c *connections) forget(conn net.Conn) {
	at := c.places[conn]
	at.queue.Remove(at.element)
	delete(c.places, conn)
}
