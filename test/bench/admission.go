package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodewake/nodewake/test/bench/traffic"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

const (
	clients = 16
	// podsPerSize is enough that the processor's caches cannot hold every review.
	podsPerSize = 32
	// Many short turns expose each server to the same changes in the machine's speed.
	turn, turns = 250 * time.Millisecond, 40
)

var reviewSizes = [...]int{2000, 12000, 131000}

// contender is a server under load.
type contender struct {
	name    string
	process *rig.Process
	server  traffic.Server
	check   func(answer []byte) error
	clients []*traffic.Client
	// The totals are by size.
	cpu      [len(reviewSizes)]time.Duration
	answered [len(reviewSizes)]atomic.Int64
}

func admission(ctx context.Context) error {
	tb, err := newSyncedTestbed(ctx)
	if err != nil {
		return err
	}
	defer tb.close()
	published, err := tb.inventory(ctx)
	if err != nil {
		return err
	}
	if err := tb.write("inventory.json", published.Data["inventory.json"]); err != nil {
		return err
	}
	floor, err := tb.startPeer(ctx, "floor", func([]byte) error { return nil })
	if err != nil {
		return err
	}
	defer floor.process.Kill()
	stock, err := tb.startPeer(ctx, "stock", traffic.Pinned, tb.file("config.yaml"), tb.file("inventory.json"))
	if err != nil {
		return err
	}
	defer stock.process.Kill()
	daemon, err := tb.startWebhook(ctx, tb.webhook())
	if err != nil {
		return err
	}
	defer daemon.Kill()
	server := traffic.Server{Address: daemon.Address, CABundle: tb.caBundle}
	ours := &contender{name: "nodewake", process: daemon.Process, server: server, check: traffic.Pinned}

	contenders, requests := []*contender{floor, ours, stock}, tb.reviews()
	for range turns {
		for size := range requests {
			for _, c := range contenders {
				if err := c.load(ctx, size, requests[size]); err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
			}
		}
	}

	columns := []string{"Server CPU per review"}
	for size := range requests {
		columns = append(columns, fmt.Sprintf("%.1f KB", float64(len(slices.Concat(requests[size]...)))/podsPerSize/1000))
	}
	table(append(columns, "Peak RSS")...)
	for _, c := range contenders {
		row("%s | %.0f µs | %.0f µs | %.0f µs | %.0f MiB", c.name, c.cost(0), c.cost(1), c.cost(2), usageOf(c.process).peak)
	}
	table("Measure", "Result", "Target", "Met")
	for size := range reviewSizes {
		ratio := ours.cost(size) / floor.cost(size)
		row("nodewake ÷ floor, %d KB | %.2f× | at most 4× | %s", reviewSizes[size]/1000, ratio, met(ratio <= 4))
	}
	ratio, peak := stock.cost(1)/ours.cost(1), usageOf(ours.process).peak
	row("stock ÷ nodewake, 12 KB | %.1f× | at least 15× | %s", ratio, met(ratio >= 15))
	row("Peak RSS | %.0f MiB | at most 80 MiB | %s", peak, met(peak <= 80))
	return nil
}

// newSyncedTestbed returns the usual cluster with its inventory published.
func newSyncedTestbed(ctx context.Context) (*testbed, error) {
	tb, err := newTestbed(ctx, usual)
	if err == nil {
		_, err = tb.syncOnce().Output(ctx)
	}
	return tb, err
}

// reviews returns requests for different pods, by each of reviewSizes.
func (tb *testbed) reviews() (requests [len(reviewSizes)][]traffic.Request) {
	source := sample.New(*seed)
	for i, size := range reviewSizes {
		for range podsPerSize {
			requests[i] = append(requests[i], traffic.Post(source.Review(tb.namespaceName(tb.pools-1), size)))
		}
	}
	return requests
}

// startPeer builds and starts the program in a directory beside this one.
func (tb *testbed) startPeer(ctx context.Context, name string, check func([]byte) error, args ...string) (*contender, error) {
	build := exec.CommandContext(ctx, "go", "build", "-o", tb.dir, "./test/bench/"+name)
	build.Dir = rig.Root()
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	server := traffic.Server{Address: rig.FreeAddress(), CABundle: tb.caBundle}
	process, err := rig.Command{Program: tb.file(name), Args: append([]string{server.Address, tb.dir}, args...)}.Launch()
	if err != nil {
		return nil, err
	}
	return &contender{name: name, process: process, server: server, check: check}, nil
}

// connect opens the connections in the first turn. They last until the server is stopped.
func (c *contender) connect(ctx context.Context) error {
	return rig.Until(ctx, func() error {
		for len(c.clients) < clients {
			client, err := c.server.Connect()
			if err != nil {
				return fmt.Errorf("%w\n%s", err, c.process.Logs())
			}
			c.clients = append(c.clients, client)
		}
		return nil
	})
}

// load sends the requests at random for a turn, and checks every answer.
func (c *contender) load(ctx context.Context, size int, requests []traffic.Request) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	var load errgroup.Group
	before, end := usageOf(c.process).cpu, time.Now().Add(turn)
	for _, client := range c.clients {
		load.Go(func() error {
			for checked := []byte(nil); time.Now().Before(end); c.answered[size].Add(1) {
				answer, err := client.Do(requests[rand.IntN(len(requests))])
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
	c.cpu[size] += usageOf(c.process).cpu - before
	return err
}

// cost is the server's CPU µs for each review of a size.
func (c *contender) cost(size int) float64 {
	return float64(c.cpu[size].Microseconds()) / float64(c.answered[size].Load())
}
