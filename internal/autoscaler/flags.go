package autoscaler

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Flags holds each value that a command line gives a flag. A flag with no value has "true".
type Flags map[string][]string

// ParseFlags also reads a command line that is given to a shell as one word.
func ParseFlags(command []string) Flags {
	unquoted := strings.NewReplacer(`"`, "", `'`, "", "\\\n", " ").Replace(strings.Join(command, " "))
	parsed, words := Flags{}, strings.Fields(unquoted)
	for i, word := range words {
		if !strings.HasPrefix(word, "--") {
			continue
		}
		name, value, joined := strings.Cut(word[2:], "=")
		switch {
		case joined:
		case i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
			value = words[i+1]
		default:
			value = "true"
		}
		parsed[name] = append(parsed[name], value)
	}
	return parsed
}

// Last returns the value that counts, or nothing.
func (f Flags) Last(name string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// List reads a flag that may be repeated, and may hold several values with commas between them.
func (f Flags) List(name string) []string {
	return strings.FieldsFunc(strings.Join(f[name], ","), func(r rune) bool { return r == ',' })
}

// Enabled returns the value of a boolean flag.
func (f Flags) Enabled(name string, byDefault bool) bool {
	return firstValid(strconv.ParseBool, byDefault, f.Last(name))
}

// firstValid returns the value of the first text that can be parsed, or else the default.
func firstValid[T any](parse func(string) (T, error), byDefault T, texts ...string) T {
	for _, text := range texts {
		if value, err := parse(text); err == nil {
			return value
		}
	}
	return byDefault
}

// Duration returns the value of a duration flag, or the default. It is not readable if the flag is set to something else,
// such as a variable.
func (f Flags) Duration(name string, byDefault time.Duration) (value time.Duration, readable bool) {
	value, err := time.ParseDuration(f.Last(name))
	if err != nil {
		return byDefault, f.Last(name) == ""
	}
	return value, true
}

// ScanInterval is the Duration between two loops of the autoscaler.
func (f Flags) ScanInterval() (value time.Duration, readable bool) {
	return f.Duration("scan-interval", 10*time.Second)
}

// NewPodDelay is the Duration for which the autoscaler ignores every new pod.
func (f Flags) NewPodDelay() (value time.Duration, readable bool) {
	return f.Duration("new-pod-scale-up-delay", 0)
}

// StartupTaints lists the keys that the autoscaler takes to mark a node that is still starting.
func (f Flags) StartupTaints() []string { return slices.Concat(f["startup-taint"], f["ignore-taint"]) }

// NeedsLiveNode reports whether the autoscaler cannot grow an empty group, because it has no CSINode for the group's template.
// From 1.36 it does without one. The minor version is 0 if it is unknown.
func (f Flags) NeedsLiveNode(minor uint) bool {
	return minor < 36 && f.Enabled("enable-csi-node-aware-scheduling", false)
}

// The flag that makes the autoscaler look at DRA claims, and the minor versions that added it and that locked it on.
const (
	DRAFlag          = "enable-dynamic-resource-allocation"
	DRASince         = 32
	DRAAlwaysOnSince = 35
)

// SeesDeviceClaims reports whether the autoscaler takes DRA claims into account. An unknown version, 0, counts as a new one.
func (f Flags) SeesDeviceClaims(minor uint) bool {
	return minor == 0 || minor >= DRAAlwaysOnSince || minor >= DRASince && f.Enabled(DRAFlag, false)
}
