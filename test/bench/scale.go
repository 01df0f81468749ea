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
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/test/bench/traffic"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

// settleTime is how long the daemons run, after their first pass, before their memory is read.
const settleTime = 20 * time.Second

// growthMargin allows for noise, and for a large heap being slower. Work that is linear in the pods has no margin of its own.
const growthMargin = 1.2

// clusterRun holds the figures of one cluster.
type clusterRun struct {
	*testbed

	// running is the cluster's webhook.
	running  *rig.Daemon
	commands []timing
	daemons  []daemonUsage
	// Sizes are in KiB.
	inventorySize, registrationSize, entries int
}

type timing struct {
	cost
	name string
	// limit is the target for the wall time, if there is one.
	limit time.Duration
}

type daemonUsage struct {
	usage
	name string
}

func scale(ctx context.Context) error {
	small, err := newClusterRun(ctx, usual)
	if err != nil {
		return err
	}
	defer small.close()
	large, err := newClusterRun(ctx, usual.times(*factor))
	if err != nil {
		return err
	}
	defer large.close()
	if err := measureClusters(ctx, small, large); err != nil {
		return err
	}
	growth, times := growthMargin*float64(*factor), fmt.Sprint(*factor, "×")
	table("Command", "Usual: wall", "CPU", "Peak RSS", times+": wall", "CPU", "Peak RSS",
		"CPU grows", fmt.Sprintf("CPU and RSS grow at most %g×", growth), "Wall time")
	for i, l := range large.commands {
		s, inTime := small.commands[i], ""
		if l.limit > 0 {
			inTime = fmt.Sprintf("under %v: %s", l.limit, met(l.wall < l.limit))
		}
		inProportion := l.cpu.Seconds() <= growth*s.cpu.Seconds() && l.peak <= growth*s.peak
		row("%s | %.2f s | %.2f s | %.0f MiB | %.2f s | %.2f s | %.0f MiB | %.1f× | %s | %s", l.name, s.wall.Seconds(), s.cpu.Seconds(), s.peak,
			l.wall.Seconds(), l.cpu.Seconds(), l.peak, l.cpu.Seconds()/s.cpu.Seconds(), met(inProportion), inTime)
	}
	table("Running", "Usual: settled RSS", "Peak RSS", times+": settled RSS", "Peak RSS", fmt.Sprintf("Grows at most %g×", growth))
	for i, l := range large.daemons {
		s := small.daemons[i]
		row("`%s` | %.0f MiB | %.0f MiB | %.0f MiB | %.0f MiB | %s", l.name, s.rss, s.peak, l.rss, l.peak, met(l.peak <= growth*s.peak))
	}
	// If the API server had refused either object, the run would have failed.
	table("Accepted by the API server", "Usual", times, "Limit")
	row("Inventory | %d KiB | %d KiB | 1,024 KiB", small.inventorySize, large.inventorySize)
	row("Registration | %d entries, %d KiB | %d entries, %d KiB | 1,536 KiB",
		small.entries, small.registrationSize, large.entries, large.registrationSize)
	return nil
}

// measureClusters runs each command on the clusters in turn, so that other load on the machine affects them equally.
func measureClusters(ctx context.Context, clusters ...*clusterRun) error {
	// Exit code 1 is a finding, for the commands that look for problems.
	timed := func(name string, limit time.Duration, worstExit int, command func(*testbed) rig.Command) error {
		log.Print(name)
		runs := make([][]cost, len(clusters))
		for range *rounds {
			for i, s := range clusters {
				if err := s.touch(ctx); err != nil {
					return err
				}
				c, err := s.measure(ctx, command(s.testbed), worstExit)
				if err != nil {
					return err
				}
				runs[i] = append(runs[i], c)
			}
		}
		for i, s := range clusters {
			s.commands = append(s.commands, timing{medianCost(runs[i]), name, limit})
		}
		return nil
	}
	err := errors.Join(
		timed("`sync --dry-run`, no tags yet", 0, 0, func(tb *testbed) rig.Command { return tb.awsCommand("sync", "--dry-run") }),
		timed("`sync --once`, no tags yet", 0, 0, (*testbed).syncOnce))
	if err != nil {
		return err
	}
	for _, s := range clusters {
		s.replay.forget()
		if s.running, err = s.startWebhook(ctx, s.webhook()); err != nil {
			return err
		}
		defer s.running.Kill()
	}
	err = errors.Join(
		timed("`sync --once`, converged", 0, 0, (*testbed).syncOnce),
		timed("`explain POD`, from AWS", time.Second, 0, func(tb *testbed) rig.Command { return tb.awsCommand("explain", tb.pendingPod()) }),
		timed("`explain POD`, from the inventory", time.Second, 0, func(tb *testbed) rig.Command {
			return tb.command("explain", tb.pendingPod())
		}),
		timed("`explain -f` of 1,000 pods", 0, 1, func(tb *testbed) rig.Command { return tb.command("explain", "-f", tb.file("pods.yaml")) }),
		timed("`doctor`", 10*time.Second, 1, func(tb *testbed) rig.Command { return tb.awsCommand("doctor") }),
		timed("`status`", 10*time.Second, 0, func(tb *testbed) rig.Command { return tb.awsCommand("status") }),
		timed("`status --since 7d`", 10*time.Second, 0, func(tb *testbed) rig.Command { return tb.awsCommand("status", "--since", "7d") }),
		timed("`init`", 0, 0, func(tb *testbed) rig.Command { return tb.awsCommand("init") }),
		timed("`provision --dry-run`", 0, 0, func(tb *testbed) rig.Command {
			return tb.awsCommand("provision", "--dry-run", "--namespace", releaseName, tb.quotaFlag())
		}))
	for _, s := range clusters {
		err = errors.Join(err, s.addDaemons(ctx), s.addObjects(ctx))
	}
	return err
}

