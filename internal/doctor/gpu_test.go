package doctor

import (
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/catalog"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/test/rig"
)

// withUserData gives a group a launch template that doctor knows nothing about.
func withUserData(g *cloud.Group) {
	g.Nodegroup.LaunchTemplate = &ekstypes.LaunchTemplateSpecification{}
}

func TestGPUGroup(t *testing.T) {
	const mig = "nvidia.com/mig-1g.10gb"
	noPlugin := func(w *world) { w.DaemonSets.Value = nil }
	needsDiscovery := func(w *world) {
		w.plugin.Spec.Template.Spec.NodeSelector = map[string]string{"feature.node.kubernetes.io/pci-10de.present": "true"}
	}
	becomes := func(instance, plugin string) func(*world) {
		return func(w *world) {
			w.gpu.Types[0], w.gpu.Nodegroup.AmiType = instanceType(instance), ekstypes.AMITypesAl2023X8664Neuron
			w.addDaemonSet(plugin, "plugin")
		}
	}
	unlabel := func(w *world) { delete(w.gpu.Nodegroup.Labels, autoscaler.LabelAccelerator) }
	amd := becomes("g4ad.xlarge", "amdgpu-device-plugin")
	runScenarios(t, "gpu-group", []scenario{
		{"tainted, labelled and with a plugin", func(*world) {}, "", ""},
		{"no taint", func(w *world) { w.gpu.Nodegroup.Taints = nil }, "warning gpu-a", "key=nvidia.com/gpu,value=present,effect=NO_SCHEDULE"},
		{"no taint, and a DaemonSet that tolerates one value", func(w *world) {
			w.gpu.Nodegroup.Taints = nil
			w.addDaemonSet("agent", "agent").Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "nvidia.com/gpu", Value: "yes"}}
		}, "warning gpu-a", "value=yes,"},
		{"no taint, and a DaemonSet that tolerates none", func(w *world) {
			w.gpu.Nodegroup.Taints = nil
			w.addDaemonSet("agent", "agent").Spec.Template.Spec.Tolerations = nil
		}, "warning gpu-a", "First let these DaemonSets tolerate nvidia.com/gpu=present:NoSchedule: kube-system/agent."},
		{"only a soft taint", func(w *world) {
			w.gpu.Nodegroup.Taints[0].Effect = ekstypes.TaintEffectPreferNoSchedule
		}, "warning gpu-a", "no taint"},

		{"no label", unlabel, "warning gpu-a", "{k8s.amazonaws.com/accelerator=nvidia-a10g}"},
		{"no label where MIG is set up", func(w *world) {
			w.gpu.Nodegroup.Labels = map[string]string{"usage": "gpu", "nvidia.com/mig.config": "all-1g.10gb"}
		}, "", ""},
		{"no label by the provisioner's choice", func(w *world) {
			delete(w.gpu.Nodegroup.Labels, autoscaler.LabelAccelerator)
			w.gpu.Name, w.gpu.Nodegroup.Tags = catalog.NamePrefix+"gpu", catalog.Tags("prod", "gpu")
		}, "", ""},
		{"no label where user data may set up MIG", func(w *world) { unlabel(w); withUserData(w.gpu) }, "", ""},
		{"no label on a node with only MIG", func(w *world) { unlabel(w); w.join(w.gpu, rig.Resources{mig: "7"}) }, "", ""},
		{"no label while a MIG pod waits", func(w *world) {
			unlabel(w)
			w.route(w.addPod("ml", nil, rig.Resources{mig: "1"}))
		}, "error gpu-a", "set-desired-capacity"},
		{"no label and no plugin", func(w *world) { unlabel(w); noPlugin(w) }, "warning gpu-a", "no device plugin"},
		{"no label on AMD", func(w *world) { unlabel(w); amd(w); w.container().Image = "cluster-autoscaler:v1.35.0" }, "", ""},
		{"the label on Neuron", becomes("inf2.xlarge", "neuron-device-plugin"), "error gpu-a", "removeLabels="},
		{"no label on Neuron", func(w *world) {
			becomes("inf2.xlarge", "neuron-device-plugin")(w)
			delete(w.gpu.Nodegroup.Labels, autoscaler.LabelAccelerator)
		}, "", ""},
		{"the label without a GPU", func(w *world) {
			w.system.Nodegroup.Labels[autoscaler.LabelAccelerator] = "x"
		}, "error system-a", "m5.large has none"},
		{"the label on MIG alone", func(w *world) { w.join(w.gpu, rig.Resources{mig: "7"}) }, "error gpu-a", "only MIG"},
		{"the label on DRA alone", func(w *world) {
			noPlugin(w)
			w.addDaemonSet("nvidia-dra-driver-gpu-kubelet-plugin", "driver")
			w.join(w.gpu, nil)
		}, "error gpu-a", "DRA"},
		{"the label on AMD for 1.33", func(w *world) {
			amd(w)
			w.container().Image = "cluster-autoscaler:v1.33.0"
		}, "error gpu-a", "1.33 does not count"},
		{"the label on AMD for 1.35", func(w *world) { amd(w); w.container().Image = "cluster-autoscaler:v1.35.0" }, "", ""},

		{"a plugin without the toleration", func(w *world) {
			w.plugin.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "a"}}
		}, "error gpu-a", `"tolerations":[{"key":"a"},{"key":"dedicated","operator":"Exists","effect":"NoSchedule"}]`},
		{"an image with no driver", func(w *world) {
			w.gpu.Nodegroup.AmiType = ekstypes.AMITypesAl2023X8664Standard
		}, "error gpu-a", "AL2023_x86_64_STANDARD, has no driver"},
		{"no plugin", noPlugin, "warning gpu-a", "no device plugin"},
		{"only another vendor's", func(w *world) {
			noPlugin(w)
			w.addDaemonSet("amdgpu-device-plugin", "rocm/k8s-device-plugin")
		}, "warning gpu-a", "no device plugin"},
		{"no plugin, and a node to prove it", func(w *world) { noPlugin(w); w.join(w.gpu, nil) }, "error gpu-a", "no device plugin"},
		{"a plugin by another name", func(w *world) { noPlugin(w); w.join(w.gpu, oneGPU) }, "", ""},
		{"a plugin in the AMI", func(w *world) { noPlugin(w); w.gpu.Nodegroup.AmiType = ekstypes.AMITypesBottlerocketX8664Nvidia }, "", ""},
		{"an operator that waits for a node", func(w *world) { noPlugin(w); w.addDeployment("gpu-operator", "operator") }, "", ""},
		{"a plugin that needs feature discovery", needsDiscovery, "warning gpu-a", "needs label feature.node"},
		{"and has it", func(w *world) { needsDiscovery(w); w.addDaemonSet("worker", "node-feature-discovery") }, "", ""},

		{"a pod wants MIG", func(w *world) { w.route(w.addPod("ml", nil, rig.Resources{mig: "1"})) }, "error gpu-a", "set-desired-capacity"},
		{"a pod wants a shared GPU", func(w *world) {
			w.route(w.addPod("ml", nil, rig.Resources{"nvidia.com/gpu.shared": "1"}))
		}, "error gpu-a", "gpu.shared"},
		{"a pool wants MIG", func(w *world) {
			w.configure(`pools: [{name: mig, match: [{resources: ["nvidia.com/mig-*"]}], tolerations: [{operator: Exists}]}]`)
		}, "warning gpu-a", "pool mig"},
		{"a node that has gone showed MIG", func(w *world) {
			w.route(w.addPod("ml", nil, rig.Resources{mig: "1"}))
			w.join(w.gpu, rig.Resources{mig: "7", "nvidia.com/gpu": "1"})
			w.sync()
			w.gpu.ASG.Instances, w.Nodes.Value = nil, w.Nodes.Value[:2]
		}, "", ""},
	})
}

