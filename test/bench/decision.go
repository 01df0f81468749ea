package main

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/nodewake/nodewake/test/rig"
)

var decisionResult = regexp.MustCompile(`waiting=(\d+)\S*\s+\d+\s+(\d+) ns/op\s+(\d+) B/op`)

// decision runs the Go benchmark of one decision about waking, which needs no cluster.
func decision(ctx context.Context) error {
	command := exec.CommandContext(ctx, "go", "test", "-run=^$", "-bench=^BenchmarkDecision$", "./internal/wake")
	command.Dir = rig.Root()
	output, err := command.CombinedOutput()
	results := decisionResult.FindAllStringSubmatch(string(output), -1)
	if err != nil || len(results) == 0 {
		return fmt.Errorf("BenchmarkDecision gave no result: %w\n%s", err, output)
	}
	fmt.Println("\nOne decision about waking, with the refresh of its snapshot, at 300 groups, 5,000 nodes and 50,000 pods.")
	table("Waiting pods", "Milliseconds", "MiB allocated")
	for _, result := range results {
		nanoseconds, _ := strconv.ParseFloat(result[2], 64) // The pattern allows only digits.
		bytes, _ := strconv.ParseFloat(result[3], 64)
		row("%s | %.0f | %.0f", result[1], nanoseconds/1e6, bytes/(1<<20))
	}
	return nil
}
