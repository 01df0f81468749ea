package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// trustDelay lets every API server load a new CA before a leaf needs it.
	trustDelay = 30 * time.Second
	// caOverlap is how old the current CA is when the others leave the bundle.
	caOverlap = time.Hour
	// settleTime must also pass with no change of bundle or pair before a CA leaves. A CA
	// may be years old on the day that it is first used here, and another replica may have
	// added one that has not reached this replica yet.
	settleTime = 2 * time.Minute
)

// handover moves from one pair to the next so that the API server trusts the one being
// served at every moment. Every Source is built on it.
type handover struct {
	log    *slog.Logger
	served atomic.Pointer[pair]

	mu           sync.Mutex
	latest       *pair
	registered   bool      // whether anyone reports the live bundle
	live         []byte    // the bundle last reported
	trustedSince time.Time // since when the live bundle has trusted latest
	changed      time.Time // when live or latest last changed
}

func (h *handover) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	served := h.served.Load()
	if served == nil {
		return nil, errors.New("no serving certificate yet")
	}
	return served.tls, nil
}

func (h *handover) Expiry() time.Time {
	if served := h.served.Load(); served != nil {
		return served.leaf().NotAfter
	}
	return time.Time{}
}

// offer serves next at once, unless it needs a CA that the API server does not trust yet.
func (h *handover) offer(next *pair) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if next.equal(h.latest) {
		return
	}
	h.latest, h.trustedSince, h.changed = next, time.Time{}, time.Now()
	if served := h.served.Load(); served == nil || !h.registered || next.trustedBy(served.cas) {
		h.serveLatest()
		return
	}
	h.log.Info("a certificate under a new CA waits for the API server to trust it", "issuer", next.leaf().Issuer.String())
}

func (h *handover) serveLatest() {
	h.served.Store(h.latest)
	h.log.Info("serving a certificate", "issuer", h.latest.leaf().Issuer.String(), "expires", h.latest.leaf().NotAfter)
}

func (h *handover) Bundle(live []byte) []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	h.registered = true
	if !bytes.Equal(live, h.live) {
		h.live, h.changed = live, now
	}
	if h.latest == nil {
		return nil
	}

	// Keeping the live order lets replicas that know different CAs agree on one bundle.
	cas := parseBundle(live)
	h.advance(cas, now)
	needed := slices.Concat(h.served.Load().cas, h.latest.cas)
	if now.Sub(h.latest.newestCA()) >= caOverlap && now.Sub(h.changed) >= settleTime {
		cas = slices.DeleteFunc(cas, func(ca *x509.Certificate) bool { return !slices.ContainsFunc(needed, ca.Equal) })
	}
	return encodeBundle(appendNew(cas, needed...)...)
}

// advance serves a waiting pair once it has been trusted for long enough, or when the
// one being served has expired.
func (h *handover) advance(live []*x509.Certificate, now time.Time) {
	served := h.served.Load()
	if served == h.latest {
		return
	}
	if h.trustedSince.IsZero() || !h.latest.trustedBy(live) {
		h.trustedSince = now
	}
	if now.Sub(h.trustedSince) >= trustDelay || now.After(served.leaf().NotAfter) {
		h.serveLatest()
	}
}
