package autoscaler

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDrainRules(t *testing.T) {
	now := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	type change func(*corev1.Pod)
	safe := func(value string) change { return func(p *corev1.Pod) { p.Annotations[SafeToEvict] = value } }
	ownedBy := func(kind string) change { return func(p *corev1.Pod) { p.OwnerReferences[0].Kind = kind } }
	bare := func(p *corev1.Pod) { p.OwnerReferences = nil }
	system := func(p *corev1.Pod) { p.Namespace = "kube-system" }
	young := func(p *corev1.Pod) { p.CreationTimestamp.Time = now.Add(-time.Minute) }
	budgeted := func(p *corev1.Pod) { p.Labels = map[string]string{"app": "db"} }
	expendable := func(p *corev1.Pod) { p.Spec.Priority = new(int32(-11)) }
	longGone := func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: now.Add(-2 * time.Minute)} }
	scratch := func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	budgets := []*policyv1.PodDisruptionBudget{{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}},
	}}
	for _, tc := range []struct {
		name  string
		minor uint
		flag  string
		pod   []change
		want  BlockReason
	}{
		{"a replica may go", 35, "", nil, ""},
		{"a bare pod blocks", 35, "", []change{bare}, NoController},
		{"a bare pod that is safe to evict may go", 35, "", []change{bare, safe("true")}, ""},
		{"an expendable pod never blocks", 35, "", []change{bare, expendable}, ""},
		{"a pod that is long past its grace period is skipped", 35, "", []change{bare, longGone}, ""},
		{"a custom controller blocks", 35, "", []change{ownedBy("RayCluster")}, CustomController},
		{"unless a flag allows it", 35, "--skip-nodes-with-custom-controller-pods=false", []change{ownedBy("RayCluster")}, ""},
		{"a system pod blocks for ever in 1.32", 32, "", []change{system}, SystemPod},
		{"and for an hour from 1.33", 33, "", []change{system}, ""},
		{"a young system pod blocks", 33, "", []change{system, young}, SystemPod},
		{"a flag sets that time", 35, "--blocking-system-pod-distruption-timeout=3h", []change{system}, SystemPod},
		{"an old system pod goes despite its annotation and volume", 35, "", []change{system, safe("false"), scratch}, ""},
		{"not safe to evict", 35, "", []change{safe("false")}, NotSafeToEvict},
		{"on-completion means nothing in 1.35", 35, "", []change{safe("on-completion")}, ""},
		{"on-completion waits from 1.36", 36, "", []change{safe("on-completion")}, AwaitsCompletion},
		{"local storage blocks", 35, "", []change{scratch}, LocalStorage},
		{"a spent budget blocks", 35, "", []change{budgeted}, NoDisruptionsLeft},
		{"even if the pod is safe to evict", 35, "", []change{budgeted, safe("true")}, NoDisruptionsLeft},
	} {
		t.Run(tc.name, func(t *testing.T) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Annotations: map[string]string{}, CreationTimestamp: metav1.NewTime(now.Add(-2 * time.Hour)),
				OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}},
			}}
			for _, apply := range tc.pod {
				apply(pod)
			}
			assert.Equal(t, tc.want, NewDrainRules(ParseFlags([]string{tc.flag}), tc.minor, budgets).Check(pod, now).Reason)
		})
	}
}

func TestAGroupsTagsOverruleTheScaleDownFlags(t *testing.T) {
	flags := ParseFlags([]string{"--scale-down-unneeded-time=5m", "--scale-down-utilization-threshold=0.7"})
	assert.Equal(t, ScaleDownOptions{UnneededTime: 2 * time.Minute, UnreadyTime: 20 * time.Minute, Threshold: 0.7},
		flags.ScaleDownOptions(map[string]string{Key{Kind: Option, Name: "scaledownunneededtime"}.Tag(): "2m"}))
}

func TestAMalformedOptionTagLeavesTheFlagInForce(t *testing.T) {
	flags := ParseFlags([]string{
		"--scale-down-unneeded-time=3m", "--scale-down-unready-time=4m", "--scale-down-utilization-threshold=0.7",
		"--ignore-daemonsets-utilization",
	})
	tags := map[string]string{}
	for _, option := range []string{UnneededTime.Name, optionUnreadyTime, UtilizationThreshold.Name, optionIgnoresDaemons} {
		tags[Key{Kind: Option, Name: option}.Tag()] = "soon"
	}
	assert.Equal(t, ScaleDownOptions{UnneededTime: 3 * time.Minute, UnreadyTime: 4 * time.Minute, Threshold: 0.7, IgnoresDaemons: true},
		flags.ScaleDownOptions(tags))
}
