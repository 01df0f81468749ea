// Package clusterautoscaler runs Cluster Autoscaler against a rig: the real one if CLUSTER_AUTOSCALER names a binary,
// and otherwise a small model of it. The real one is the judge wherever the two differ.
//
// Its calls to AWS are not recorded and meet no injected faults, so a test sees only those of nodewake.
package clusterautoscaler

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodewake/nodewake/test/rig"
)

// Options says which autoscaler runs, and how. Every field is optional.
type Options struct {
	// Flags are added to those that name the cloud provider and discover the cluster's groups.
	// They also go into the Deployment kube-system/cluster-autoscaler, where nodewake reads them.
	Flags []string
	// Installed names a Deployment that a chart has made. The autoscaler then runs with its flags and rights, and Flags is not used.
	Installed types.NamespacedName
	// Binary is the real autoscaler. The default is CLUSTER_AUTOSCALER.
	Binary string
	// Timers apply only to the model.
	Timers Timers
}

// Timers are constants in the real autoscaler. A test may shorten them in the model.
type Timers struct {
	// Refresh is the time between two reads of the groups, a minute by default.
	Refresh time.Duration
	// NewPodWait and NewGPUPodWait are how old the oldest pod must be, 2 s and 30 s by default.
	NewPodWait, NewGPUPodWait time.Duration
}

func (o Options) binary() string { return cmp.Or(o.Binary, os.Getenv("CLUSTER_AUTOSCALER")) }

// IsModel reports whether the options start the model.
func (o Options) IsModel() bool { return o.binary() == "" }

// Version returns the release that the autoscaler is, or that the model follows, such as v1.35.2.
func (o Options) Version() (string, error) {
	if o.IsModel() {
		return modelVersion, nil
	}
	// The binary has no flag for this. It has the minor version of the scheduler that it was built with.
	info, err := buildinfo.ReadFile(o.binary())
	if err != nil {
		return "", err
	}
	for _, module := range info.Deps {
		if module.Path == "k8s.io/kubernetes" {
			return module.Version, nil
		}
	}
	return "", fmt.Errorf("%s is not Cluster Autoscaler", o.binary())
}

// Autoscaler is a running autoscaler.
type Autoscaler struct {
	// Name says what runs, for a report: "Cluster Autoscaler 1.35" or "a model of Cluster Autoscaler 1.35".
	Name string
	// Stop ends it as a crash would. Its Deployment and status stay.
	Stop func()
	// Logs returns what it has logged so far.
	Logs func() string

	loops func() (int, error)
}

// Start starts the autoscaler, and waits for the end of its first loop. That takes one --scan-interval.
func Start(ctx context.Context, cluster *rig.Cluster, account *rig.AWS, options Options) (*Autoscaler, error) {
	version, err := options.Version()
	if err != nil {
		return nil, err
	}
	var command launch
	if options.Installed.Name == "" {
		command, err = install(ctx, cluster, account, version, options.Flags)
	} else {
		command, err = readInstalled(ctx, cluster, options.Installed)
	}
	if err != nil {
		return nil, err
	}

	a := &Autoscaler{Name: "Cluster Autoscaler " + version[1:strings.LastIndex(version, ".")]}
	if options.IsModel() {
		a.Name = "a model of " + a.Name
		err = a.startModel(cluster, account, command.flags, options.Timers)
	} else {
		err = a.startBinary(options.binary(), account, command)
	}
	if err != nil {
		return nil, err
	}
	if err := a.awaitLoopCount(ctx, 1); err != nil {
		a.Stop()
		return nil, fmt.Errorf("%s: %w\n%s", a.Name, err, a.lastLogs())
	}
	return a, nil
}

// New is [Start] for the length of a test. A failed test shows the autoscaler's logs.
func New(t testing.TB, cluster *rig.Cluster, account *rig.AWS, options Options) *Autoscaler {
	t.Helper()
	a, err := Start(t.Context(), cluster, account, options)
	rig.Check(t, err)
	t.Log("running against", a.Name)
	t.Cleanup(func() {
		a.Stop()
		if t.Failed() {
			t.Logf("last logs of %s:\n%s", a.Name, a.lastLogs())
		}
	})
	return a
}

func (a *Autoscaler) lastLogs() string {
	lines := strings.Split(a.Logs(), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "\n")
}

// AwaitLoops waits until the autoscaler has begun and ended this many more loops. Use it to show that something does not happen.
func (a *Autoscaler) AwaitLoops(ctx context.Context, count int) error {
	done, err := a.loops()
	if err != nil {
		return err
	}
	return a.awaitLoopCount(ctx, done+count+1) // One loop may be under way.
}

func (a *Autoscaler) awaitLoopCount(ctx context.Context, want int) error {
	return rig.Until(ctx, func() error {
		done, err := a.loops()
		if err == nil && done < want {
			time.Sleep(200 * time.Millisecond) // Serving its metrics costs the real one more than a loop does.
			err = fmt.Errorf("it has finished %d loops of %d", done, want)
		}
		return err
	})
}

func (a *Autoscaler) startBinary(binary string, account *rig.AWS, command launch) error {
	dir, err := rig.TempDir()
	if err != nil {
		return err
	}
	unrecorded, cloudConfig := *account.AutoScaling.Options().BaseEndpoint, filepath.Join(dir, "cloud.ini")
	err = os.WriteFile(cloudConfig, []byte(strings.ReplaceAll(account.AutoscalerCloudConfig(), account.URL, unrecorded)), 0o600)
	if err != nil {
		return err
	}
	daemon := &rig.Daemon{MetricsAddress: rig.FreeAddress()}
	daemon.Process, err = rig.Command{
		Program: binary, Env: []string{"AWS_ENDPOINT_URL=" + unrecorded},
		Args: slices.Concat([]string{"--v=1"}, command.flags, []string{
			"--cloud-config=" + cloudConfig, "--kubeconfig=" + command.kubeconfig, "--address=" + daemon.MetricsAddress, "--leader-elect=false",
		}),
	}.Launch()
	if err != nil {
		return err
	}
	a.Stop, a.Logs = daemon.Kill, daemon.Logs
	a.loops = func() (int, error) {
		count, err := daemon.Metric("cluster_autoscaler_function_duration_seconds_count", `function="main"`)
		return int(count), err
	}
	return nil
}
