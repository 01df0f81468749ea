package text

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShellReadsACommandAsItsWords(t *testing.T) {
	words := []string{
		"plain", "", "two words", "it's", `$(echo x) ; "y" \ *`, "`echo z`", "~", "#",
		strings.Repeat("Key=k8s.io/long,", 12), strings.Repeat("é'ü ", 60), strings.Repeat("x", 200),
	}
	command := append(Command{"printf", `%s\n`}, words...)
	for _, script := range []string{command.String(), command.Wrap("    ")} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", script).Output()
		require.NoError(t, err)
		assert.Equal(t, strings.Join(words, "\n")+"\n", string(out))
	}
	for line := range strings.SplitSeq(command.Wrap("    "), "\n") {
		assert.LessOrEqual(t, len(line), Width, line)
	}
}
