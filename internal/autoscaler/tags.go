// Package autoscaler models how Cluster Autoscaler imagines a node of an empty Auto Scaling group.
package autoscaler

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodewake/nodewake/internal/fit"
)

// Tag keys that the autoscaler reads.
const (
	TemplatePrefix  = "k8s.io/cluster-autoscaler/node-template/"
	discoveryPrefix = "k8s.io/cluster-autoscaler/"
)

// The autoscaler makes a label of whatever follows eksMarker in a tag's key,
// and knows a managed node group by these two labels.
const (
	eksMarker        = "eks:"
	clusterNameLabel = "cluster-name"
	groupNameLabel   = "nodegroup-name"
)

// The Auto Scaling API's limits on one tag.
const (
	maxKeyLength   = 128
	MaxValueLength = 256
)

// Kind is what a node-template tag describes.
type Kind string

// The kinds, written as in a tag's key.
const (
	Label    Kind = "label"
	Taint    Kind = "taint"
	Resource Kind = "resources"
	Option   Kind = "autoscaling-options"
)

// Key identifies one fact about a node, and so one tag.
type Key struct {
	Kind Kind
	Name string
}

// UnneededTime is the option that says how long a node must be unneeded before the autoscaler removes it.
var UnneededTime = Key{Kind: Option, Name: "scaledownunneededtime"}

// UtilizationThreshold is the option that says below what share of its resources in use a node may be removed.
var UtilizationThreshold = Key{Kind: Option, Name: "scaledownutilizationthreshold"}

// The names of the other options.
const (
	optionUnreadyTime    = "scaledownunreadytime"
	optionGPUThreshold   = "scaledowngpuutilizationthreshold"
	optionIgnoresDaemons = "ignoredaemonsetsutilization"
)

// ResourceKey returns the key of a resource.
func ResourceKey(name corev1.ResourceName) Key { return Key{Kind: Resource, Name: string(name)} }

// LabelKey returns the key of a label.
func LabelKey(name string) Key { return Key{Kind: Label, Name: name} }

// TaintKey returns the key of a taint.
func TaintKey(name string) Key { return Key{Kind: Taint, Name: name} }

// Tag returns the key of the tag.
func (k Key) Tag() string { return TemplatePrefix + string(k.Kind) + "/" + k.Name }

// ParseKey reads a tag's key, if it is exactly that of a node-template tag.
func ParseKey(tag string) (Key, bool) {
	rest, isTemplate := strings.CutPrefix(tag, TemplatePrefix)
	kind, name, _ := strings.Cut(rest, "/")
	switch key := (Key{Kind: Kind(kind), Name: name}); key.Kind {
	case Label, Taint, Resource, Option:
		return key, isTemplate && name != ""
	default:
		return Key{}, false
	}
}

// DiscoveryTags returns the keys by which the autoscaler finds a cluster's groups.
func DiscoveryTags(cluster string) []string {
	return []string{discoveryPrefix + "enabled", discoveryPrefix + cluster}
}

// TaintValue returns the value of a taint's tag.
func TaintValue(taint corev1.Taint) string { return taint.Value + ":" + string(taint.Effect) }

// ParseTaint reads a taint tag. It fails for a value that keeps no pod away because its effect is missing or misspelt.
func ParseTaint(name, text string) (corev1.Taint, bool) {
	value, effect, _ := strings.Cut(text, ":")
	switch taint := (corev1.Taint{Key: name, Value: value, Effect: corev1.TaintEffect(effect)}); taint.Effect {
	case corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule:
		return taint, true
	default:
		return corev1.Taint{}, false
	}
}

// Check says why a tag with this key and value could not be written, or would be dropped or misread.
func Check(key Key, value string) error {
	switch {
	case utf8.RuneCountInString(key.Tag()) > maxKeyLength:
		return fmt.Errorf("the key is longer than %d characters", maxKeyLength)
	case utf8.RuneCountInString(value) > MaxValueLength:
		return fmt.Errorf("the value is longer than %d characters", MaxValueLength)
	case strings.Contains(key.Name, eksMarker), key == LabelKey(clusterNameLabel), key == LabelKey(groupNameLabel):
		return errors.New("the autoscaler would mistake it for the group's identity")
	case key.Kind == Option:
		return checkOption(key.Name, value)
	case len(validation.IsQualifiedName(key.Name)) > 0:
		return fmt.Errorf("%q is not a valid Kubernetes name", key.Name)
	case key.Kind == Label && len(validation.IsValidLabelValue(value)) > 0:
		return fmt.Errorf("%q is not a valid label value", value)
	case key.Kind == Taint:
		if _, ok := ParseTaint(key.Name, value); !ok {
			return fmt.Errorf("%q is not VALUE:NoSchedule, VALUE:NoExecute or VALUE:PreferNoSchedule", value)
		}
	case key.Kind == Resource:
		if q, err := fit.ParseQuantity(value); err != nil || q.Sign() < 0 {
			return fmt.Errorf("%q is not a quantity", value)
		}
	}
	return nil
}

func checkOption(name, value string) error {
	var err error
	var want string
	switch name {
	case UtilizationThreshold.Name, optionGPUThreshold:
		_, err = parseShare(value)
		want = "a number"
	case UnneededTime.Name, optionUnreadyTime:
		_, err = time.ParseDuration(value)
		want = "a duration such as 10m"
	case optionIgnoresDaemons:
		_, err = strconv.ParseBool(value)
		want = "true or false"
	default:
		return fmt.Errorf("the autoscaler has no option %q", name)
	}
	if err != nil {
		return fmt.Errorf("%q is not %s", value, want)
	}
	return nil
}
