package cloud

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestLabelsAndTaintsAreReadFromUserData(t *testing.T) {
	for name, text := range map[string]string{
		"nodeadm's flags": "--//\nContent-Type: application/node.eks.aws\n\nkind: NodeConfig\nspec:\n  kubelet:\n    flags:\n" +
			"    - --node-labels=a/b=c,usage=web\n    - --register-with-taints=only=web:NoSchedule\n--//--",
		"nodeadm's config": "--//\r\nContent-Type: application/node.eks.aws\r\n\r\n---\r\nspec:\r\n  kubelet:\r\n" +
			"    flags: [\"--node-labels=a/b=c,usage=web\"]\r\n    config:\r\n      registerWithTaints:\r\n" +
			"      - {key: only, value: web, effect: NoSchedule}\r\n--//--",
		"a script": "#!/bin/sh\n# --node-labels=old=one\n/etc/eks/bootstrap.sh prod --kubelet-extra-args " +
			`"--node-labels=a/b=c,usage=web,id=$ID --register-with-taints \"only=web:NoSchedule\""`,
		"Bottlerocket": "[settings.kubernetes]\ncluster-name = \"prod\"\n\n  [settings.kubernetes.node-labels]\n  \"a/b\" = \"c\"\n\n" +
			"  usage = 'web'\r\n[settings.kubernetes.node-taints]\nonly = [\"web:NoSchedule\"]\n[settings.other]\nnot = \"this:NoSchedule\"",
	} {
		var launch Launch
		launch.readUserData(new(base64.StdEncoding.EncodeToString([]byte(text))))
		assert.Equal(t, map[string]string{"a/b": "c", "usage": "web"}, launch.NodeLabels, name)
		assert.Equal(t, []corev1.Taint{{Key: "only", Value: "web", Effect: corev1.TaintEffectNoSchedule}}, launch.NodeTaints, name)
	}
}
