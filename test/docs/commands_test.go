package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"mvdan.cc/sh/v3/syntax"

	"github.com/nodewake/nodewake/test/rig"
)

// The flags of other programs that the docs name without their command.
var (
	autoscalerFlags = strings.Fields(`
		--allowed-scheduler-names --balance-similar-node-groups --balancing-ignore-label --balancing-label --bypassed-scheduler-names
		--cores-total --enable-csi-node-aware-scheduling --expander --expendable-pods-priority-cutoff --frequent-loops-enabled --gpu-total
		--ignore-taint --kube-client-burst --kube-client-qps --max-node-provision-time --max-nodes-total --memory-total --min-replica-count
		--new-pod-scale-up-delay --node-group-auto-discovery --node-info-cache-expire-time --nodes --scale-down-delay-after-add
		--scale-down-delay-type-local --scale-down-unneeded-time --scan-interval --startup-taint --startup-taint-prefix
		--unremovable-node-recheck-timeout`)
	helmFlags = strings.Fields(`--kube-version --reset-then-reuse-values --reuse-values --set`)
)

var (
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z][a-z-]+)  +[A-Z]`)
	// A flag's line in the help starts with its short form, if it has one.
	shortFlagInHelp = regexp.MustCompile(`(?m)^  (-\w), --`)
	longFlagInHelp  = regexp.MustCompile(`(?m)^  (?:-\w, |    )(--[\w-]+)`)
	flagName        = regexp.MustCompile(`^(--[a-z][\w-]*|-[a-zA-Z])`)
)

// flagsByCommand asks the binary for its commands and their flags.
func flagsByCommand(t *testing.T) map[string][]string {
	t.Helper()
	flagsIn := func(help string) []string {
		return slices.Concat(captured(shortFlagInHelp, help), captured(longFlagInHelp, help))
	}
	overview := rig.Output(t, rig.Command{Args: []string{"--help"}})
	flags := map[string][]string{"nodewake": flagsIn(overview)}
	for _, command := range captured(commandInHelp, overview) {
		flags[command] = flagsIn(rig.Output(t, rig.Command{Args: []string{command, "--help"}}))
	}
	require.Contains(t, flags["sync"], "--dry-run")
	return flags
}

func TestCommandsAndFlagsExist(t *testing.T) {
	flags := flagsByCommand(t)
	known := slices.Concat(autoscalerFlags, helmFlags)
	for _, own := range flags {
		known = append(known, own...)
	}
	for _, p := range readPages(t) {
		for _, c := range callsIn(t, p) {
			words := c.words
			if words[0] == "nodewake" && len(words) > 1 && !strings.HasPrefix(words[1], "-") {
				words = words[1:]
				if flags[words[0]] == nil {
					t.Errorf("%s: nodewake has no command %q", c.where, words[0])
				}
			}
			// The docs also leave out the program, as in `sync --remove`, or name a flag alone.
			allowed, owner := flags[words[0]], "nodewake "+words[0]
			if strings.HasPrefix(words[0], "--") {
				allowed, owner = known, "nodewake, or another program that this test lists,"
			}
			for _, word := range words {
				if flag := flagName.FindString(word); flag != "" && allowed != nil && !slices.Contains(allowed, flag) {
					t.Errorf("%s: %s has no flag %s", c.where, owner, flag)
				}
			}
		}
	}
}

// call is one command line, split into words.
type call struct {
	words []string
	where string
}

// callsIn returns the commands of a page's shell blocks, those behind a "$ " prompt in any other block, and its code spans.
func callsIn(t *testing.T, p page) (calls []call) {
	t.Helper()
	for _, span := range p.spans {
		if words := strings.Fields(span.text); len(words) > 0 {
			calls = append(calls, call{words, span.where})
		}
	}
	for language, blocks := range p.blocks {
		for _, block := range blocks {
			if language != "sh" {
				block.text = strings.Join(captured(prompt, block.text), "\n")
			}
			calls = append(calls, parseShell(t, block)...)
		}
	}
	return calls
}

var prompt = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*)`)

func parseShell(t *testing.T, script snippet) (calls []call) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script.text), script.where)
	if !assert.NoError(t, err) {
		return nil
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if command, ok := node.(*syntax.CallExpr); ok && len(command.Args) > 0 {
			c := call{where: script.where}
			for _, word := range command.Args {
				c.words = append(c.words, strings.Trim(script.text[word.Pos().Offset():word.End().Offset()], `'"`))
			}
			calls = append(calls, c)
		}
		return true
	})
	return calls
}
