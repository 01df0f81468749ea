package config

import (
	"path"
	"regexp"
	"strings"
)

// Glob is a name pattern: * is any run of characters, slashes included, ? is any one, and [a-c] is a class.
type Glob string

// Globs is a list of patterns of which any may match.
type Globs []Glob

var globSyntax = regexp.MustCompile(`^([A-Za-z0-9._/*?-]|\[\^?([A-Za-z0-9](-[A-Za-z0-9])?)+\])+$`)

// Match reports whether the whole name matches.
func (g Glob) Match(name string) bool {
	pattern := string(g)
	literal := strings.IndexAny(pattern, "*?[")
	switch {
	case literal < 0:
		return pattern == name
	case !strings.HasPrefix(name, pattern[:literal]):
		return false
	case pattern[literal:] == "*":
		return true
	}
	// path.Match stops a wildcard at a slash, so hide the slashes from it.
	hide := func(s string) string { return strings.ReplaceAll(s[literal:], "/", "\x00") }
	ok, _ := path.Match(hide(pattern), hide(name))
	return ok
}

// Regexp returns an unanchored RE2 expression for the pattern.
func (g Glob) Regexp() string {
	return strings.NewReplacer(".", "[.]", "*", ".*", "?", ".").Replace(string(g))
}

func (g Glob) valid() bool {
	_, err := regexp.Compile(g.Regexp())
	return err == nil && globSyntax.MatchString(string(g))
}

// Match reports whether any of the patterns matches.
func (gs Globs) Match(name string) bool {
	for _, g := range gs {
		if g.Match(name) {
			return true
		}
	}
	return false
}
