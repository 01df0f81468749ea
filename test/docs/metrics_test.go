package docs

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	metricName    = regexp.MustCompile(`^nodewake_[a-z_]+[a-z]$`)
	stringLiteral = regexp.MustCompile(`"([a-z_]+)"`)
	alertName     = regexp.MustCompile(`^Nodewake[A-Z]\w+$`)
	alertInChart  = regexp.MustCompile(`alert: (\w+)`)
)

func TestMetricsExist(t *testing.T) {
	var literals []string
	for _, path := range filesNamed(t, ".go") {
		if !strings.HasSuffix(path, "_test.go") && !strings.HasPrefix(path, "test/") {
			literals = append(literals, captured(stringLiteral, string(readFile(t, path)))...)
		}
	}
	for _, name := range namesInDocs(t, metricName) {
		// The source joins some names from a prefix, a job and a suffix.
		assert.True(t, isJoinedFrom(name.text, literals, 3), "%s: there is no metric %s", name.where, name.text)
	}
}

// isJoinedFrom reports whether at most this many parts make up the name.
func isJoinedFrom(name string, parts []string, most int) bool {
	return name == "" || most > 0 && slices.ContainsFunc(parts, func(part string) bool {
		rest, found := strings.CutPrefix(name, part)
		return found && isJoinedFrom(rest, parts, most-1)
	})
}

func TestEveryAlertIsDocumented(t *testing.T) {
	var documented []string
	for _, name := range namesInDocs(t, alertName) {
		documented = append(documented, name.text)
	}
	slices.Sort(documented)
	inChart := captured(alertInChart, string(readFile(t, "manifests/chart/files/alerts.yaml")))
	assert.ElementsMatch(t, inChart, slices.Compact(documented))
}

// namesInDocs returns the words of code spans that match the pattern.
func namesInDocs(t *testing.T, pattern *regexp.Regexp) (names []snippet) {
	t.Helper()
	for _, p := range readPages(t) {
		for _, span := range p.spans {
			for word := range strings.FieldsFuncSeq(span.text, func(r rune) bool { return strings.ContainsRune(" ({[)", r) }) {
				if pattern.MatchString(word) {
					names = append(names, snippet{word, span.where})
				}
			}
		}
	}
	assert.NotEmpty(t, names)
	return names
}

// captured returns the pattern's first group, for every match.
func captured(pattern *regexp.Regexp, text string) (groups []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}