func newClusterRun(ctx context.Context, s size) (*clusterRun, error) {
	tb, err := newTestbed(ctx, s)
	if err != nil {
		return nil, err
	}
	return &clusterRun{testbed: tb}, errors.Join(tb.write("pods.yaml", tb.manifests()), tb.write("audit.yaml", "mode: audit\n"+s.config()))
}

// touch changes a pod and a node, as happens all the time in a real cluster.
// Some minutes after a kind's last change, the API server stops serving its pages from the cache.
func (tb *testbed) touch(ctx context.Context) error {
	core, patch := tb.cluster.Client.CoreV1(), fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":"%d"}}}`, time.Now().UnixNano())
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	_, nodeErr := core.Nodes().Patch(ctx, nodes.Items[0].Name, types.MergePatchType, patch, metav1.PatchOptions{})
	_, podErr := core.Pods(tb.namespaceName(1)).Patch(ctx, podName(1), types.MergePatchType, patch, metav1.PatchOptions{})
	return errors.Join(nodeErr, podErr)
}

func (s size) pendingPod() string { return s.namespaceName(0) + "/" + podName(0) }
func (s size) quotaFlag() string  { return fmt.Sprint("--node-group-quota=", 2*s.groups) }

// manifests returns pods that differ in every field that affects placement.
func (tb *testbed) manifests() string {
	var documents []string
	source := sample.New(*seed)
	for i := range 1000 {
		pod := source.Pod(tb.namespaceName(i), podName(i))
		pod.APIVersion, pod.Kind = "v1", "Pod"
		document, _ := yaml.Marshal(pod) // A pod always encodes.
		documents = append(documents, string(document))
	}
	return strings.Join(documents, "---\n")
}

func (s *clusterRun) addDaemons(ctx context.Context) error {
	daemons := map[string]*rig.Daemon{"webhook": s.running}
	// The provisioner runs in audit mode, because the replay proxy would hide the groups that it creates.
	for _, args := range [][]string{{"sync"}, {"provision", s.quotaFlag(), "--config", s.file("audit.yaml")}} {
		daemon, err := s.awsCommand(append(args, "--namespace", releaseName, "--interval", "5s")...).Start(ctx)
		if err != nil {
			return err
		}
		defer daemon.Kill()
		if err := awaitMetric(ctx, daemon, 1, "nodewake_"+args[0]+"_passes_total", `result="success"`); err != nil {
			return err
		}
		daemons[args[0]] = daemon
	}
	load, stop := context.WithTimeout(ctx, settleTime)
	defer stop()
	if tally := s.steady(s.running, 100*time.Millisecond).Run(load); tally.Failed > 0 {
		return tally.FirstFailure
	}
	for _, name := range []string{"webhook", "sync", "provision"} {
		s.daemons = append(s.daemons, daemonUsage{usageOf(daemons[name].Process), name})
	}
	return nil
}

func (tb *testbed) steady(webhook *rig.Daemon, every time.Duration) traffic.Steady {
	requests := tb.reviews()
	return traffic.Steady{
		Server:   traffic.Server{Address: webhook.Address, CABundle: tb.caBundle},
		Requests: slices.Concat(requests[:]...), Clients: clients, Every: every,
	}
}

func (s *clusterRun) addObjects(ctx context.Context) error {
	published, err := s.inventory(ctx)
	if err != nil {
		return err
	}
	registered, err := s.cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, releaseName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	s.inventorySize, s.registrationSize, s.entries = published.Size()>>10, registered.Size()>>10, len(registered.Webhooks)
	return nil
}
