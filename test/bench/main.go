// Bench measures the built binary against its targets, and prints the tables of docs/performance.md.
// It needs Linux, and sends load only to servers that it starts on loopback.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/nodewake/nodewake/test/rig"
)

var (
	seed        = flag.Uint64("seed", 1, "seed of the pods and the cluster")
	rounds      = flag.Int("rounds", 5, "apiserver, scale: rounds of which each figure is the median")
	factor      = flag.Int("factor", 10, "scale: how many times the usual size the large cluster is")
	duration    = flag.Duration("duration", 10*time.Minute, "endurance: how long the load lasts")
	memoryLimit = flag.Int("memory-limit", 256, "endurance: the webhook's memory limit in MiB")
)

var (
	sections = map[string]func(context.Context) error{
		"admission": admission, "apiserver": apiServer, "sync": syncCalls, "scale": scale, "endurance": endurance, "wake": wake,
		"decision": decision,
	}
	allSections = []string{"admission", "apiserver", "sync", "scale", "decision", "wake", "endurance"}
)

func main() {
	log.SetFlags(log.Ltime)
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: go run ./test/bench [flags] %v\n", allSections)
		flag.PrintDefaults()
	}
	flag.Parse()
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = allSections
	}
	if slices.ContainsFunc(chosen, func(name string) bool { return sections[name] == nil }) || min(*rounds, *factor) < 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(chosen); err != nil {
		log.Fatal(err)
	}
}

func run(chosen []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer rig.Cleanup()
	for _, name := range chosen {
		fmt.Printf("\n## %s\n\n%d cores, %s, seed %d, load average %s at the start.\n",
			name, runtime.NumCPU(), runtime.Version(), *seed, loadAverage())
		if err := sections[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if missed > 0 {
		return fmt.Errorf("targets missed: %d", missed)
	}
	return nil
}
