package doctor

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/nodemodel"
)

// checkTaint advises a taint for an accelerator group that has none. It gives a command only if no DaemonSet would be locked out.
func checkTaint(c *check, g *group, device corev1.ResourceName) {
	if slices.ContainsFunc(g.Node.Taints, func(t corev1.Taint) bool { return fit.Repels(&t, nil) }) {
		return
	}
	taint, lockedOut := c.bestTaint(g, device)
	var remedy fix
	switch {
	case c.DaemonSets.Err != nil:
		remedy = advise("Check that its DaemonSets tolerate %s, and then give its nodes that taint", taint.ToString())
	case len(lockedOut) > 0:
		remedy = advise("First let these DaemonSets tolerate %s: %s. Then give the group's nodes that taint",
			taint.ToString(), listNames(lockedOut))
	default:
		remedy = c.updateGroup(advise("Taint its nodes with %s, which pods that ask for the device tolerate on EKS", taint.ToString()), g,
			"--taints", fmt.Sprintf("addOrUpdateTaints=[{key=%s,value=%s,effect=NO_SCHEDULE}]", taint.Key, taint.Value))
	}
	c.reportOn(g, Warning, "The group has no taint, so any pod can wake its costly nodes or keep them up.", remedy)
}

// bestTaint returns the device's taint with the value that the most DaemonSets of the group tolerate, and those that do not.
func (f *facts) bestTaint(g *group, device corev1.ResourceName) (best corev1.Taint, lockedOut []string) {
	// The feature discovery worker of NVIDIA's chart tolerates only "present", and it may be installed later.
	values := []string{"true"}
	if device == accelerator.NvidiaGPU {
		values = []string{"present", "true"}
	}
	tolerations := map[string][]corev1.Toleration{}
	for i, d := range f.DaemonSets.Value {
		spec := &d.Spec.Template.Spec
		// The vendor's own often select labels that appear only on a running node.
		if f.Daemons[i].Suits(&g.Node) || nodemodel.Mentions(d.Name, spec, accelerator.VendorOf(device).Keywords...) {
			tolerations[nameOf(d)] = spec.Tolerations
			for _, t := range spec.Tolerations {
				if t.Key == string(device) && t.Value != "" {
					values = append(values, t.Value)
				}
			}
		}
	}
	withValue := func(value string) corev1.Taint {
		return corev1.Taint{Key: string(device), Value: value, Effect: corev1.TaintEffectNoSchedule}
	}
	repelled := func(value string) (names []string) {
		for name, tolerated := range tolerations {
			if fit.Repels(new(withValue(value)), tolerated) {
				names = append(names, name)
			}
		}
		return names
	}
	value := slices.MinFunc(values, func(a, b string) int { return cmp.Compare(len(repelled(a)), len(repelled(b))) })
	return withValue(value), repelled(value)
}
