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
	e, err := newEstate(ctx, size{groups: 100, pools: 10, namespaces: 10})
	if err != nil {
		return err
	}
	defer e.close()

	// The throttled pass is the one that really writes, and so the one that the replay proxy records.
	var throttled atomic.Int64
	bucket := rate.NewLimiter(callRate, callBurst)
	e.aws.BeforeCall(func(rig.Call) rig.Failure {
		if bucket.Allow() {
			return rig.NoFailure
		}
		throttled.Add(1)
		return rig.Throttled
	})
	slowed, err := timeCommand(ctx, e.syncOnce())
	if err != nil {
		return err
	}
	e.aws.BeforeCall(nil)
	attempts := e.replay.calls.Load()

	e.replay.latency.Store(int64(callLatency))
	first, err := e.measure(ctx, e.syncOnce(), 0)
	if err != nil {
		return err
	}
	calls := e.replay.calls.Load()
	oneByOne := time.Duration(calls) * callLatency

	converged, writes, err := e.convergedPass(ctx)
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
func (e *estate) convergedPass(ctx context.Context) (calls, writes int, err error) {
	command := e.awsCommand("sync", "--namespace", home, "--interval", "2s")
	command.Env, command.AWS = nil, e.aws
	e.aws.ResetCalls()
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
		after[pass] = len(e.aws.Calls("*"))
	}
	return after[1] - after[0], len(e.aws.Writes()), nil
}
