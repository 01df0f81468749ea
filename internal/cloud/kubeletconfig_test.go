package cloud

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUserDataThatMayConfigureTheKubelet(t *testing.T) {
	const eksctl = "\n[settings]\n  [settings.host-containers]\n    [settings.host-containers.admin]\n      enabled = false\n" +
		"  [settings.kubernetes]\n"
	archive := func(contentType, body string) string {
		return "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n--B\nContent-Type: " +
			contentType + "\n\n" + body + "\n--B--\n"
	}
	nodeConfig := func(spec string) string {
		return archive("application/node.eks.aws", "---\nkind: NodeConfig\nspec: "+spec)
	}
	for name, c := range map[string]struct {
		text string
		want bool
	}{
		"none":                       {" \n", false},
		"eksctl's for Bottlerocket":  {eksctl, false},
		"the same, saved on Windows": {"\ufeff" + strings.ReplaceAll(eksctl, "\n", "\r\n"), false},
		"the cluster's address":      {eksctl + "cluster-name = 'prod'\n[settings.kubernetes.node-labels]\n", false},
		"a limit in a comment":       {eksctl + "# max-pods = 20\n", false},
		"a pod limit":                {eksctl + "max-pods = 20\n", true},
		"a dotted key":               {`settings.kubernetes.kube-reserved.cpu = "10m"`, true},
		"a taint":                    {"[settings.kubernetes.node-taints]\na = 'b:NoSchedule'", true},
		"a bootstrap container":      {"[settings.bootstrap-containers.setup]\nmode = 'once'", true},
		"broken TOML":                {"[settings", true},
		"a script":                   {"#!/bin/sh\n", true},
		"nodeadm, for containerd":    {nodeConfig("{cluster: {name: prod}, containerd: {config: x}}"), false},
		"nodeadm, for the kubelet":   {nodeConfig("{kubelet: {config: {maxPods: 20}}}"), true},
		"nodeadm, for local disks":   {nodeConfig("{instance: {localStorage: {strategy: RAID0}}}"), true},
		"a script in an archive":     {archive("text/x-shellscript", "#!/bin/sh"), true},
	} {
		var launch Launch
		launch.readUserData(new(base64.StdEncoding.EncodeToString([]byte(c.text))))
		assert.Equal(t, c.want, launch.MayConfigureKubelet, name)
	}
}
