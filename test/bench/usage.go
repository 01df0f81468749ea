package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nodewake/nodewake/test/rig"
)

const mebibyte = 1 << 20

// usage is what a process has taken so far, with memory in MiB. It is zero for a process that has ended.
type usage struct {
	cpu       time.Duration
	rss, peak float64
	// mapped is the private writable memory, touched or not.
	mapped float64
}

func usageOf(p *rig.Process) usage {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return usage{}
	}
	stat, _ := proc.Stat()
	status, _ := proc.NewStatus()
	return usage{
		cpu: time.Duration(stat.CPUTime() * float64(time.Second)),
		rss: float64(status.VmRSS) / mebibyte, peak: float64(status.VmHWM) / mebibyte, mapped: float64(status.VmData) / mebibyte,
	}
}

// cost is what a whole run of a command took.
type cost struct {
	rig.Result
	wall, cpu time.Duration
	peak      float64
}

// timeCommand runs a command. Its CPU time is right only if no other child process ends meanwhile.
// It polls for the peak memory, because the figure in rusage starts from that of the parent.
func timeCommand(ctx context.Context, command rig.Command) (cost, error) {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	var c cost
	before, start := childrensCPU(), time.Now()
	p, err := command.Launch()
	if err != nil {
		return c, err
	}
	for poll := time.Tick(5 * time.Millisecond); ; {
		select {
		case <-poll:
			c.peak = max(c.peak, usageOf(p).peak)
			continue
		case <-p.Exited():
		case <-ctx.Done():
		}
		c.wall, c.cpu = time.Since(start), childrensCPU()-before
		c.Result, err = p.Wait(ctx)
		return c, err
	}
}

func childrensCPU() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &used) // It fails only on a wrong argument.
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func loadAverage() string {
	averages, _ := os.ReadFile("/proc/loadavg")
	lastMinute, _, _ := strings.Cut(string(averages), " ")
	return lastMinute
}

// awaitMetric waits until a daemon's metric has reached a value.
func awaitMetric(ctx context.Context, d *rig.Daemon, least float64, name string, labels ...string) error {
	return rig.Until(ctx, func() error {
		if value, err := d.Metric(name, labels...); err != nil || value < least {
			return fmt.Errorf("%s%v is %v, not %v (%w)\n%.2000s", name, labels, value, least, err, d.Logs())
		}
		return nil
	})
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// measure times a run in which the replay proxy had every answer already, and leaves the count of its calls in the replay proxy.
// The run may end with an exit code up to worstExit.
func (tb *testbed) measure(ctx context.Context, command rig.Command, worstExit int) (cost, error) {
	for range 2 {
		tb.replay.calls.Store(0)
		tb.replay.misses.Store(0)
		switch c, err := timeCommand(ctx, command); {
		case err != nil:
			return cost{}, err
		case c.ExitCode < 0 || c.ExitCode > worstExit || c.Stdout == "":
			return cost{}, fmt.Errorf("%v: exit code %d\n%.2000s%.2000s", command.Args, c.ExitCode, c.Stderr, c.Stdout)
		case tb.replay.misses.Load() == 0:
			return c, nil
		}
	}
	return cost{}, fmt.Errorf("%v does not repeat its calls, so the replay proxy cannot answer them", command.Args)
}

func medianCost(runs []cost) cost {
	var walls, cpus []time.Duration
	var peaks []float64
	for _, c := range runs {
		walls, cpus, peaks = append(walls, c.wall), append(cpus, c.cpu), append(peaks, c.peak)
	}
	return cost{wall: median(walls), cpu: median(cpus), peak: median(peaks)}
}
