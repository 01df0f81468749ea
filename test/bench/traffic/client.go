// Package traffic holds the clients, well and badly behaved, that benchmarks and tests use against a local webhook.
package traffic

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/util/cert"
)

// clientTimeout bounds every exchange. It is longer than the webhook's longest time-out.
const clientTimeout = 2 * time.Minute

// Server is a webhook on loopback.
type Server struct {
	Address  string
	CABundle []byte
}

// Client is one keep-alive HTTP/1.1 connection. Unlike net/http's it never retries,
// and it leaves most of the processor to the server.
type Client struct {
	*tls.Conn
	answers *bufio.Reader
}

func (s Server) dial() (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", s.Address, clientTimeout)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(clientTimeout))
}

// Connect makes a connection, and verifies the server's certificate.
func (s Server) Connect() (*Client, error) {
	roots, err := cert.NewPoolFromBytes(s.CABundle)
	if err != nil {
		return nil, err
	}
	conn, err := s.dial()
	if err != nil {
		return nil, err
	}
	secure := tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"})
	if err := secure.Handshake(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &Client{Conn: secure, answers: bufio.NewReader(secure)}, nil
}

// Request is an HTTP request as it goes over the wire.
type Request []byte

func head(lengthHeader string) Request {
	return Request("POST /mutate HTTP/1.1\r\nHost: nodewake\r\nContent-Type: application/json\r\n" + lengthHeader + "\r\n\r\n")
}

func announce(length int) Request { return head(fmt.Sprint("Content-Length: ", length)) }

// Post returns the request that posts a review.
func Post(review []byte) Request { return append(announce(len(review)), review...) }

// Do sends a request and returns the answer's body. Any status but 200 is an error.
func (c *Client) Do(request Request) ([]byte, error) {
	_ = c.SetDeadline(time.Now().Add(clientTimeout)) // The write reports a closed connection.
	if _, err := c.Write(request); err != nil {
		return nil, err
	}
	status, body, err := c.receive()
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("status %d: %s", status, bytes.TrimSpace(body))
	}
	return body, err
}

func (c *Client) receive() (status int, body []byte, err error) {
	response, err := http.ReadResponse(c.answers, nil)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// Pinned fails unless the answer admits the pod with a node selector.
func Pinned(answer []byte) error {
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(answer, &review); err != nil {
		return err
	}
	if r := review.Response; r == nil || !r.Allowed || !bytes.Contains(r.Patch, []byte(`"/spec/nodeSelector`)) {
		return fmt.Errorf("the pod was not pinned: %s", answer)
	}
	return nil
}
