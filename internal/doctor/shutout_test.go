package doctor

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/test/rig"
)

// addIntolerant adds a DaemonSet that tolerates only the system group's taint, and selects these labels.
func (w *world) addIntolerant(name, image string, labels ...string) *appsv1.DaemonSet {
	d := w.addDaemonSet(name, image)
	d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}}
	selectLabels(d, labels...)
	return d
}

func selectLabels(d *appsv1.DaemonSet, labels ...string) {
	d.Spec.Template.Spec.NodeSelector = map[string]string{}
	for _, label := range labels {
		d.Spec.Template.Spec.NodeSelector[label] = "true"
	}
}

func TestTheDaemonSetThatIsShutOutIsNamed(t *testing.T) {
	const pci, nfd = "feature.node.kubernetes.io/pci-10de.present", "registry.k8s.io/nfd/node-feature-discovery"
	worker := func(w *world) { w.addIntolerant("nfd-worker", nfd) }
	runScenarios(t, "gpu-group", []scenario{
		{"the worker", func(w *world) { selectLabels(w.plugin, pci); worker(w) }, "error gpu-a", "patch daemonset nfd-worker"},
		{"beside a topology updater that runs", func(w *world) {
			selectLabels(w.plugin, pci)
			worker(w)
			w.addDaemonSet("nfd-topology-updater", nfd)
		}, "error gpu-a", "kube-system/nfd-worker cannot run"},
		{"a worker that the plugin does not need", worker, "", ""},
		{"the worker and the plugin", func(w *world) {
			w.DaemonSets.Value = nil
			w.addIntolerant("nvidia-device-plugin", "plugin", pci)
			worker(w)
		}, "error gpu-a, error gpu-a", "patch daemonset nvidia-device-plugin"},
		{"two steps away", func(w *world) {
			selectLabels(w.plugin, "nvidia.com/mig.capable")
			selectLabels(w.addDaemonSet("gpu-feature-discovery", "nvcr.io/nvidia/k8s-device-plugin"), pci)
			worker(w)
		}, "error gpu-a", "patch daemonset nfd-worker"},
		{"the operator's worker, before any plugin", func(w *world) {
			w.DaemonSets.Value = nil
			w.addDeployment("gpu-operator", "operator")
			w.addIntolerant("gpu-operator-node-feature-discovery-worker", nfd)
		}, "error gpu-a", "patch daemonset gpu-operator-node-feature-discovery-worker"},
		{"the operator's plugin", func(w *world) {
			w.DaemonSets.Value = nil
			w.addDaemonSet("gpu-operator-node-feature-discovery-worker", nfd)
			w.addIntolerant("nvidia-device-plugin-daemonset", "plugin", "nvidia.com/gpu.deploy.device-plugin").OwnerReferences =
				[]metav1.OwnerReference{{Kind: "ClusterPolicy", Name: "cluster-policy", Controller: new(true)}}
		}, "error gpu-a", "patch clusterpolicies.nvidia.com cluster-policy"},
		{"a DRA driver", func(w *world) {
			w.DaemonSets.Value = nil
			delete(w.gpu.Nodegroup.Labels, autoscaler.LabelAccelerator)
			w.addIntolerant("nvidia-dra-driver-gpu-kubelet-plugin", "driver")
		}, "error gpu-a", "nvidia-dra-driver-gpu-kubelet-plugin cannot run"},
		{"user data may set the label", func(w *world) { selectLabels(w.plugin, pci); worker(w); withUserData(w.gpu) }, "warning gpu-a", ""},
	})

	withEFA := func(w *world) { w.gpu.Launch = &cloud.Launch{EFAInterfaces: 1} }
	efaPlugin := func(w *world) { w.addIntolerant("aws-efa-k8s-device-plugin", "plugin") }
	runScenarios(t, "node-agents", []scenario{
		{"EKS's own", func(w *world) { w.DaemonSets.Value = append(w.DaemonSets.Value, rig.EKSDaemonSets()...) }, "", ""},
		{"EFA's plugin", func(w *world) { withEFA(w); efaPlugin(w) }, "error gpu-a", "no vpc.amazonaws.com/efa"},
		{"on a group with no EFA", efaPlugin, "", ""},
		{"EFA with no plugin", withEFA, "warning gpu-a", "no device plugin for vpc.amazonaws.com/efa"},
		{"the CNI", func(w *world) { w.addIntolerant("aws-node", "cni") }, "error gpu-a", "never become ready"},
		{"one that is turned off", func(w *world) { w.addIntolerant("aws-node", "cni", "never") }, "", ""},
		{"one beside another", func(w *world) { w.addIntolerant("aws-node", "cni"); w.addDaemonSet("cilium", "cilium") }, "", ""},
		{"a like name", func(w *world) { w.addIntolerant("aws-node-termination-handler", "handler") }, "", ""},
		{"a CSI plugin", func(w *world) { w.addIntolerant("ebs-csi-node", "ebs") }, "warning gpu-a", "cannot mount"},
		{"beside another driver's", func(w *world) {
			w.addIntolerant("ebs-csi-node", "ebs")
			w.addDaemonSet("efs-csi-node", "efs")
		}, "warning gpu-a", "ebs-csi-node"},
		{"with a copy for the group", func(w *world) { w.addIntolerant("ebs-csi-node", "ebs"); w.addDaemonSet("gpu-csi-node", "ebs") }, "", ""},
	})
}

func TestOnePatchLetsADaemonSetOntoEveryGroup(t *testing.T) {
	w := healthy(t)
	w.addGroup("gpu-b", "g5.xlarge", w.gpu.Nodegroup.Labels, "team=ml")
	w.sync()
	w.plugin.Spec.Template.Spec.Tolerations = nil
	report := w.judge()
	require.Equal(t, 2, report.Count(Error), report.Text())

	command := report[0].fix.command
	require.NoError(t, json.Unmarshal([]byte(command[len(command)-1]), w.plugin))
	assert.Zero(t, w.judge().Count(Error))
}
