package autoscaler

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var noon = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

const sampleStatus = `time: 2026-06-01 13:59:50.123456789 +0200 CEST
autoscalerStatus: Running
clusterWide:
  health: {status: Healthy, lastProbeTime: null}
nodeGroups:
- name: listed
  scaleUp: {status: Backoff, backoffInfo: {errorCode: cloudProviderError, errorMessage: AccessDenied}}
`

func deploymentIn(namespace string, args ...string) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Image: "example.invalid:5000/cluster-autoscaler:v1.35.2@sha256:0", Args: args}}
	return d
}

func statusIn(namespace, text string) []*corev1.ConfigMap {
	return []*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Data: map[string]string{"status": text}}}
}

func TestTheStatusIsReadOnlyIfItIsTheAutoscalersAndFresh(t *testing.T) {
	found := Find(nil, statusIn("kube-system", sampleStatus), "", noon).Status
	require.NotNil(t, found)
	assert.Equal(t, GroupStatus{ScaleUp: Backoff, ErrorCode: "cloudProviderError", ErrorMessage: "AccessDenied"}, found.Groups["listed"])

	assert.Nil(t, Find(nil, statusIn("kube-system", sampleStatus), "", noon.Add(time.Hour)).Status, "old")
	assert.Nil(t, Find(nil, statusIn("kube-system", strings.Replace(sampleStatus, "Running", "Initializing", 1)), "", noon).Status)
	assert.Nil(t, Find(nil, statusIn("tenant", sampleStatus), "", noon).Status, "in another namespace")
	assert.NotNil(t, Find([]*appsv1.Deployment{deploymentIn("ca", "--namespace", "ca")}, statusIn("ca", sampleStatus), "", noon).Status)
}

func TestATenantsDeploymentDoesNotComeFirst(t *testing.T) {
	setup := Find([]*appsv1.Deployment{deploymentIn("a-tenant", "--expander=random"), deploymentIn("nodewake", "--expander=priority")},
		nil, "nodewake", noon)
	assert.Equal(t, "priority", setup.Flags.Last("expander"))
	assert.EqualValues(t, 35, setup.Minor())
}

func TestDiscovery(t *testing.T) {
	usual := map[string]string{"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/prod": "owned"}
	for name, c := range map[string]struct {
		flag, status string
		asg          ASG
		found        bool
	}{
		"the usual tags":        {"", "", ASG{Tags: usual}, true},
		"no tags":               {"", "", ASG{}, false},
		"the flag's own tag":    {"--node-group-auto-discovery=asg:tag=team=ml", "", ASG{Tags: map[string]string{"team": "ml"}}, true},
		"another value":         {"--node-group-auto-discovery=asg:tag=team=ml", "", ASG{Tags: map[string]string{"team": "web"}}, false},
		"a variable":            {"--node-group-auto-discovery=asg:tag=$(TAG)", "", ASG{Tags: usual}, true},
		"named by --nodes":      {"--nodes=0:4:a", "", ASG{Name: "a"}, true},
		"left out of --nodes":   {"--nodes=0:4:a", "", ASG{Name: "b", Tags: usual}, false},
		"in the status":         {"", sampleStatus, ASG{Name: "listed"}, true},
		"not in the status":     {"", sampleStatus, ASG{Tags: usual}, false},
		"too new to be in that": {"", sampleStatus, ASG{Tags: usual, Created: noon.Add(-time.Minute)}, true},
	} {
		var deployments []*appsv1.Deployment
		if c.flag != "" {
			deployments = append(deployments, deploymentIn("kube-system", c.flag))
		}
		setup := Find(deployments, statusIn("kube-system", c.status), "", noon)
		c.asg.Cluster = "prod"
		assert.Equal(t, c.found, setup.Discover(c.asg).Found, name)
	}
}

func FuzzStatusAndFlags(f *testing.F) {
	f.Add(sampleStatus, `sh -c "./cluster-autoscaler --nodes 0:4:a --namespace=$(NS) --expendable-pods-priority-cutoff=-5"`)
	f.Fuzz(func(t *testing.T, status, command string) {
		setup := Find([]*appsv1.Deployment{deploymentIn("kube-system", command)}, statusIn("kube-system", status), "", noon)
		if discovery := setup.Discover(ASG{Name: "a"}); discovery.Found {
			assert.Empty(t, discovery.MissingTags)
		}
	})
}

func TestCSIAwareSchedulingNeedsALiveNodeOnlyBefore136(t *testing.T) {
	flags := Flags{"enable-csi-node-aware-scheduling": {"true"}}
	assert.True(t, flags.NeedsLiveNode(35))
	assert.False(t, flags.NeedsLiveNode(36))
	assert.False(t, Flags{}.NeedsLiveNode(35))
}
