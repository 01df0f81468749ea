package certs

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// Dir serves the pair in a directory that someone else keeps current.
type Dir struct {
	*certwatcher.CertWatcher
}

// FromDir reads tls.crt and tls.key in dir. Run reloads them when they change, and keeps
// the last good pair while they are missing, half written or mismatched.
func FromDir(dir string, log *slog.Logger) (*Dir, error) {
	// The watcher only logs through controller-runtime's process-wide logger.
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	watcher, err := certwatcher.New(filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return nil, fmt.Errorf("read tls.crt and tls.key in %s: %w", dir, err)
	}
	return &Dir{CertWatcher: watcher}, nil
}

// Run implements Source.
func (d *Dir) Run(ctx context.Context) error { return d.Start(ctx) }
