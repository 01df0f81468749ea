package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodewake/nodewake/test/bench/traffic"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

const (
	// changeEvery is the time between reloads of the config, and between new certificates.
	changeEvery = 10 * time.Second
	crowd       = 3000
	periods     = 5
)

func endurance(ctx context.Context) error {
	tb, err := newSyncedTestbed(ctx)
	if err != nil {
		return err
	}
	defer tb.close()
	ca, err := rig.Certificate{Age: time.Hour, Left: *duration + time.Hour}.Issue()
	if err != nil {
		return err
	}
	tb.caBundle = ca.Cert
	if err := errors.Join(tb.write("ca.crt", string(ca.Cert)), tb.change(ca, 0)); err != nil {
		return err
	}
	command := tb.webhook()
	command.Env = []string{fmt.Sprintf("GOMEMLIMIT=%dMiB", *memoryLimit*3/4)} // as in the chart
	webhook, err := tb.startWebhook(ctx, command)
	if err != nil {
		return err
	}
	defer webhook.Kill()
	if err := capMemory(ctx, webhook.Process); err != nil {
		return err
	}

	timed, stop := context.WithTimeout(ctx, *duration)
	defer stop()
	work, timed := errgroup.WithContext(timed)
	steady := tb.steady(webhook, 16*time.Millisecond)
	var tally traffic.Tally
	work.Go(func() error {
		tally = steady.Run(timed)
		return nil
	})
	work.Go(func() (err error) {
		for i := 1; timed.Err() == nil && err == nil; i++ {
			err = tb.change(ca, i)
			sleep(timed, changeEvery)
		}
		return err
	})
	var rss []float64
	work.Go(func() error {
		for ; timed.Err() == nil; sleep(timed, *duration/(100*periods)) {
			rss = append(rss, usageOf(webhook.Process).rss)
		}
		return nil
	})
	hostiles := traffic.Hostiles(sample.New(*seed).Review(releaseName, 0), crowd)
	fates := make([][]traffic.Fate, len(hostiles))
	work.Go(func() error {
		for timed.Err() == nil {
			for i, hostile := range hostiles {
				fate, err := hostile.Run(steady.Server)
				if err != nil {
					return err
				}
				fates[i] = append(fates[i], fate)
			}
		}
		return nil
	})
	if err := errors.Join(work.Wait(), ctx.Err()); err != nil {
		// A crash is told after the last line of the log.
		logs := webhook.Logs()
		return fmt.Errorf("%w\n%.4000s", err, logs[strings.LastIndex(logs, "\ntime=")+1:])
	}
	reportEndurance(webhook, tally, rss)
	reportHostiles(hostiles, fates)
	return nil
}

// capMemory has the kernel end a webhook that maps twice its limit. Unlike a cgroup, that needs no privilege.
// Mappings include the pages that Go has given back, so the limit itself is held against the peak RSS.
func capMemory(ctx context.Context, p *rig.Process) error {
	now := usageOf(p)
	limit := fmt.Sprintf("--data=%.0f", (now.mapped+2*float64(*memoryLimit)-now.rss)*mebibyte)
	_, err := rig.Command{Program: "prlimit", Args: []string{"--pid", fmt.Sprint(p.PID()), limit}}.Output(ctx)
	return err
}

// change writes a new certificate, and a config that has gained or lost a pool.
func (tb *testbed) change(ca rig.Pair, step int) error {
	leaf, err := rig.Certificate{Hosts: []string{"127.0.0.1"}, Age: time.Hour, Left: time.Hour, Issuer: &ca}.Issue()
	return errors.Join(err, tb.write("tls.key", string(leaf.Key)), tb.write("tls.crt", string(leaf.Cert)),
		tb.write("config.yaml", size{pools: tb.pools + step%2}.config()))
}

func reportEndurance(webhook *rig.Daemon, tally traffic.Tally, rss []float64) {
	// Each wave of bad clients lifts the RSS for a while. A leak would lift its lows.
	var lows []float64
	for period := range periods {
		samples := rss[period*len(rss)/periods : (period+1)*len(rss)/periods]
		lows = append(lows, slices.Min(samples))
	}
	table(fmt.Sprintf("%v with a limit of %d MiB", *duration, *memoryLimit), "Result", "Target", "Met")
	row("Good reviews | %d, of which %d failed | none fails | %s", len(tally.Latencies), tally.Failed, met(tally.Failed == 0))
	row("Their latency | median %.1f ms, 99th percentile %.1f ms, longest %.0f ms | | ",
		milliseconds(median(tally.Latencies)), milliseconds(quantile(tally.Latencies, 0.99)), milliseconds(slices.Max(tally.Latencies)))
	row("Changes taken up | %d configs, %d certificates | | ", strings.Count(webhook.Logs(), "reloaded the config"), len(tally.Certificates))
	row("Lowest RSS in each fifth | %.0f MiB | the last at most 10%% above the second | %s", lows, met(lows[periods-1] <= 1.1*lows[1]))
	end := usageOf(webhook.Process)
	row("Peak RSS | %.0f MiB | under the limit | %s", end.peak, met(end.rss > 0 && end.peak < float64(*memoryLimit)))
	if tally.Failed > 0 {
		fmt.Printf("\nThe first failure: %v\n", tally.FirstFailure)
	}
}

func reportHostiles(hostiles []traffic.Hostile, fates [][]traffic.Fate) {
	table("Bad client", "In each wave", "Waves", "Outcomes", "Longest stay", "Target", "Met")
	for i, hostile := range hostiles {
		outcomes, longest := map[string]int{}, time.Duration(0)
		for _, fate := range fates[i] {
			maps.Copy(outcomes, fate.Outcomes)
			longest = max(longest, fate.Longest)
		}
		row("%s | %d | %d | %s | %.2f s | %v | %s", hostile.Name, hostile.Clients, len(fates[i]),
			strings.Join(slices.Sorted(maps.Keys(outcomes)), ", "), longest.Seconds(), hostile.Within, met(longest <= hostile.Within))
	}
}
