package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodewake/nodewake/test/bench/traffic"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

const (
	clients = 16
	// turn is long beside the 10 ms in which the kernel reports CPU time.
	turn = time.Second
)

var reviewSizes = [...]int{2000, 12000, 131000}

// contender is a server under load, and its CPU µs per review by size and round.
type contender struct {
	name    string
	process *rig.Process
	server  traffic.Server
	check   func(answer []byte) error
	costs   [len(reviewSizes)][]float64
}

func admission(ctx context.Context) error {
	e, err := newSyncedEstate(ctx)
	if err != nil {
		return err
	}
	defer e.close()
	published, err := e.inventory(ctx)
	if err != nil {
		return err
	}
	if err := e.write("inventory.json", published.Data["inventory.json"]); err != nil {
		return err
	}
	floor, err := e.startPeer(ctx, "floor", func([]byte) error { return nil })
	if err != nil {
		return err
	}
	defer floor.process.Kill()
	stock, err := e.startPeer(ctx, "stock", traffic.Pinned, e.file("config.yaml"), e.file("inventory.json"))
	if err != nil {
		return err
	}
	defer stock.process.Kill()
	daemon, err := e.startWebhook(ctx, e.webhook())
	if err != nil {
		return err
	}
	defer daemon.Kill()
	ours := &contender{name: "nodewake", process: daemon.Process, server: traffic.Server{Address: daemon.Address, CABundle: e.caBundle}, check: traffic.Pinned}

	contenders, requests := []*contender{floor, ours, stock}, e.reviews()
	for range *rounds {
		for size, request := range requests {
			for _, c := range contenders {
				cost, err := c.load(ctx, request)
				if err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
				c.costs[size] = append(c.costs[size], cost)
			}
		}
	}

	columns := []string{"Server CPU per review"}
	for _, request := range requests {
		columns = append(columns, fmt.Sprintf("%.1f KB", float64(len(request))/1000))
	}
	table(append(columns, "Peak RSS")...)
	for _, c := range contenders {
		row("%s | %.0f µs | %.0f µs | %.0f µs | %.0f MiB", c.name, median(c.costs[0]), median(c.costs[1]), median(c.costs[2]), usageOf(c.process).peak)
	}
	table("Measure", "Result", "Target", "Met")
	for size, most := range []float64{2, 2, 3} {
		ratio := ours.over(floor, size)
		row("nodewake ÷ floor, %d KB | %.2f× | at most %.0f× | %s", reviewSizes[size]/1000, ratio, most, met(ratio <= most))
	}
	ratio, peak := stock.over(ours, 1), usageOf(ours.process).peak
	row("stock ÷ nodewake, 12 KB | %.1f× | at least 10× | %s", ratio, met(ratio >= 10))
	row("Peak RSS | %.0f MiB | at most 64 MiB | %s", peak, met(peak <= 64))
	return nil
}

// newSyncedEstate returns the usual cluster with its inventory published.
func newSyncedEstate(ctx context.Context) (*estate, error) {
	e, err := newEstate(ctx, usual)
	if err == nil {
		_, err = e.syncOnce().Output(ctx)
	}
	return e, err
}

// reviews returns a request of each of reviewSizes.
func (e *estate) reviews() (requests []traffic.Request) {
	for _, size := range reviewSizes {
		requests = append(requests, traffic.Post(sample.New(*seed).Review(e.namespaceName(e.pools-1), size)))
	}
	return requests
}

// startPeer builds and starts the program in a directory beside this one.
func (e *estate) startPeer(ctx context.Context, name string, check func([]byte) error, args ...string) (*contender, error) {
	build := exec.CommandContext(ctx, "go", "build", "-o", e.dir, "./test/bench/"+name)
	build.Dir = rig.Root()
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	server := traffic.Server{Address: rig.FreeAddress(), CABundle: e.caBundle}
	process, err := rig.Command{Program: e.file(name), Args: append([]string{server.Address, e.dir}, args...)}.Launch()
	if err != nil {
		return nil, err
	}
	return &contender{name: name, process: process, server: server, check: check}, rig.Until(ctx, func() error {
		client, err := server.Connect()
		if err != nil {
			return fmt.Errorf("%w\n%s", err, process.Logs())
		}
		return client.Close()
	})
}

// load sends one request over and over for a turn, checks every answer, and returns the server's CPU µs for each.
func (c *contender) load(ctx context.Context, request traffic.Request) (float64, error) {
	connections := make([]*traffic.Client, clients)
	for i := range connections {
		client, err := c.server.Connect()
		if err != nil {
			return 0, err
		}
		defer client.Close()
		connections[i] = client
	}
	var answered atomic.Int64
	var load errgroup.Group
	before, end := usageOf(c.process).cpu, time.Now().Add(turn)
	for _, client := range connections {
		load.Go(func() error {
			for checked := []byte(nil); time.Now().Before(end); answered.Add(1) {
				answer, err := client.Do(request)
				if err == nil && (checked == nil || !bytes.Equal(answer, checked)) {
					checked, err = answer, c.check(answer)
				}
				if err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	err := load.Wait()
	return float64((usageOf(c.process).cpu - before).Microseconds()) / float64(answered.Load()), err
}

// over is the median of the ratios within each round, which the machine's moods cancel out of.
func (c *contender) over(other *contender, size int) float64 {
	var ratios []float64
	for round, cost := range c.costs[size] {
		ratios = append(ratios, cost/other.costs[size][round])
	}
	return median(ratios)
}
