package doctor

import (
	"strconv"
	"strings"
)

// flags holds each value that a command line gives a flag. A flag with no value has "true".
type flags map[string][]string

// parseFlags also reads a command line that is given to a shell as one word.
func parseFlags(command []string) flags {
	parsed, words := flags{}, strings.Fields(strings.NewReplacer(`"`, "", `'`, "", "\\\n", " ").Replace(strings.Join(command, " ")))
	for i, word := range words {
		if !strings.HasPrefix(word, "--") {
			continue
		}
		name, value, joined := strings.Cut(word[2:], "=")
		if !joined {
			if value = "true"; i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				value = words[i+1]
			}
		}
		parsed[name] = append(parsed[name], value)
	}
	return parsed
}

// last returns the value that counts, or nothing.
func (f flags) last(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (f flags) enabled(name string, byDefault bool) bool {
	if on, err := strconv.ParseBool(f.last(name)); err == nil {
		return on
	}
	return byDefault
}
