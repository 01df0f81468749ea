package traffic

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodewake/nodewake/webhook"
)

// Closed is the outcome for a client that is hung up on. Any other outcome is an HTTP status.
const Closed = "closed"

// Hostile is one kind of bad client.
type Hostile struct {
	Name    string
	Clients int
	// Within is how soon the webhook should be rid of each.
	Within time.Duration
	// open connects, and returns a function that misbehaves until the server ends it.
	open func(Server) (misbehave func() (outcome string, err error), err error)
}

// Hostiles returns the kinds of bad client. Crowd is how many idle connections each idle kind opens.
func Hostiles(review []byte, crowd int) []Hostile {
	const million = 1 << 20
	oversized := bytes.Repeat([]byte(" "), webhook.MaxBody+1<<20)
	with := func(field string) Request {
		return Post(bytes.Replace(review, []byte(`"spec":{`), []byte(`"spec":{`+field+","), 1))
	}
	chunked := slices.Concat(head("Transfer-Encoding: chunked"), fmt.Appendf(nil, "%x\r\n", len(oversized)), oversized)
	return []Hostile{
		{"Oversized body, announced", 8, time.Second, sends(Post(oversized), nil)},
		{"Oversized body, chunked", 8, 3 * time.Second, sends(chunked, nil)},
		{"Nested a million deep", 8, 3 * time.Second, sends(with(`"x":`+strings.Repeat("[", million)+strings.Repeat("]", million)), nil)},
		{"A million containers", 8, 3 * time.Second, sendsOddPod(with(`"initContainers":[` + strings.Repeat("{},", million) + "{}]"))},
		{"A name of two million escapes", 8, 3 * time.Second, sendsOddPod(with(`"nodeName":"` + strings.Repeat(`a\n`, 2_000_000) + `"`))},
		{"Headers at a byte a second", 100, 6 * time.Second, sends(nil, announce(len(review)))},
		{"Body at a byte a second", 100, 6 * time.Second, sends(announce(len(review)), review)},
		{"Body that stalls at 100 KB", 200, 6 * time.Second, sends(slices.Concat(announce(128<<10), oversized[:100<<10]), nil)},
		{"Body that stalls at 3 MB", 8, 6 * time.Second, sends(slices.Concat(announce(4<<20), oversized[:3<<20]), nil)},
		{"Idle before the handshake", crowd, 6 * time.Second, staysSilent},
		{"Idle after the handshake", crowd, 6 * time.Second, sends(nil, nil)},
	}
}

// sends makes a client that must be refused or hung up on.
func sends(atOnce, slowly []byte) func(Server) (func() (string, error), error) {
	return sender(atOnce, slowly, func(status int, _ []byte) bool { return status == http.StatusOK })
}

// sendsOddPod makes a client whose pod may be admitted, but not routed.
func sendsOddPod(request Request) func(Server) (func() (string, error), error) {
	return sender(request, nil, func(_ int, body []byte) bool { return Pinned(body) == nil })
}

// sender makes a client that sends one part at once, and the other at a byte a second.
func sender(atOnce, slowly []byte, served func(status int, body []byte) bool) func(Server) (func() (string, error), error) {
	return func(s Server) (func() (string, error), error) {
		client, err := s.Connect()
		return func() (string, error) {
			defer client.NetConn().Close()
			go func() {
				_, err := client.Write(atOnce)
				for i := 0; err == nil && i < len(slowly); i++ {
					_, err = client.Write(slowly[i : i+1])
					time.Sleep(time.Second)
				}
			}()
			switch status, body, err := client.receive(); {
			case err != nil:
				return ended(err)
			case served(status, body):
				return "", fmt.Errorf("it was served: %.200s", body)
			default:
				return fmt.Sprint(status), nil
			}
		}, err
	}
}

func staysSilent(s Server) (func() (string, error), error) {
	conn, err := s.dial()
	return func() (string, error) {
		defer conn.Close()
		_, err := io.Copy(io.Discard, conn)
		return ended(err)
	}, err
}

func ended(err error) (string, error) {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return "", fmt.Errorf("it was still connected after %v", clientTimeout)
	}
	return Closed, nil
}

// Fate is what became of the clients of one kind.
type Fate struct {
	// Outcomes counts the clients by status, or [Closed].
	Outcomes map[string]int
	Longest  time.Duration
}

// Run connects the clients one after the other, and waits until the server is rid of all.
// It fails if one of them is served, or kept.
func (h Hostile) Run(s Server) (Fate, error) {
	fate := Fate{Outcomes: map[string]int{}}
	var failure error
	var mu sync.Mutex
	var clients sync.WaitGroup
	for range h.Clients {
		misbehave, err := h.open(s)
		if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
			return Fate{}, fmt.Errorf("%s: %w", h.Name, err)
		}
		if err != nil {
			misbehave = func() (string, error) { return ended(err) }
		}
		start := time.Now()
		clients.Go(func() {
			outcome, err := misbehave()
			mu.Lock()
			defer mu.Unlock()
			fate.Outcomes[outcome]++
			if fate.Longest = max(fate.Longest, time.Since(start)); err != nil {
				failure = fmt.Errorf("%s: %w", h.Name, err)
			}
		})
	}
	clients.Wait()
	return fate, failure
}
