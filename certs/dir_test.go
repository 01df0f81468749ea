package certs

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/test/rig"
)

func write(t *testing.T, dir string, data secretData, keys ...string) {
	t.Helper()
	for _, key := range keys {
		require.NoError(t, os.WriteFile(filepath.Join(dir, key), data[key], 0o600))
	}
}

func TestDirReloadsAndKeepsTheLastGoodPair(t *testing.T) {
	dir := t.TempDir()
	first, second := issue(t, nil, host, time.Now().Add(-day)), issue(t, nil, host, time.Now())
	write(t, dir, first, "tls.crt", "tls.key")
	source, err := FromDir(dir, quiet)
	require.NoError(t, err)
	go func() { _ = source.Run(t.Context()) }()

	write(t, dir, second, "tls.crt")
	require.Error(t, source.(*directory).watcher.ReadCertificate())
	assert.Equal(t, pairOf(t, first).leaf().NotAfter, source.Expiry())

	write(t, dir, second, "tls.key")
	want := pairOf(t, second).leaf().NotAfter
	rig.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, source.Expiry()) })
}

func TestDirCA(t *testing.T) {
	data, other := issue(t, nil, host, time.Now()), issue(t, nil, host, time.Now())
	chain := append(append([]byte{}, data["tls.crt"]...), data["ca.crt"]...)
	for name, tc := range map[string]struct {
		files secretData
		want  []byte
	}{
		"ca.crt":                            {data, data["ca.crt"]},
		"the top of the chain without one":  {with(with(data, "ca.crt", nil), "tls.crt", chain), data["ca.crt"]},
		"the leaf when it is all there is":  {with(data, "ca.crt", nil), data["tls.crt"]},
		"the leaf when ca.crt is unrelated": {with(data, "ca.crt", other["ca.crt"]), data["tls.crt"]},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			write(t, dir, tc.files, "tls.crt", "tls.key", "ca.crt")
			source, err := FromDir(dir, quiet)
			require.NoError(t, err)
			assert.Equal(t, string(tc.want), string(source.Bundle(nil)))
		})
	}
}

func TestDirWithoutAPairIsRefused(t *testing.T) {
	dir := t.TempDir()
	_, err := FromDir(dir, quiet)
	assert.ErrorContains(t, err, filepath.Join(dir, "tls.crt"))
}
