package certs

import (
	"crypto/x509"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const (
	host = "nodewake.nodewake.svc"
	day  = 24 * time.Hour
)

func issue(t require.TestingT, from secretData, host string, now time.Time) secretData {
	data, err := from.renewed(host, now)
	require.NoError(t, err)
	require.NotNil(t, data, "nothing was issued")
	return data
}

// verify judges the pair as the API server would, given ca.crt.
func verify(data secretData, host string, now time.Time) error {
	stored, err := data.pair(host)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(data[caCertKey])
	_, err = stored.leaf().Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now})
	return err
}

func with(data secretData, key string, value []byte) secretData {
	data = maps.Clone(data)
	data[key] = value
	return data
}

func TestRenewal(t *testing.T) {
	start := time.Now()
	good, other := issue(t, nil, host, start), issue(t, nil, host, start)
	const nothing, leaf, all = "nothing", "the leaf", "CA and leaf"

	for name, tc := range map[string]struct {
		stored   secretData
		age      time.Duration
		replaces string
	}{
		"fresh":                        {good, 0, nothing},
		"just under two thirds":        {good, 59 * day, nothing},
		"two thirds":                   {good, 60 * day, leaf},
		"expired":                      {good, 400 * day, leaf},
		"CA at two thirds":             {good, caLifetime * 2 / 3, all},
		"clock a little behind":        {good, -time.Minute, nothing},
		"issued by a clock far ahead":  {good, -day, all},
		"empty":                        {secretData{}, 0, all},
		"garbled leaf":                 {with(good, "tls.crt", []byte("x")), 0, leaf},
		"key of another leaf":          {with(good, "tls.key", other["tls.key"]), 0, leaf},
		"garbled CA":                   {with(good, "ca.crt", []byte("x")), 0, all},
		"unrelated CA":                 {with(good, "ca.crt", other["ca.crt"]), 0, all},
		"no CA key":                    {with(good, "ca.key", nil), 0, nothing},
		"no CA key when the leaf ends": {with(good, "ca.key", nil), 60 * day, all},
		"a leaf in place of the CA":    {with(with(good, "ca.crt", other["tls.crt"]), "ca.key", other["tls.key"]), 0, all},
	} {
		t.Run(name, func(t *testing.T) {
			now := start.Add(tc.age)
			next, err := tc.stored.renewed(host, now)
			require.NoError(t, err)
			if tc.replaces == nothing {
				assert.Nil(t, next)
				return
			}
			assert.NoError(t, verify(next, host, now))
			assert.Equal(t, tc.replaces == leaf, string(next["ca.crt"]) == string(tc.stored["ca.crt"]), "the CA was kept")
		})
	}
}

func TestReplicasWithDifferentHostsSettleOnOneLeaf(t *testing.T) {
	now := time.Now()
	hosts := []string{host, "192.0.2.7", "2001:db8::1", "Hooks.Example.com"}
	var data secretData
	for _, h := range hosts {
		data = issue(t, data, h, now)
	}
	for _, h := range hosts {
		assert.NoError(t, verify(data, h, now))
	}
	assert.Error(t, verify(issue(t, data, host, now.Add(60*day)), hosts[1], now.Add(60*day)), "a renewal drops the names of the past")
}

func TestOneRenewalRepairsAnySecret(t *testing.T) {
	start := time.Now()
	values := [][]byte{nil, []byte("garbage")}
	for _, data := range []secretData{issue(t, nil, host, start), issue(t, nil, "elsewhere", start.Add(-caLifetime))} {
		for _, key := range []string{"tls.crt", "tls.key", "ca.crt", "ca.key"} {
			values = append(values, data[key], data[key][:len(data[key])/2])
		}
	}
	good := issue(t, nil, host, start)
	rapid.Check(t, func(t *rapid.T) {
		data := maps.Clone(good)
		for _, key := range rapid.SliceOf(rapid.SampledFrom([]string{"tls.crt", "tls.key", "ca.crt", "ca.key"})).Draw(t, "keys") {
			data[key] = rapid.SampledFrom(values).Draw(t, key)
		}
		now := start.Add(time.Duration(rapid.IntRange(-2, 4000).Draw(t, "days")) * day)
		next, err := data.renewed(host, now)
		require.NoError(t, err)
		maps.Copy(data, next)

		assert.NoError(t, verify(data, host, now))
		again, err := data.renewed(host, now)
		assert.NoError(t, err)
		assert.Nil(t, again)
	})
}

// The files in testdata/secret are a Secret as the first release writes it. Never make
// them anew: they stand for what is stored in clusters.
func TestStoredSecretStaysReadable(t *testing.T) {
	data := secretData{}
	for _, key := range []string{"tls.crt", "tls.key", "ca.crt", "ca.key"} {
		var err error
		data[key], err = os.ReadFile(filepath.Join("testdata", "secret", key))
		require.NoError(t, err)
	}
	written := time.Date(2010, 1, 1, 0, 0, 0, 0, time.UTC)

	next, err := data.renewed(host, written)
	require.NoError(t, err)
	assert.Nil(t, next)
	assert.Equal(t, data["ca.crt"], issue(t, data, host, written.Add(80*day))["ca.crt"])
}
