package config

import (
	"bytes"
	"context"
	"log/slog"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/util/wait"
)

const pollInterval = 500 * time.Millisecond

// Live is the last good config of a file that may change.
type Live struct {
	path     string
	current  atomic.Pointer[Config]
	onReload []func()
}

// NewLive starts from a config that was loaded from path. With an empty path it never changes.
func NewLive(path string, initial *Config) *Live {
	l := &Live{path: path}
	l.current.Store(initial)
	return l
}

// Current returns the active config. The pointer changes when, and only when, the file is reloaded.
func (l *Live) Current() *Config { return l.current.Load() }

// OnReload has notify called after each change of the config. Call it before Watch.
func (l *Live) OnReload(notify func()) { l.onReload = append(l.onReload, notify) }

// Watch reloads the file until ctx ends. A new config takes effect only if accept is nil or returns nil.
func (l *Live) Watch(ctx context.Context, log *slog.Logger, metrics prometheus.Registerer, accept func(*Config) error) {
	valid := promauto.With(metrics).NewGauge(prometheus.GaugeOpts{
		Name: "nodewake_config_valid", Help: "Whether the config file is the config in force.",
	})
	valid.Set(1)
	if l.path == "" {
		return
	}
	var previous, handled []byte
	first := true
	wait.UntilWithContext(ctx, func(context.Context) {
		data, err := readFile(l.path)
		// Half of a file can be valid YAML, so wait until it has stopped changing.
		settled := bytes.Equal(data, previous)
		previous = data
		if !settled || !first && bytes.Equal(data, handled) {
			return
		}
		handled, first = data, false
		if err == nil {
			err = l.reload(data, log, accept)
		}
		if err != nil {
			valid.Set(0)
			log.Error("keeping the last good config", "path", l.path, "error", err)
			return
		}
		valid.Set(1)
	}, pollInterval)
}

func (l *Live) reload(data []byte, log *slog.Logger, accept func(*Config) error) error {
	next, err := Parse(data)
	if err != nil || reflect.DeepEqual(next, l.Current()) {
		return err
	}
	if accept != nil {
		if err := accept(next); err != nil {
			return err
		}
	}
	l.current.Store(next)
	for _, notify := range l.onReload {
		notify()
	}
	log.Info("reloaded the config", "path", l.path, "pools", len(next.Pools))
	return nil
}
