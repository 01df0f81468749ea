package doctor

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/text"
)

// fix is advice, and the command that carries it out if there is one.
type fix struct {
	advice  string
	command text.Command
}

func advise(format string, args ...any) fix { return fix{advice: fmt.Sprintf(format, args...)} }

func (f fix) run(words ...string) fix {
	f.command = words
	return f
}

func (f fix) lead() string {
	if f.command == nil {
		return f.advice + "."
	}
	return f.advice + ":"
}

func (f fix) String() string { return strings.TrimSpace(f.lead() + " " + f.command.String()) }

// Target is the cluster that doctor checks. The commands in fixes name the same cluster.
type Target struct {
	Cluster, Region, Profile string
	Kubeconfig, Context      string
	ConfigPath               string
}

func flag(name, value string) []string {
	if value == "" {
		return nil
	}
	return []string{name, value}
}

func (t Target) aws(words ...string) []string {
	return slices.Concat([]string{"aws"}, words, flag("--region", t.Region), flag("--profile", t.Profile))
}

func (t Target) kubeFlags() []string {
	return slices.Concat(flag("--kubeconfig", t.Kubeconfig), flag("--context", t.Context))
}

func (t Target) kubectl(namespace string, words ...string) []string {
	return slices.Concat([]string{"kubectl"}, t.kubeFlags(), flag("-n", namespace), words)
}

func (t Target) nodewake(words ...string) []string {
	return slices.Concat([]string{"nodewake"}, words, flag("--cluster", t.Cluster), flag("--region", t.Region), flag("--config", t.ConfigPath))
}

// nodewakeWithProfile is for the commands that call AWS.
func (t Target) nodewakeWithProfile(words ...string) []string {
	return slices.Concat(t.nodewake(words...), flag("--profile", t.Profile))
}

// readLogs is the command that shows the log of one of the chart's components.
func (t Target) readLogs(namespace, component string) []string {
	return t.kubectl(namespace, "logs", "-l", cluster.OwnLabel+",app.kubernetes.io/component="+component)
}

// updateGroup attaches a change to a managed group. A self-managed one gets the advice alone.
func (t Target) updateGroup(f fix, g *group, option, value string) fix {
	if g.Nodegroup == nil {
		return f
	}
	return f.run(t.aws("eks", "update-nodegroup-config", "--cluster-name", t.Cluster, "--nodegroup-name", g.Name, option, value)...)
}

// sizeLimit is the name of a group's minimum or maximum size, in EKS's commands and in those of Auto Scaling.
type sizeLimit struct{ inEKS, inASG string }

var minSize, maxSize = sizeLimit{"minSize", "--min-size"}, sizeLimit{"maxSize", "--max-size"}

// resizeGroup changes a managed group through EKS, which would undo a change to its Auto Scaling group.
func (t Target) resizeGroup(f fix, g *group, limit sizeLimit, size int32) fix {
	if g.Nodegroup == nil {
		return f.run(t.onASG(g, "update-auto-scaling-group", limit.inASG, fmt.Sprint(size))...)
	}
	return t.updateGroup(f, g, "--scaling-config", fmt.Sprintf("%s=%d", limit.inEKS, size))
}

func (t Target) onASG(g *group, operation string, options ...string) []string {
	return t.aws(append([]string{"autoscaling", operation, "--auto-scaling-group-name", g.ASGName()}, options...)...)
}

var fitsShorthand = regexp.MustCompile(`^[\w./:-]+$`)

// asgTag writes a tag for the AWS CLI: in its shorthand, or as JSON where shorthand would misread the text.
func asgTag(g *group, key string) string {
	if fitsShorthand.MatchString(g.ASGName() + key) {
		return fmt.Sprintf("ResourceId=%s,ResourceType=auto-scaling-group,Key=%s", g.ASGName(), key)
	}
	return toJSON(map[string]string{"ResourceId": g.ASGName(), "ResourceType": "auto-scaling-group", "Key": key})
}

// newASGTag is asgTag for a tag to write.
func newASGTag(g *group, key, value string) string {
	if fitsShorthand.MatchString(g.ASGName() + key + value) {
		return asgTag(g, key) + ",Value=" + value + ",PropagateAtLaunch=false"
	}
	return toJSON(struct {
		ResourceID               string `json:"ResourceId"`
		ResourceType, Key, Value string
		PropagateAtLaunch        bool
	}{g.ASGName(), "auto-scaling-group", key, value, false})
}

func toJSON[T any](value T) string {
	encoded, _ := json.Marshal(value) // Only text and booleans come here.
	return string(encoded)
}

func nameOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// listNames sorts the names, and gives the first few.
func listNames(names []string) string {
	return text.Some(slices.Compact(slices.Sorted(slices.Values(names))), 3)
}
