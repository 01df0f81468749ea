package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Binary returns the path of nodewake: NODEWAKE_BINARY, or else a build made
// once for this process.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("NODEWAKE_BINARY"); path != "" {
		return path, nil
	}
	dir, err := TempDir()
	if err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-o", dir, "./cmd/nodewake")
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build nodewake: %w\n%s", err, output)
	}
	return filepath.Join(dir, "nodewake"), nil
})

// Command is one call of nodewake, or of another program, in an environment
// that leads only to what the command names.
type Command struct {
	// Program is a tool's name or an absolute path. Empty means nodewake.
	Program string
	Args    []string
	Stdin   string
	// Kubeconfig becomes KUBECONFIG. Empty means no access to Kubernetes.
	Kubeconfig string
	// AWS becomes AWS_ENDPOINT_URL. Nil means a closed port.
	AWS *AWS
	// Env holds further NAME=value pairs, which win over the rig's.
	Env []string
}

// Launch starts the command and waits for nothing.
func (c Command) Launch() (*Process, error) {
	path, err := c.path()
	if err != nil {
		return nil, err
	}
	var env []string
	if c.Kubeconfig != "" {
		env = append(env, "KUBECONFIG="+c.Kubeconfig)
	}
	if c.AWS != nil {
		env = append(env, "AWS_ENDPOINT_URL="+c.AWS.URL)
	}
	return startProcess(path, c.Args, append(env, c.Env...), c.Stdin)
}

func (c Command) path() (string, error) {
	switch {
	case c.Program == "":
		return Binary()
	case filepath.IsAbs(c.Program):
		return c.Program, nil
	default:
		return Tool(c.Program)
	}
}

// Run runs the command to its end. A non-zero exit code is no error.
func (c Command) Run(ctx context.Context) (Result, error) {
	p, err := c.Launch()
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return p.Wait(ctx)
}

// Output runs a command that must succeed, and returns its stdout.
func (c Command) Output(ctx context.Context) (string, error) {
	result, err := c.Run(ctx)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%s %s: exit code %d\n%s%s", cmp.Or(c.Program, "nodewake"),
			strings.Join(c.Args, " "), result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout, err
}

// Daemon is a long-running nodewake command.
type Daemon struct {
	*Process
	// Address is where a webhook serves reviews, as host:port.
	Address string
	// MetricsAddress is where /readyz and /metrics are served.
	MetricsAddress string
}

// Start starts a long-running command and waits until it is ready. It adds
// --metrics-listen, and for a webhook --listen, unless Args has them.
func (c Command) Start(ctx context.Context) (*Daemon, error) {
	d, err := c.LaunchDaemon()
	if err != nil {
		return nil, err
	}
	if err := d.AwaitReady(ctx); err != nil {
		d.Kill()
		return nil, err
	}
	return d, nil
}

// LaunchDaemon is [Command.Start] without the wait.
func (c Command) LaunchDaemon() (*Daemon, error) {
	d := &Daemon{MetricsAddress: c.listenOn("--metrics-listen")}
	if c.Args[0] == "webhook" {
		d.Address = c.listenOn("--listen")
	}
	var err error
	if d.Process, err = c.Launch(); err != nil {
		return nil, err
	}
	return d, nil
}

// listenOn returns the address given for flag, and adds a free one if none is.
func (c *Command) listenOn(flag string) string {
	for i, arg := range slices.Backward(c.Args) {
		if address, ok := strings.CutPrefix(arg, flag+"="); ok {
			return address
		}
		if arg == flag {
			return c.Args[i+1]
		}
	}
	address := FreeAddress()
	c.Args = append(slices.Clip(c.Args), flag, address)
	return address
}

// URL returns where a webhook takes reviews.
func (d *Daemon) URL() string { return "https://" + d.Address + "/mutate" }

// Get fetches a path such as /readyz. Any status but 200 is an error.
func (d *Daemon) Get(path string) (string, error) {
	return httpGet("http://" + d.MetricsAddress + path)
}

// AwaitReady waits until /readyz succeeds.
func (d *Daemon) AwaitReady(ctx context.Context) error {
	return d.await(ctx, func() error {
		_, err := d.Get("/readyz")
		return err
	})
}

// Metric sums the series of a metric that carry all the labels, each spelt
// as in `outcome="pinned"`. A metric with no such series is 0.
func (d *Daemon) Metric(name string, labels ...string) (float64, error) {
	exposition, err := d.Get("/metrics")
	if err != nil {
		return 0, err
	}
	return sumSeries(exposition, name, labels)
}

func sumSeries(exposition, name string, labels []string) (float64, error) {
	var sum float64
	for line := range strings.Lines(exposition) {
		lacks := func(label string) bool {
			return !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		}
		named := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		if !named || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		if err != nil {
			return 0, fmt.Errorf("metric %s: %w", name, err)
		}
		sum += value
	}
	return sum, nil
}
