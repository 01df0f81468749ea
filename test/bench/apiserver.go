package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/test/bench/traffic"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

const createsPerTurn = 100

// creates is a series of pod creations, and what the webhook made of them.
type creates struct {
	latencies        []time.Duration
	pinned, reviewed int
}

func apiServer(ctx context.Context) error {
	tb, err := newSyncedTestbed(ctx)
	if err != nil {
		return err
	}
	defer tb.close()
	routed := sample.New(*seed).Job(tb.namespaceName(tb.pools-1), 4000)
	unmatched := routed.DeepCopy()
	delete(unmatched.Spec.Containers[0].Resources.Limits, "nvidia.com/gpu")
	delete(unmatched.Spec.Containers[0].Resources.Requests, "nvidia.com/gpu")

	poolCounts := []int{usual.pools, 10 * usual.pools}
	var alone creates
	series := make([]struct{ routed, unmatched creates }, len(poolCounts))
	for range *rounds {
		if err := alone.add(ctx, tb, routed, nil); err != nil {
			return err
		}
		for i, pools := range poolCounts {
			if err := tb.write("config.yaml", size{pools: pools}.config()); err != nil {
				return err
			}
			daemon, err := tb.startWebhook(ctx, tb.webhook())
			if err != nil {
				return err
			}
			err = errors.Join(series[i].routed.add(ctx, tb, routed, daemon), series[i].unmatched.add(ctx, tb, unmatched, daemon))
			if err := errors.Join(err, tb.stopWebhook(ctx, daemon)); err != nil {
				return err
			}
		}
	}

	table("Pod create", "Median", "Added", "99th percentile", "Reviewed", "Target", "Met")
	report := func(name string, c creates, target, verdict string) {
		row("%s | %.2f ms | %+.2f ms | %.1f ms | %d of %d | %s | %s", name, milliseconds(median(c.latencies)),
			milliseconds(median(c.latencies)-median(alone.latencies)), milliseconds(quantile(c.latencies, 0.99)),
			c.reviewed, len(c.latencies), target, verdict)
	}
	report("No webhook", alone, "", "")
	for i, s := range series {
		report(fmt.Sprintf("Routed, %d pools", poolCounts[i]), s.routed, "all pinned", met(s.routed.pinned == len(s.routed.latencies)))
		report(fmt.Sprintf("Not matched, %d pools", poolCounts[i]), s.unmatched, "none reviewed", met(s.unmatched.reviewed == 0))
	}
	return bursts(ctx, tb, routed)
}

// bursts creates many pods at the same moment, three times over.
func bursts(ctx context.Context, tb *testbed, pod *corev1.Pod) error {
	if err := tb.write("config.yaml", usual.config()); err != nil {
		return err
	}
	daemon, err := tb.startWebhook(ctx, tb.webhook())
	if err != nil {
		return err
	}
	defer daemon.Kill()
	table(fmt.Sprintf("Burst of %d pods", traffic.BurstSize), "Took", "Unrouted", "Refused", "Target", "Met")
	for i := range 3 {
		start := time.Now()
		unrouted, refusals := traffic.Burst(ctx, tb.cluster.Client, pod)
		row("%d | %.1f s | %d | %d | none | %s", i+1, time.Since(start).Seconds(), unrouted, len(refusals), met(unrouted+len(refusals) == 0))
	}
	return nil
}

// add creates pods one at a time. The webhook is nil if none is registered.
func (c *creates) add(ctx context.Context, tb *testbed, pod *corev1.Pod, webhook *rig.Daemon) error {
	// The first pod has the API server compile the registration's conditions.
	if _, err := tb.cluster.CreatePod(ctx, pod); err != nil {
		return err
	}
	before, err := reviewsBy(webhook)
	if err != nil {
		return err
	}
	for range createsPerTurn {
		start := time.Now()
		stored, err := tb.cluster.CreatePod(ctx, pod)
		if err != nil {
			return err
		}
		if c.latencies = append(c.latencies, time.Since(start)); stored.Spec.NodeSelector["usage"] == "gpu" {
			c.pinned++
		}
	}
	after, err := reviewsBy(webhook)
	c.reviewed += int(after - before)
	return err
}

func reviewsBy(webhook *rig.Daemon) (float64, error) {
	if webhook == nil {
		return 0, nil
	}
	return webhook.Metric("nodewake_reviews_total")
}
