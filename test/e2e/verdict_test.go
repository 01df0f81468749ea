package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/internal/verdict"
	"github.com/nodewake/nodewake/test/rig"
)

func TestVerdictsOfEveryKind(t *testing.T) {
	t.Parallel()
	cases := verdictCases()
	s := newVerdictSite(t, "v1.36.1", cases)
	one := func(t *testing.T, s site, name string, args ...string) (verdict.Verdict, int) {
		t.Helper()
		report, result := s.explain(t, "", append(args, name)...)
		return report[0].Verdict, result.ExitCode
	}

	for source, site := range map[string]site{"from AWS": s.site, "from the inventory": {cluster: s.cluster, config: s.config}} {
		t.Run(source, func(t *testing.T) {
			explained, result := explainCases(t, site, cases)
			assert.Equal(t, 1, result.ExitCode)
			for _, c := range cases {
				v, group := explained[c.name].Verdict, groupOf(explained[c.name], c.name)
				assert.Equal(t, fmt.Sprintln(c.state, c.reason, c.fits, c.wakes), fmt.Sprintln(v.State, v.Reason, group.Fits, group.Wakes),
					"%s: %v", c.name, v)
				assert.Contains(t, v.Message+v.Fix, c.says, c.name)
				assert.True(t, v.State != verdict.Blocked || v.Fix != "", "%s has no fix", c.name)
			}
		})
	}

	t.Run("only the groups that fit have their launches read", func(t *testing.T) {
		s.aws.ResetCalls()
		result := rig.Run(t, s.command(t, "explain", "healthy"))
		assert.Zero(t, result.ExitCode)
		assert.Len(t, s.aws.Calls("autoscaling:DescribeScalingActivities"), 1)
		assert.True(t, strings.HasPrefix(result.Stdout, "Pod default/healthy\n  Wakes: The pod fits group healthy, and"), result.Stdout)
		for line := range strings.Lines(result.Stdout) {
			assert.LessOrEqual(t, len(line), text.Width+1, line)
		}
	})

	t.Run("launches that cannot be read leave it unknown", func(t *testing.T) {
		defer s.aws.Inject(rig.Fault{Action: "autoscaling:DescribeScalingActivities", Failure: rig.Denied})()
		v, code := one(t, s.site, "quota")
		assert.Equal(t, verdict.Unknown, v.State)
		assert.Contains(t, v.Fix, "autoscaling:DescribeScalingActivities")
		assert.Zero(t, code)
	})

	t.Run("a second pass does not rewrite the inventory", func(t *testing.T) {
		version := func() string {
			stored, err := s.cluster.Client.CoreV1().ConfigMaps(s.namespace).Get(t.Context(), inventory.Name, metav1.GetOptions{})
			require.NoError(t, err)
			return stored.Data["inventory.json"]
		}
		before := version()
		s.sync(t, "--namespace="+s.namespace)
		assert.Equal(t, before, version())
	})

	t.Run("a pod that has a node", func(t *testing.T) {
		pod, err := s.cluster.Client.CoreV1().Pods("default").Get(t.Context(), "busy-full", metav1.GetOptions{})
		require.NoError(t, err)
		v, code := one(t, s.site, pod.Name)
		assert.Equal(t, verdict.PullingImage, v.Reason)
		assert.Zero(t, code)
		waiting := &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "manifest unknown"}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", Image: "app:typo", State: corev1.ContainerState{Waiting: waiting}}}
		_, err = s.cluster.Client.CoreV1().Pods("default").UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
		require.NoError(t, err)
		v, code = one(t, s.site, pod.Name)
		assert.Equal(t, verdict.ImagePullFailed, v.Reason)
		assert.Contains(t, v.Message, "app:typo (ImagePullBackOff: manifest unknown)")
		assert.Equal(t, 1, code)
	})

	t.Run("a tenant", func(t *testing.T) {
		require.NoError(t, s.cluster.Apply(t.Context(), fmt.Sprintf(tenantRights, s.namespace)))
		tenant := *s.cluster
		var err error
		tenant.Kubeconfig, err = s.cluster.KubeconfigFor(t.Context(), "default", "tenant")
		require.NoError(t, err)
		want := map[string]verdict.Reason{
			"healthy": verdict.GroupWakes, "quota": verdict.QuotaExceeded, "never-joins": verdict.NodeNotJoined, "expendable": verdict.LowPriority,
			"no-claim": verdict.ClaimMissing, "immediate": verdict.ClaimUnbound, "joining": verdict.Joining,
			"other-zone": verdict.NotChecked, "class-zone": verdict.NotChecked,
		}
		args := []string{"--inventory-namespace", s.namespace}
		for name := range want {
			args = append(args, name)
		}
		report, _ := site{cluster: &tenant}.explain(t, "", args...)
		require.Len(t, report, len(want))
		for _, x := range report {
			assert.Equal(t, want[x.Name], x.Verdict.Reason, "%s: %v", x.Name, x.Verdict)
		}
	})

	t.Run("each fix clears its verdict", func(t *testing.T) {
		fixed := slices.DeleteFunc(slices.Clone(cases), func(c verdictCase) bool { return c.fix == nil && c.fixedPod == "" })
		for _, c := range fixed {
			if c.fix != nil {
				c.fix(t, s)
				continue
			}
			require.NoError(t, s.cluster.Client.CoreV1().Pods("default").Delete(t.Context(), c.name, metav1.DeleteOptions{}))
			s.addPod(t, c, c.fixedPod)
		}
		s.settle(t, fixed)
		explained, result := explainCases(t, s.site, fixed)
		assert.Zero(t, result.ExitCode)
		for _, c := range fixed {
			assert.Equal(t, verdict.Wakes, explained[c.name].Verdict.State, "%s: %v", c.name, explained[c.name].Verdict)
		}
	})

	t.Run("the autoscaler's own settings count", func(t *testing.T) {
		applying(autoscalerDeployment("v1.36.1", "--expendable-pods-priority-cutoff=1"))(t, s)
		v, _ := one(t, s.site, "healthy")
		assert.Equal(t, verdict.LowPriority, v.Reason)

		applying(autoscalerDeployment("v1.36.1")+fmt.Sprintf(backedOff, time.Now().UTC(), s.aws.ASGName("healthy")))(t, s)
		v, code := one(t, s.site, "healthy")
		assert.Equal(t, verdict.BackedOff, v.Reason)
		assert.Contains(t, v.Message, "AccessDenied")
		assert.Equal(t, 1, code)

		_, err := s.cluster.Kubectl(t.Context(), "delete", "-n", "kube-system", "deploy/cluster-autoscaler", "cm/cluster-autoscaler-status")
		require.NoError(t, err)
		report, result := s.explain(t, "", "healthy")
		assert.Equal(t, []any{verdict.Unknown, verdict.AutoscalerNotFound, true, 0},
			[]any{report[0].Verdict.State, report[0].Verdict.Reason, groupOf(report[0], "healthy").Wakes, result.ExitCode})
	})
}

const backedOff = `---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-status, namespace: kube-system}
data:
  status: |
    time: %s
    autoscalerStatus: Running
    nodeGroups:
      - name: %s
        scaleUp: {status: Backoff, backoffInfo: {errorCode: cloudProviderError, errorMessage: "AccessDenied: SetDesiredCapacity"}}
`

const tenantRights = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: default}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: default},
 rules: [{apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: default},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant},
 subjects: [{kind: ServiceAccount, name: tenant, namespace: default}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: %[1]s},
 rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [nodewake-inventory], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant},
 subjects: [{kind: ServiceAccount, name: tenant, namespace: default}]}
`
