package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/nodewake/nodewake/test/rig"
)

const (
	callLatency = 100 * time.Millisecond
	// The throttled account takes this many calls a second, of all kinds together.
	callRate, callBurst = 10, 20
)

func syncCalls(ctx context.Context) error {
	tb, err := newTestbed(ctx, size{groups: 100, pools: 10, namespaces: 10})
	if err != nil {
		return err
	}
	defer tb.close()

	// The throttled pass is the one that really writes, and so the one that the replay proxy records.
	var throttled atomic.Int64
	bucket := rate.NewLimiter(callRate, callBurst)
	tb.aws.BeforeCall(func(rig.Call) rig.Failure {
		if bucket.Allow() {
			return rig.NoFailure
		}
		throttled.Add(1)
		return rig.Throttled
	})
	slowed, err := timeCommand(ctx, tb.syncOnce())
	if err != nil {
		return err
	}
	tb.aws.BeforeCall(nil)
	attempts := tb.replay.calls.Load()

	tb.replay.latency.Store(int64(callLatency))
	first, err := tb.measure(ctx, tb.syncOnce(), 0)
	if err != nil {
		return err
	}
	calls := tb.replay.calls.Load()
	oneByOne := time.Duration(calls) * callLatency

	converged, writes, err := tb.convergedPass(ctx)
	if err != nil {
		return err
	}
	speedUp := oneByOne.Seconds() / first.wall.Seconds()
	table("100 groups", "Result", "Target", "Met")
	row("Converged pass of the running loop | %d calls, %d writes | at most 106 calls, no write | %s",
		converged, writes, met(converged <= 106 && writes == 0))
	row("First pass, %v added to each call | %d calls in %.1f s, against %.1f s one by one: %.1f× | at least 4× | %s",
		callLatency, calls, first.wall.Seconds(), oneByOne.Seconds(), speedUp, met(speedUp >= 4))
	row("First pass, throttled to %d calls a second | %.0f s; %d of %d attempts throttled | converges in that pass | %s",
		callRate, slowed.wall.Seconds(), throttled.Load(), attempts, met(slowed.ExitCode == 0 && writes == 0))
	return nil
}

// convergedPass counts the calls of the loop's second pass, and the writes of both.
func (tb *testbed) convergedPass(ctx context.Context) (calls, writes int, err error) {
	command := tb.awsCommand("sync", "--namespace", releaseName, "--interval", "2s")
	command.Env, command.AWS = nil, tb.aws
	tb.aws.ResetCalls()
	daemon, err := command.Start(ctx)
	if err != nil {
		return 0, 0, err
	}
	defer daemon.Kill()
	var after [2]int
	for pass := range after {
		if err := awaitMetric(ctx, daemon, float64(pass+1), "nodewake_sync_passes_total", `result="success"`); err != nil {
			return 0, 0, err
		}
		after[pass] = len(tb.aws.Calls("*"))
	}
	return after[1] - after[0], len(tb.aws.Writes()), nil
}
