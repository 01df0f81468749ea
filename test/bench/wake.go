package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/scenario"
)

var (
	trials         = flag.Int("trials", 5, "wake: runs with nodewake, for each autoscaler")
	baselineTrials = flag.Int("baseline-trials", 1, "wake: runs without nodewake, for each autoscaler")
	caseNames      = flag.String("cases", "", "wake: the cases to run together, such as spot,quota; all by default")
	autoscalers    = flag.String("autoscalers", os.Getenv("CLUSTER_AUTOSCALER"),
		"wake: Cluster Autoscaler binaries, separated by commas; without one a model is used")
	trialLimit = flag.Duration("limit", 6*time.Minute, "wake: how long a trial may last")
	logDir     = flag.String("logs", "", "wake: a directory for the logs of each trial")
)

// trialSpacing keeps the busy first seconds of two trials apart, and lets each meet its autoscaler's timers at another point.
const trialSpacing = 7 * time.Second

// trial is one run of all the cases, in a cluster of its own.
type trial struct {
	options scenario.Options
	site    *scenario.Site
	results []scenario.Result
}

// wake runs every trial side by side, because a trial mostly waits.
func wake(ctx context.Context) error {
	cases := scenario.All()
	if names := strings.Split(*caseNames, ","); *caseNames != "" {
		cases = slices.DeleteFunc(cases, func(s scenario.Scenario) bool { return !slices.Contains(names, s.Name) })
		if len(cases) != len(names) {
			return fmt.Errorf("-cases %s names a case that does not exist; see test/scenario/table.go", *caseNames)
		}
	}
	binaries := strings.Split(*autoscalers, ",")
	var all []*trial
	for _, binary := range binaries {
		for i := range *baselineTrials + *trials {
			t := &trial{options: scenario.Options{Baseline: i < *baselineTrials}}
			t.options.Autoscaler.Binary = binary
			all = append(all, t)
		}
	}
	if len(all) == 0 {
		return errors.New("-trials and -baseline-trials are both 0")
	}
	moto, err := rig.StartMoto(ctx)
	if err != nil {
		return err
	}
	defer moto.Stop()
	defer func() {
		for _, t := range all {
			if t.site != nil {
				t.site.Close()
			}
		}
	}()

	log.Printf("preparing %d clusters", len(all))
	if err := prepareTrials(ctx, moto, all, cases); err != nil {
		return err
	}
	log.Print("running the trials")
	if err := runTrials(ctx, all); err != nil {
		return err
	}
	for ofOneAutoscaler := range slices.Chunk(all, *baselineTrials+*trials) {
		reportTrials(cases, ofOneAutoscaler)
	}
	return nil
}

func prepareTrials(ctx context.Context, moto *rig.Moto, all []*trial, cases []scenario.Scenario) error {
	var preparing, starting errgroup.Group
	preparing.SetLimit(3)
	for _, t := range all {
		preparing.Go(func() (err error) {
			if t.site, err = scenario.Prepare(ctx, moto, t.options, cases...); err == nil && !t.options.Baseline {
				starting.Go(func() error { return t.site.StartAutoscaler(ctx) })
			}
			return err
		})
	}
	return errors.Join(preparing.Wait(), starting.Wait())
}

func runTrials(ctx context.Context, all []*trial) error {
	running, ctx := errgroup.WithContext(ctx)
	var delay time.Duration
	for i, t := range all {
		if !t.options.Baseline {
			delay += trialSpacing
		}
		wait := delay
		running.Go(func() (err error) {
			defer t.site.Close()
			if t.options.Baseline {
				// The pods come 20 s after the autoscaler has read the groups. That is its best case:
				// the next read, a minute later, comes just after the first launch of a GPU node has failed.
				if err := t.site.StartAutoscaler(ctx); err != nil {
					return err
				}
				wait = 10 * time.Second
			}
			sleep(ctx, wait)
			if t.results, err = t.site.Run(ctx, *trialLimit); err != nil || *logDir == "" {
				return err
			}
			return os.WriteFile(filepath.Join(*logDir, fmt.Sprintf("trial-%d.log", i+1)), []byte(t.site.Logs()), 0o600)
		})
	}
	return running.Wait()
}

func reportTrials(cases []scenario.Scenario, all []*trial) {
	fmt.Printf("\nSeconds to the last instance, with %s. AWS answers each launch after %v.\n",
		all[0].site.Autoscaler.Name, scenario.AnswerTime)
	table("Case", "Default flags and the priority expander", "nodewake", "Target", "Met")
	for i, c := range cases {
		var baseline, steered []string
		ok := true
		for _, t := range all {
			result := t.results[i]
			if t.options.Baseline {
				baseline = append(baseline, describeResult(result))
				continue
			}
			steered = append(steered, describeResult(result))
			ok = ok && result.Err() == nil && (c.Target == 0 || result.Elapsed <= c.Target)
		}
		target, verdict := "", ""
		if c.Target > 0 {
			target = fmt.Sprint(c.Target.Seconds())
		}
		if len(steered) > 0 {
			verdict = met(ok)
		}
		row("%s | %s | %s | %s | %s", c.Title, strings.Join(baseline, ", "), strings.Join(steered, ", "), target, verdict)
	}
}

func describeResult(r scenario.Result) string {
	switch seconds := fmt.Sprintf("%.1f", r.Elapsed.Seconds()); {
	case !r.Finished:
		return fmt.Sprintf("over %.0f", trialLimit.Seconds())
	case r.Needless() > 0:
		return fmt.Sprintf("%s (nodes not needed: %d)", seconds, r.Needless())
	case r.Err() != nil:
		return seconds + " (wrong group)"
	default:
		return seconds
	}
}
