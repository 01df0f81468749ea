package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// directory serves a pair that someone else keeps current.
type directory struct {
	handover
	watcher *certwatcher.CertWatcher
	caFile  string
	loading sync.Mutex // keeps a slow load from overtaking a later one
}

// FromDir serves tls.crt and tls.key in dir, with ca.crt as their CA if it is there. Run
// reloads them when they change, and keeps the last good pair while they are missing,
// half written or mismatched.
func FromDir(dir string, log *slog.Logger) (Source, error) {
	// The watcher only logs through controller-runtime's process-wide logger.
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	d := &directory{handover: handover{log: log}, caFile: filepath.Join(dir, caCertKey)}
	var err error
	d.watcher, err = certwatcher.New(filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey))
	if err == nil {
		err = d.load()
	}
	if err != nil {
		return nil, fmt.Errorf("read tls.crt and tls.key in %s: %w", dir, err)
	}
	d.watcher.RegisterCallback(func(tls.Certificate) {
		// The watcher holds its lock during the first call, and load takes that lock.
		go func() {
			if err := d.load(); err != nil {
				log.Error("keeping the last good certificate", "dir", dir, "error", err)
			}
		}()
	})
	return d, nil
}

func (d *directory) Run(ctx context.Context) error { return d.watcher.Start(ctx) }

// Bundle reads ca.crt afresh, since the watcher does not follow that file.
func (d *directory) Bundle(live []byte) []byte {
	_ = d.load() // The watcher's callback has reported a bad chain already.
	return d.handover.Bundle(live)
}

func (d *directory) load() error {
	d.loading.Lock()
	defer d.loading.Unlock()
	certificate, _ := d.watcher.GetCertificate(nil) // It never fails.
	caPEM, _ := os.ReadFile(d.caFile)               // The file is optional.
	loaded, err := newPair(certificate, caPEM)
	if err == nil {
		d.offer(loaded)
	}
	return err
}
