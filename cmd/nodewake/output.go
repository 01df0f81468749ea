package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"
)

// choice is a flag with a fixed set of values, of which the first is the default.
type choice struct {
	value   string
	allowed []string
}

func newChoice(allowed ...string) *choice { return &choice{value: allowed[0], allowed: allowed} }

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("want one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// addOutputFlag adds -o with table, json, yaml and any further formats.
func addOutputFlag(flags *pflag.FlagSet, more ...string) *choice {
	format := newChoice(append([]string{"table", "json", "yaml"}, more...)...)
	flags.VarP(format, "output", "o", "output format")
	return format
}

// report is a command's result. Its JSON form is public.
type report interface {
	// Text renders the result for a terminal.
	Text() string
}

func printReport(w io.Writer, format *choice, r report) error {
	switch format.value {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	case "yaml":
		text, err := yaml.Marshal(r)
		if err != nil {
			return err
		}
		_, err = w.Write(text)
		return err
	default:
		_, err := io.WriteString(w, r.Text())
		return err
	}
}
