package cloud

import (
	"encoding/base64"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

var (
	// The settings of nodeadm, of AL2's scripts and of Bottlerocket that put ephemeral storage on local disks.
	instanceStoreSetup = regexp.MustCompile(`(?i)raid|localStorage|local-disks|ephemeral-storage`)

	commentLine = regexp.MustCompile(`(?m)^\s*#.*$`)
	// partSeparator is a MIME boundary, or the start of a YAML document.
	partSeparator = regexp.MustCompile(`(?m)^--.*$`)
	kubeletFlag   = regexp.MustCompile(`--(node-labels|register-with-taints)[= ]+[\\"']*([^\s\\"']+)`)
	// Bottlerocket's settings are TOML: a table of labels, and one of taints whose values may be lists.
	bottlerocketTable = regexp.MustCompile(`(?m)^\s*\[settings\.kubernetes\.node-(labels|taints)\]((?:\s*\n\s*[^\[\s].*)*)`)
	bottlerocketEntry = regexp.MustCompile(`(?m)^\s*["']?([^"'\s=]+)["']?\s*=\s*\[?\s*["']([^"']*)`)
)

// readUserData keeps what nodewake needs of user data. The text itself may hold secrets, and is dropped.
func (l *Launch) readUserData(encoded *string) {
	text := aws.ToString(encoded)
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		text = string(decoded)
	}
	l.MayConfigureKubelet = mayConfigureKubelet(text)
	l.MayUseInstanceStore = instanceStoreSetup.MatchString(text)

	text = commentLine.ReplaceAllString(text, "")
	for _, flag := range kubeletFlag.FindAllStringSubmatch(text, -1) {
		for item := range strings.SplitSeq(flag[2], ",") {
			l.addLabelOrTaint(flag[1] == "node-labels", item)
		}
	}
	for _, table := range bottlerocketTable.FindAllStringSubmatch(text, -1) {
		for _, entry := range bottlerocketEntry.FindAllStringSubmatch(table[2], -1) {
			l.addLabelOrTaint(table[1] == "labels", entry[1]+"="+entry[2])
		}
	}
	for _, part := range partSeparator.Split(text, -1) {
		var nodeadm struct {
			Spec struct {
				Kubelet struct {
					Config struct{ RegisterWithTaints []corev1.Taint }
				}
			}
		}
		if strings.Contains(part, "registerWithTaints") && yaml.Unmarshal([]byte(part), &nodeadm) == nil {
			l.NodeTaints = append(l.NodeTaints, nodeadm.Spec.Kubelet.Config.RegisterWithTaints...)
		}
	}
}

// addLabelOrTaint takes key=value or key=value:effect. It leaves out what depends on a shell variable.
func (l *Launch) addLabelOrTaint(isLabel bool, item string) {
	pair, effect, hasEffect := strings.Cut(item, ":")
	key, value, hasValue := strings.Cut(pair, "=")
	switch {
	case strings.ContainsAny(item, "$`"):
	case isLabel && hasValue:
		if l.NodeLabels == nil {
			l.NodeLabels = map[string]string{}
		}
		l.NodeLabels[key] = value
	case !isLabel && hasEffect:
		l.NodeTaints = append(l.NodeTaints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
}
