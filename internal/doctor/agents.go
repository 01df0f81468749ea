package doctor

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/nodewake/nodewake/internal/nodemodel"
)

// agent is a kind of DaemonSet that every node needs.
type agent struct {
	role, effect string
	// severity is for a group with accelerators.
	severity Severity
	is       func(*appsv1.DaemonSet) bool
}

var (
	vpcCNI    = named("aws-node")
	otherCNI  = named("calico-node", "cilium", "kube-flannel-ds", "weave-net", "antrea-agent")
	cniPlugin = &agent{"The CNI plugin", "New nodes never become ready.", Error, func(d *appsv1.DaemonSet) bool {
		return vpcCNI(d) || otherCNI(d)
	}}

	agents = []*agent{
		cniPlugin,
		{"The DaemonSet", "Pods on new nodes cannot reach Services.", Error, named("kube-proxy")},
		{"The DaemonSet", "Pods on new nodes get no credentials from EKS Pod Identity.", Warning, named("eks-pod-identity-agent")},
		{"The CSI node plugin", "Pods on new nodes cannot mount its volumes.", Warning, func(d *appsv1.DaemonSet) bool {
			return nodemodel.Mentions(d.Name, &d.Spec.Template.Spec, "csi-node", "csi-driver", "node-driver-registrar")
		}},
	}
)

func named(names ...string) func(*appsv1.DaemonSet) bool {
	return func(d *appsv1.DaemonSet) bool { return slices.Contains(names, d.Name) }
}

// nodeAgents reports the network, storage and EFA DaemonSets that select a group's nodes but do not tolerate their taints.
func nodeAgents(c *check) {
	groups := c.modelledGroups()
	if !c.canRead(c.DaemonSets.Err) {
		return
	}
	shut := shutOuts{}
	for _, kind := range agents {
		var members []int
		for i, d := range c.DaemonSets.Value {
			if kind.is(d) {
				members = append(members, i)
			}
		}
		for _, g := range groups {
			checkAgent(c, g, kind, members, shut)
		}
	}
	for _, g := range groups {
		if g.Launch != nil && g.Launch.EFAInterfaces > 0 {
			checkPlugin(c, g, nodemodel.EFA, shut)
		}
	}
	shut.report(c)
}

// checkAgent takes the indexes of the DaemonSets of one kind.
func checkAgent(c *check, g *group, kind *agent, members []int, shut shutOuts) {
	for _, i := range members {
		d := c.DaemonSets.Value[i]
		if !c.Daemons[i].Selects(&g.Node) || c.Daemons[i].Tolerates(&g.Node) {
			continue
		}
		// Some clusters have a second copy of a DaemonSet for their tainted nodes.
		replaced := slices.ContainsFunc(members, func(other int) bool {
			return c.Daemons[other].Suits(&g.Node) && (kind == cniPlugin || mainImage(c.DaemonSets.Value[other]) == mainImage(d))
		})
		if replaced {
			continue
		}
		found := shutOutOf{group: g, severity: kind.severity, role: kind.role, effect: kind.effect}
		switch {
		case kind.severity == Error && g.hasSettledNode():
			found.severity = Warning
		case kind.severity == Warning && g.Device() == "":
			// Optional agents are often kept off system nodes on purpose.
			found.severity = Info
		}
		shut.add(d, found)
	}
}

func mainImage(d *appsv1.DaemonSet) string {
	if containers := d.Spec.Template.Spec.Containers; len(containers) > 0 {
		return containers[0].Image
	}
	return ""
}
