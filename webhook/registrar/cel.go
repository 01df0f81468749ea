package registrar

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// cel is a boolean expression that may stand beside && and || without parentheses.
type cel string

const (
	always cel = "true"
	never  cel = "false"
)

// celf is the only way for users' text to enter an expression: it quotes every string.
func celf(format string, values ...any) cel {
	for i, value := range values {
		switch value := value.(type) {
		case string:
			values[i] = strconv.QuoteToASCII(value)
		case []string:
			quoted := make([]string, len(value))
			for j, text := range value {
				quoted[j] = strconv.QuoteToASCII(text)
			}
			values[i] = "[" + strings.Join(quoted, ", ") + "]"
		}
	}
	return cel(fmt.Sprintf(format, values...))
}

func allOf(terms ...cel) cel { return join(terms, " && ", always, never) }
func anyOf(terms ...cel) cel { return join(terms, " || ", never, always) }

func join(terms []cel, operator string, neutral, decisive cel) cel {
	if slices.Contains(terms, decisive) {
		return decisive
	}
	var kept []string
	seen := map[cel]bool{neutral: true}
	for _, term := range terms {
		if !seen[term] {
			kept, seen[term] = append(kept, string(term)), true
		}
	}
	switch len(kept) {
	case 0:
		return neutral
	case 1:
		return cel(kept[0])
	}
	return cel("(" + strings.Join(kept, operator) + ")")
}

func not(term cel) cel {
	switch term {
	case always:
		return never
	case never:
		return always
	}
	return "!(" + term + ")"
}
