package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// table starts a Markdown table.
func table(columns ...string) {
	fmt.Printf("\n| %s |\n%s|\n", strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
}

// row prints a row, whose cells the format separates with bars.
func row(format string, args ...any) { fmt.Printf("| "+format+" |\n", args...) }

// missed counts the targets that were not met.
var missed int

func met(ok bool) string {
	if ok {
		return "yes"
	}
	missed++
	return "**no**"
}

func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func median[T cmp.Ordered](values []T) T { return quantile(values, 0.5) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
