package doctor

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// shutOuts collects the findings on DaemonSets that a group's taints keep off its nodes.
// A patch replaces the whole list of tolerations, so one patch must cover every group, or the second would undo the first.
type shutOuts map[*appsv1.DaemonSet][]shutOutOf

type shutOutOf struct {
	group    *group
	severity Severity
	// role comes before the DaemonSet's name in the message, and effect is a sentence that ends it.
	role, effect string
}

func (s shutOuts) add(d *appsv1.DaemonSet, found shutOutOf) { s[d] = append(s[d], found) }

func (s shutOuts) report(c *check) {
	for d, all := range s {
		tolerations := slices.Clone(d.Spec.Template.Spec.Tolerations)
		for _, found := range all {
			for _, taint := range found.group.Node.Taints {
				if fit.Repels(&taint, tolerations) {
					tolerations = append(tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect})
				}
			}
		}
		remedy := c.setTolerations(d, tolerations)
		for _, found := range all {
			message := fmt.Sprintf("%s %s cannot run on the group: it does not tolerate taint %s. %s",
				found.role, nameOf(d), listNames(untolerated(d, found.group)), found.effect)
			c.reportOn(found.group, found.severity, message, remedy)
		}
	}
}

func untolerated(d *appsv1.DaemonSet, g *group) []string {
	var taints []string
	for _, taint := range g.Node.Taints {
		if fit.Repels(&taint, d.Spec.Template.Spec.Tolerations) {
			taints = append(taints, taint.ToString())
		}
	}
	return taints
}

func (c *check) setTolerations(d *appsv1.DaemonSet, tolerations []corev1.Toleration) fix {
	// NVIDIA's operator would undo a change to one of its DaemonSets.
	if owner := metav1.GetControllerOfNoCopy(d); owner != nil && owner.Kind == "ClusterPolicy" {
		return advise("Let the GPU operator's DaemonSets tolerate the group's taints, in its chart's daemonsets.tolerations or with").
			run(c.kubectl("", "patch", "clusterpolicies.nvidia.com", owner.Name,
				"--type", "merge", "-p", `{"spec":{"daemonsets":{"tolerations":`+toJSON(tolerations)+`}}}`)...)
	}
	return advise("Let it tolerate the group's taints, in its chart or add-on, or with").
		run(c.kubectl(d.Namespace, "patch", "daemonset", d.Name,
			"--type", "merge", "-p", `{"spec":{"template":{"spec":{"tolerations":`+toJSON(tolerations)+`}}}}`)...)
}
