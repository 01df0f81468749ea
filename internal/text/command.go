package text

import (
	"regexp"
	"strings"
)

// Command is a shell command, as the words that the program is to receive.
type Command []string

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// String spells the command on one line.
func (c Command) String() string {
	words := make([]string, len(c))
	for i, word := range c {
		words[i] = quote(word)
	}
	return strings.Join(words, " ")
}

// Wrap spells the command within Width, on continued lines that a shell reads as it would read String.
func (c Command) Wrap(indent string) string {
	const room = Width - len(` \`)
	var lines []string
	line := indent + quote(c[0])
	for i := 1; i < len(c); i++ {
		word, together := c[i], c[i:i+1]
		// A flag stays beside its value if one line can hold both.
		if pair := c[i:min(i+2, len(c))]; strings.HasPrefix(word, "-") && len(indent+"  "+pair.String()) <= room {
			together = pair
		}
		if len(line+" "+together.String()) <= room {
			line += " " + quote(word)
			continue
		}
		lines, line = append(lines, line+` \`), indent+"  "
		// The rest of a word that is too long must start at the margin.
		for len(line)+len(quote(word)) > room {
			cut := cutPoint(word, room-len(line))
			lines, line, word = append(lines, line+quote(word[:cut])+`\`), "", word[cut:]
		}
		line += quote(word)
	}
	return strings.Join(append(lines, line), "\n") + "\n"
}

// cutPoint returns how much of a word fits the room when quoted, up to a comma if there is one.
func cutPoint(word string, room int) int {
	cut := 1
	for i := range word {
		if i > 0 && len(quote(word[:i])) <= room {
			cut = i
		}
	}
	if comma := strings.LastIndexByte(word[:cut], ','); comma > 0 {
		return comma + 1
	}
	return cut
}
