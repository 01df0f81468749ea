// Command demo takes one pod through nodewake's whole cycle, on a local control plane and an emulated AWS account:
// a group with no spot capacity, the fallback, a node, and zero again.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/scenario"
)

// speedup shortens the time that launches and boots take, and the autoscaler's scan interval.
const speedup = 4

var gpu = scenario.Scenario{
	Name: "gpu", Asks: rig.Resources{accelerator.NvidiaGPU: "1"},
	Groups: []scenario.Group{
		{Name: "spot", InstanceType: "g6.xlarge", Spot: true, Failure: rig.NoSpotCapacity},
		{Name: "on-demand", InstanceType: "g6.xlarge"},
	},
}

type demo struct {
	*scenario.Site

	podCreated time.Time
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	rig.Cleanup()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	// The commands name the demo's files as a user would.
	if err := os.Chdir(filepath.Join(rig.Root(), "test", "demo")); err != nil {
		return err
	}
	fmt.Println("Installing the chart on a local control plane, with AWS emulated...")
	site, err := prepare(ctx)
	if err != nil {
		return err
	}
	defer site.Close()
	d := &demo{Site: site}
	for _, step := range []func(context.Context) error{d.introduce, d.explain, d.wake, d.returnToZero, d.status} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\n%s", err, site.Logs())
		}
	}
	return nil
}

func prepare(ctx context.Context) (*scenario.Site, error) {
	config, err := os.ReadFile("nodewake.yaml")
	if err != nil {
		return nil, err
	}
	moto, err := rig.StartMoto(ctx)
	if err != nil {
		return nil, err
	}
	values := "sync: {interval: 5s}\nconfig:\n  " + strings.ReplaceAll(string(config), "\n", "\n  ")
	options := scenario.Options{Speedup: speedup, Values: values}
	options.Autoscaler.Flags = []string{"--scale-down-delay-after-add=10s"}
	release, err := options.Autoscaler.Version()
	if err != nil {
		return nil, err
	}
	site, err := scenario.Prepare(ctx, moto, options, gpu)
	if err == nil {
		// A cluster and its autoscaler should have the same minor version.
		site.AWS.SetVersion(fmt.Sprint("1.", autoscaler.MinorOf(release)))
	}
	return site, err
}

func (d *demo) introduce(ctx context.Context) error {
	if err := d.StartAutoscaler(ctx); err != nil {
		return err
	}
	fmt.Printf("Scaling by %s, with launches at %d× speed.\n", d.Autoscaler.Name, speedup)
	fmt.Println("Two GPU groups rest at zero. The pool prefers spot, and AWS has none.")
	return nil
}

func (d *demo) explain(ctx context.Context) error {
	return d.nodewake(ctx, "explain", "-f", "train.yaml")
}

func (d *demo) status(ctx context.Context) error { return d.nodewake(ctx, "status") }

// nodewake runs a command as a user would. Exit code 1 with a report is a finding, not a failure.
func (d *demo) nodewake(ctx context.Context, args ...string) error {
	fmt.Println("\n$ nodewake", strings.Join(args, " "))
	result, err := rig.Command{Args: args, Kubeconfig: d.Kubeconfig, AWS: d.AWS}.Run(ctx)
	fmt.Print(result.Stdout)
	if err == nil && result.ExitCode != 0 && result.Stdout == "" {
		return fmt.Errorf("nodewake %s: %s", args[0], result.Stderr)
	}
	return err
}

func (d *demo) kubectl(ctx context.Context, args ...string) error {
	fmt.Println("\n$ kubectl", strings.Join(args, " "))
	_, err := d.Kubectl(ctx, args...)
	return err
}