func TestScaleDownBlocked(t *testing.T) {
	// stray puts a pod that uses no GPU on an idle GPU node.
	stray := func(change func(*world, *corev1.Pod)) func(*world) {
		return func(w *world) {
			pod := w.addPod("web", w.join(w.gpu, oneGPU), nil)
			w.join(w.addGroup("general", "m5.large", nil), nil)
			change(w, pod)
		}
	}
	budget := func(allowed int32) func(*world, *corev1.Pod) {
		return func(w *world, pod *corev1.Pod) {
			w.Budgets.Value = []*policyv1.PodDisruptionBudget{{
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "all"},
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
				Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
			}}
		}
	}
	scratch := []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	runScenarios(t, "scale-down-blocked", []scenario{
		{"at zero", func(*world) {}, "", ""},
		{"a minimum size", func(w *world) {
			w.gpu.ASG.MinSize = new(int32(1))
			w.join(w.gpu, oneGPU)
		}, "warning gpu-a", "--scaling-config minSize=0"},
		{"a minimum that is in use", func(w *world) {
			w.gpu.ASG.MinSize = new(int32(1))
			w.addPod("ml", w.join(w.gpu, oneGPU), oneGPU)
		}, "info gpu-a", ""},
		{"an annotated node", func(w *world) {
			w.join(w.gpu, oneGPU).Annotations = map[string]string{autoscaler.ScaleDownDisabled: "true"}
		}, "warning gpu-a", "annotate node node-2"},
		{"a pod that can move", stray(func(*world, *corev1.Pod) {}), "", ""},
		{"a DaemonSet's pod", stray(func(_ *world, p *corev1.Pod) { p.OwnerReferences[0].Kind, p.Spec.Volumes = "DaemonSet", scratch }), "", ""},
		{"a bare pod", stray(func(_ *world, p *corev1.Pod) {
			p.OwnerReferences = nil
		}), "warning gpu-a", "node-2, kept up by pods with no controller: web/pod-2"},
		{"a bare pod that may go", stray(func(_ *world, p *corev1.Pod) {
			p.OwnerReferences, p.Annotations[autoscaler.SafeToEvict] = nil, "true"
		}), "", ""},
		{"a bare pod on a busy node", stray(func(w *world, p *corev1.Pod) {
			p.OwnerReferences = nil
			w.addPod("ml", w.Nodes.Value[2], oneGPU)
		}), "", ""},
		{"an annotated pod", stray(func(_ *world, p *corev1.Pod) {
			p.Annotations[autoscaler.SafeToEvict] = "false"
		}), "warning gpu-a", "safe-to-evict=false"},
		{"an operator's pod", stray(func(_ *world, p *corev1.Pod) { p.OwnerReferences[0].Kind = "Workflow" }), "warning gpu-a", "does not know"},
		{"local storage", stray(func(_ *world, p *corev1.Pod) { p.Spec.Volumes = scratch }), "warning gpu-a", "local storage"},
		{"local storage that may go", stray(func(_ *world, p *corev1.Pod) {
			p.Spec.Volumes, p.Annotations[autoscaler.SafeToEvict+"-local-volumes"] = scratch, "a,tmp"
		}), "", ""},
		{"local storage that a flag gives up", stray(func(w *world, p *corev1.Pod) {
			p.Spec.Volumes = scratch
			w.flag("--skip-nodes-with-local-storage=false")
		}), "", ""},
		{"a new system pod", stray(func(_ *world, p *corev1.Pod) { p.Namespace = "kube-system" }), "info gpu-a", "ends by itself"},
		{"a system pod in 1.32", stray(func(w *world, p *corev1.Pod) {
			p.Namespace, w.container().Image = "kube-system", "cluster-autoscaler:v1.32.7"
		}), "warning gpu-a", "kube-system pods"},
		{"only an empty group could take the pod", func(w *world) {
			w.addGroup("general", "m5.large", nil)
			w.addPod("web", w.join(w.gpu, oneGPU), nil)
		}, "warning gpu-a", "starts no node"},
		{"CPU requests count on a Neuron node", func(w *world) {
			w.join(w.addGroup("general", "m5.xlarge", nil), nil)
			node := w.join(w.addGroup("neuron", "inf2.xlarge", nil), rig.Resources{"aws.amazon.com/neuron": "1"})
			w.addPod("web", node, rig.Resources{"cpu": "3"})
		}, "warning neuron", "over 50% of the CPU"},
		{"a system pod with a budget", stray(func(w *world, p *corev1.Pod) { p.Namespace = "kube-system"; budget(1)(w, p) }), "", ""},
		{"an old system pod in 1.33", stray(func(w *world, p *corev1.Pod) {
			p.Namespace, p.CreationTimestamp.Time, w.container().Image = "kube-system", now.Add(-2*time.Hour), "cluster-autoscaler:v1.33.0"
		}), "", ""},
		{"a spent budget", stray(budget(0)), "warning gpu-a", "PodDisruptionBudget web/all"},
		{"a pod with nowhere else to go", stray(func(_ *world, p *corev1.Pod) {
			p.Spec.NodeSelector = map[string]string{"usage": "gpu"}
		}), "warning gpu-a", "fit no running node"},
		{"a node outside any group", func(w *world) {
			w.addPod("web", w.addNode(rig.Node{Capacity: oneGPU}), nil).OwnerReferences = nil
		}, "warning node-2", ""},
		{"one of Karpenter's", func(w *world) {
			node := w.addNode(rig.Node{Capacity: oneGPU, Labels: map[string]string{autoscaler.LabelKarpenterPool: "gpu"}})
			w.addPod("web", node, nil).OwnerReferences = nil
		}, "", ""},
	})
}
