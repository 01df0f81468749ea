package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/test/bench/traffic"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

// settling is how long the daemons run, after their first pass, before their memory is read.
const settling = 20 * time.Second

// survey holds the figures of one cluster.
type survey struct {
	commands []timing
	daemons  []footprint
	// Sizes are in KiB.
	inventory, registration, entries int
}

type timing struct {
	cost
	name string
	// limit is the target for the wall time, if there is one.
	limit time.Duration
}

type footprint struct {
	usage
	name string
}

func scale(ctx context.Context) error {
	small, err := surveyOf(ctx, usual)
	if err != nil {
		return err
	}
	large, err := surveyOf(ctx, usual.times(*factor))
	if err != nil {
		return err
	}
	growth, times := float64(*factor), fmt.Sprint(*factor, "×")
	table("Command", "Usual: wall", "CPU", "Peak RSS", times+": wall", "CPU", "Peak RSS", "CPU and RSS grow at most "+times, "Wall time")
	for i, l := range large.commands {
		s, inTime := small.commands[i], ""
		if l.limit > 0 {
			inTime = fmt.Sprintf("under %v: %s", l.limit, met(l.wall < l.limit))
		}
		row("%s | %.2f s | %.2f s | %.0f MiB | %.2f s | %.2f s | %.0f MiB | %s | %s", l.name, s.wall.Seconds(), s.cpu.Seconds(), s.peak,
			l.wall.Seconds(), l.cpu.Seconds(), l.peak, met(l.cpu.Seconds() <= growth*s.cpu.Seconds() && l.peak <= growth*s.peak), inTime)
	}
	table("Running", "Usual: settled RSS", "Peak RSS", times+": settled RSS", "Peak RSS", "Grows at most "+times)
	for i, l := range large.daemons {
		s := small.daemons[i]
		row("`%s` | %.0f MiB | %.0f MiB | %.0f MiB | %.0f MiB | %s", l.name, s.rss, s.peak, l.rss, l.peak, met(l.peak <= growth*s.peak))
	}
	// Had the API server refused either, the survey would have failed.
	table("Accepted by the API server", "Usual", times, "Limit")
	row("Inventory | %d KiB | %d KiB | 1,024 KiB", small.inventory, large.inventory)
	row("Registration | %d entries, %d KiB | %d entries, %d KiB | 1,536 KiB", small.entries, small.registration, large.entries, large.registration)
	return nil
}

func surveyOf(ctx context.Context, s size) (*survey, error) {
	e, err := newEstate(ctx, s)
	if err != nil {
		return nil, err
	}
	defer e.close()
	if err := errors.Join(e.write("pods.yaml", e.manifests()), e.write("audit.yaml", "mode: audit\n"+s.config())); err != nil {
		return nil, err
	}
	result := &survey{}
	// Exit code 1 is a finding, for the commands that look for problems.
	timed := func(name string, limit time.Duration, worstExit int, command rig.Command) error {
		c, err := e.measure(ctx, command, min(*rounds, 3), worstExit)
		log.Printf("%s: %.2f s, %.2f s of CPU, %.0f MiB", name, c.wall.Seconds(), c.cpu.Seconds(), c.peak)
		result.commands = append(result.commands, timing{c, name, limit})
		return err
	}
	err = errors.Join(
		timed("`sync --dry-run`, no tags yet", 0, 0, e.awsCommand("sync", "--dry-run")),
		timed("`sync --once`, no tags yet", 0, 0, e.syncOnce()))
	if err != nil {
		return nil, err
	}
	e.tape.erase()
	webhook, err := e.startWebhook(ctx, e.webhook())
	if err != nil {
		return nil, err
	}
	defer webhook.Kill()
	pending, quota := e.namespaceName(0)+"/"+podName(0), fmt.Sprint("--node-group-quota=", 2*e.groups)
	err = errors.Join(
		timed("`sync --once`, converged", 0, 0, e.syncOnce()),
		timed("`explain POD`, from AWS", time.Second, 0, e.awsCommand("explain", pending)),
		timed("`explain POD`, from the inventory", time.Second, 0, e.command("explain", pending)),
		timed("`explain -f` of 1,000 pods", 0, 1, e.command("explain", "-f", e.file("pods.yaml"))),
		timed("`doctor`", 10*time.Second, 1, e.awsCommand("doctor")),
		timed("`init`", 0, 0, e.awsCommand("init")),
		timed("`provision --dry-run`", 0, 0, e.awsCommand("provision", "--dry-run", "--namespace", home, quota)),
		result.addDaemons(ctx, e, webhook, quota),
		result.addObjects(ctx, e))
	return result, err
}

// manifests returns pods that differ in all that bears on placement.
func (e *estate) manifests() string {
	var documents []string
	source := sample.New(*seed)
	for i := range 1000 {
		pod := source.Pod(e.namespaceName(i), podName(i))
		pod.APIVersion, pod.Kind = "v1", "Pod"
		document, _ := yaml.Marshal(pod) // A pod always encodes.
		documents = append(documents, string(document))
	}
	return strings.Join(documents, "---\n")
}

func (s *survey) addDaemons(ctx context.Context, e *estate, webhook *rig.Daemon, quota string) error {
	daemons := map[string]*rig.Daemon{"webhook": webhook}
	// The provisioner audits, since the tape would hide the groups that it creates.
	for _, args := range [][]string{{"sync"}, {"provision", quota, "--config", e.file("audit.yaml")}} {
		daemon, err := e.awsCommand(append(args, "--namespace", home, "--interval", "5s")...).Start(ctx)
		if err != nil {
			return err
		}
		defer daemon.Kill()
		if err := awaitMetric(ctx, daemon, 1, "nodewake_"+args[0]+"_passes_total", `result="success"`); err != nil {
			return err
		}
		daemons[args[0]] = daemon
	}
	load, stop := context.WithTimeout(ctx, settling)
	defer stop()
	if tally := e.steady(webhook, 100*time.Millisecond).Run(load); tally.Failed > 0 {
		return tally.FirstFailure
	}
	for _, name := range []string{"webhook", "sync", "provision"} {
		s.daemons = append(s.daemons, footprint{usageOf(daemons[name].Process), name})
	}
	return nil
}

func (e *estate) steady(webhook *rig.Daemon, every time.Duration) traffic.Steady {
	requests := e.reviews()
	return traffic.Steady{Server: traffic.Server{Address: webhook.Address, CABundle: e.caBundle}, Requests: slices.Concat(requests[:]...), Clients: clients, Every: every}
}

func (s *survey) addObjects(ctx context.Context, e *estate) error {
	published, err := e.inventory(ctx)
	if err != nil {
		return err
	}
	registered, err := e.cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, home, metav1.GetOptions{})
	if err != nil {
		return err
	}
	s.inventory, s.registration, s.entries = published.Size()>>10, registered.Size()>>10, len(registered.Webhooks)
	return nil
}
