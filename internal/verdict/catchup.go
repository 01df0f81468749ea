package verdict

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// caughtUpWithin is how long a working webhook takes at most to give a pod that it missed its tolerations.
const caughtUpWithin = 2 * time.Minute

// MissedPod judges a pod that exists and lacks its pool's tolerations. caughtUp is the same pod with them.
func (j *Judge) MissedPod(pod, caughtUp *corev1.Pod) Result {
	expected := j.Pod(caughtUp)
	if pod.Spec.NodeName != "" || expected.State == Blocked || j.Snapshot.Now.Sub(pod.CreationTimestamp.Time) < caughtUpWithin {
		return expected
	}
	actual := j.Pod(pod)
	actual.Missing |= expected.Missing
	if actual.State == Blocked {
		actual.Verdict = found(NotRouted, "the pod lacks its pool's tolerations, and the webhook has not added them").
			withFix("see with nodewake doctor why the webhook missed the pod, and then create it again").verdict(Blocked)
	}
	return actual
}
