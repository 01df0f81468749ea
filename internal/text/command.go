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

// String writes the command on one line.
func (c Command) String() string {
	words := make([]string, len(c))
	for i, word := range c {
		words[i] = quote(word)
	}
	return strings.Join(words, " ")
}

// Wrap writes the command on lines of at most Width. A shell reads them as the same command.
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
		// The rest of a word that is too long is not indented, because a space would split the word.
		for len(line)+len(quote(word)) > room {
			cut := cutPoint(word, room-len(line))
			lines, line, word = append(lines, line+quote(word[:cut])+`\`), "", word[cut:]
		}
		line += quote(word)
	}
	return strings.Join(append(lines, line), "\n") + "\n"
}

// cutPoint returns how much of a word fits in room columns when quoted. It prefers to cut after a comma.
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
