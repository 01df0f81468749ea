package certs

import (
	"bytes"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var quiet = slog.New(slog.DiscardHandler)

func pairOf(t *testing.T, data secretData) *pair {
	t.Helper()
	p, err := data.pair(host)
	require.NoError(t, err)
	return p
}

func pairAged(t *testing.T, age time.Duration) *pair {
	t.Helper()
	return pairOf(t, issue(t, nil, host, time.Now().Add(-age)))
}

func bundleOf(pairs ...*pair) (bundle []byte) {
	for _, p := range pairs {
		bundle = append(bundle, encodeBundle(p.cas...)...)
	}
	return bundle
}

// apiServer holds the live bundle that replicas keep.
type apiServer struct {
	t        *testing.T
	bundle   []byte
	writes   int
	replicas []*handover
}

func (a *apiServer) start(p *pair) *handover {
	replica := &handover{log: quiet}
	replica.offer(p)
	a.replicas = append(a.replicas, replica)
	a.run(time.Second)
	return replica
}

// run lets time pass, and checks that no replica serves what the bundle does not trust.
func (a *apiServer) run(d time.Duration) {
	for range d / time.Second {
		for _, replica := range a.replicas {
			if want := replica.Bundle(a.bundle); !bytes.Equal(want, a.bundle) {
				a.bundle = want
				a.writes++
			}
		}
		for _, replica := range a.replicas {
			require.Contains(a.t, string(a.bundle), string(bundleOf(replica.served.Load())))
		}
		time.Sleep(time.Second)
	}
}

func TestHandover(t *testing.T) {
	for name, test := range map[string]func(t *testing.T, api *apiServer){
		"a new CA is trusted first, served after 30 seconds, and alone after an hour": func(t *testing.T, api *apiServer) {
			old, next := pairAged(t, day), pairAged(t, 0)
			a, b := api.start(old), api.start(old)
			a.offer(next)
			b.offer(next)
			api.run(30 * time.Second)
			assert.Equal(t, bundleOf(old, next), api.bundle)
			assert.Same(t, old, a.served.Load())
			api.run(2 * time.Second)
			assert.Same(t, next, a.served.Load())
			assert.Same(t, next, b.served.Load())
			api.run(59 * time.Minute)
			assert.Equal(t, bundleOf(old, next), api.bundle)
			api.run(time.Minute)
			assert.Equal(t, bundleOf(next), api.bundle)
			assert.Equal(t, 3, api.writes)
		},
		"the wait starts when the CA is live, not when it is offered": func(t *testing.T, api *apiServer) {
			old := pairAged(t, day)
			replica := api.start(old)
			replica.offer(pairAged(t, 0))
			for range 10 {
				replica.Bundle(api.bundle) // The write fails.
				time.Sleep(time.Minute)
			}
			api.run(29 * time.Second)
			assert.Same(t, old, replica.served.Load())
		},
		"a leaf under the same CA is served at once": func(t *testing.T, api *apiServer) {
			data := issue(t, nil, host, time.Now().Add(-70*day))
			replica, renewed := api.start(pairOf(t, data)), pairOf(t, issue(t, data, host, time.Now()))
			replica.offer(renewed)
			assert.Equal(t, renewed.leaf().NotAfter, replica.Expiry())
			api.run(time.Minute)
			assert.Equal(t, 1, api.writes)
		},
		"an expired leaf is not worth the wait": func(t *testing.T, api *apiServer) {
			replica, next := api.start(pairAged(t, 100*day)), pairAged(t, 0)
			replica.offer(next)
			api.run(time.Second)
			assert.Same(t, next, replica.served.Load())
		},
		"replicas that learn of an old CA 90 seconds apart do not fight": func(t *testing.T, api *apiServer) {
			old, next := pairAged(t, day), pairAged(t, 2*day)
			a, b := api.start(old), api.start(old)
			api.run(5 * time.Minute)
			a.offer(next)
			api.run(90 * time.Second)
			b.offer(next)
			api.run(5 * time.Minute)
			assert.Equal(t, bundleOf(next), api.bundle)
			assert.Equal(t, 3, api.writes)
		},
		"a replica that starts keeps the CA of those that run": func(t *testing.T, api *apiServer) {
			old, next := pairAged(t, day), pairAged(t, 2*day)
			api.start(old)
			assert.Same(t, next, api.start(next).served.Load())
			assert.Equal(t, bundleOf(old, next), api.bundle)
		},
		"a wiped bundle regains the CA in use and the one waiting": func(t *testing.T, api *apiServer) {
			old, next := pairAged(t, day), pairAged(t, 0)
			api.start(old).offer(next)
			api.bundle = []byte("garbage")
			api.run(time.Second)
			assert.Equal(t, bundleOf(old, next), api.bundle)
		},
		"a CA that someone added leaves": func(t *testing.T, api *apiServer) {
			ours := pairAged(t, day)
			api.start(ours)
			api.bundle = slices.Concat(api.bundle, bundleOf(pairAged(t, 0)))
			api.run(settleTime + time.Second)
			assert.Equal(t, bundleOf(ours), api.bundle)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, &apiServer{t: t}) })
		})
	}
}

func TestNothingToServe(t *testing.T) {
	empty := &secretSource{}
	_, err := empty.GetCertificate(nil)
	assert.Error(t, err)
	assert.Nil(t, empty.Bundle([]byte("live")))
	assert.Zero(t, empty.Expiry())
}
