package doctor

import (
	"errors"
	"strings"
	"testing"
	"time"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
)

func TestSystemPool(t *testing.T) {
	pods := func(n int, resources rig.Resources) func(*world) {
		return func(w *world) {
			for i := range n {
				w.addSystemPod(w.Nodes.Value[i%2], resources)
			}
		}
	}
	runScenarios(t, "system-pool", []scenario{
		{"two m5.large are enough", func(*world) {}, "info system",
			"With one of 2 m5.large nodes lost, the system pods still fit. They ask for 200m CPU, 140Mi memory and 2 pods; " +
				"beside the DaemonSets there is room for 1930m CPU, 7Gi memory and 28 pods."},
		{"to the last millicore", pods(1, rig.Resources{"cpu": "1730m"}), "info system", ""},
		{"one more", pods(1, rig.Resources{"cpu": "1731m"}), "warning system", "2 m5.xlarge, or keep at least 3 nodes"},
		{"DaemonSets count", func(w *world) {
			w.addDaemonSet("logs", "logs").Spec.Template.Spec.Containers[0].Resources.Requests = rig.Resources{"cpu": "1800m"}.List()
		}, "warning system", "2 m5.xlarge"},
		{"too little memory even now", pods(4, rig.Resources{"memory": "5Gi"}), "warning system", "2 m5.2xlarge, or keep at least 5 nodes"},
		{"too few addresses", pods(60, nil), "warning system", "2 m5.4xlarge"},
		{"room in all, but on no one node", func(w *world) {
			w.join(w.system, nil)
			pods(3, rig.Resources{"cpu": "1"})(w)
		}, "warning system", "3 m5.xlarge"},
		{"a pod larger than the family", pods(1, rig.Resources{"cpu": "64"}), "warning system", "largest pods"},
		{"one node", func(w *world) { w.Nodes.Value[1].Spec.Unschedulable = true }, "warning system", "at least 2 nodes"},
		{"other pods do not count", func(w *world) { w.addPod("web", w.Nodes.Value[0], rig.Resources{"cpu": "1800m"}) }, "info system", ""},
		{"nor those that rule the pool out", func(w *world) {
			w.addPod("kube-system", nil, rig.Resources{"cpu": "1800m"}).Spec.NodeSelector = map[string]string{corev1.LabelOSStable: "windows"}
		}, "info system", ""},
		{"a pool for every pod is no system pool", func(w *world) {
			w.configure("pools: [{name: all, match: [{podSelector: {}}], nodeSelector: {usage: system}}]")
		}, "", ""},
		{"nodes that are starting", func(w *world) { w.Nodes.Value = nil }, "info system", "2 m5.large"},
		{"no nodes", func(w *world) { w.Nodes.Value, w.system.ASG.DesiredCapacity = nil, nil }, "warning system", "no ready node"},
		{"no system pool", func(w *world) { w.configure("pools: []") }, "", ""},
	})
}

func TestAutoscaler(t *testing.T) {
	const warning, failure, info = "warning cluster-autoscaler", "error cluster-autoscaler", "info cluster-autoscaler"
	flag := func(args ...string) func(*world) { return func(w *world) { w.flag(args...) } }
	perZone := func(args ...string) func(*world) {
		return func(w *world) {
			w.addGroup("gpu-b", "g5.xlarge", w.gpu.Nodegroup.Labels, "dedicated=gpu").Zones[0].Name = "us-east-1b"
			w.flag(args...)
		}
	}
	priorities := func(document string) func(*world) {
		return func(w *world) {
			w.flag("--expander=priority")
			meta := metav1.ObjectMeta{Namespace: "kube-system", Name: prioritiesName}
			w.Priorities.Value = []*corev1.ConfigMap{{ObjectMeta: meta, Data: map[string]string{"priorities": document}}}
		}
	}
	absent := func(w *world) { w.Deployments.Value = nil }
	cilium := func(w *world) { addTaint(w.gpu, "node.cilium.io/agent-not-ready=true", ekstypes.TaintEffectNoExecute) }
	const shortCache = "--node-info-cache-expire-time=1m"
	second := func(args ...string) func(*world) {
		return func(w *world) {
			w.addDeployment("other", "cluster-autoscaler:v1.34.1", append(args, discoveryFlag("prod"))...)
		}
	}
	twoLeaders := func(w *world) {
		w.AutoscalerLease.Value = []kube.Holder{{Identity: "a", Namespace: "kube-system"}, {Identity: "b", Namespace: "scaling"}}
	}
	runScenarios(t, "autoscaler", []scenario{
		{"well set up", func(*world) {}, "", ""},
		{"absent", absent, warning, "outside the cluster"},
		{"outside the cluster", func(w *world) {
			absent(w)
			w.AutoscalerLease.Value = []kube.Holder{{Identity: "someone"}}
		}, info, "not checked"},
		{"Karpenter", func(w *world) { absent(w); w.runKarpenter() }, info, "Karpenter"},
		{"Auto Mode", func(w *world) {
			absent(w)
			w.EKS.Value.ComputeConfig = &ekstypes.ComputeConfigResponse{Enabled: new(true)}
		}, info, "Auto Mode"},
		{"scaled to zero", func(w *world) { w.autoscaler.Spec.Replicas = new(int32(0)) }, failure, "--replicas 1"},
		{"a spare at zero", func(w *world) { w.addDeployment("old", "cluster-autoscaler:v1.20.0").Spec.Replicas = new(int32(0)) }, "", ""},
		{"not available", func(w *world) { w.autoscaler.Status.ObservedGeneration = 1 }, failure, "logs"},
		{"an older version", func(w *world) {
			w.container().Image = "host:5000/cluster-autoscaler:v1.33.2@sha256:ab"
		}, warning, "1.33 and the cluster 1.34"},
		{"a version from the API server", func(w *world) {
			w.EKS.Value, w.ServerVersion.Value = nil, "v1.35.1-eks-abc"
		}, warning, "cluster 1.35"},
		{"no version", func(w *world) { w.container().Image = "cluster-autoscaler@sha256:1234" }, info, "names no version"},
		{"no discovery", func(w *world) { w.container().Args = nil }, failure, "neither"},
		{"another cluster's groups", func(w *world) { w.container().Args[0] = discoveryFlag("test") }, failure, "match none"},
		{"a cluster from the environment", func(w *world) { w.container().Args[0] = discoveryFlag("$(CLUSTER)") }, "", ""},
		{"flags for a shell", func(w *world) {
			w.container().Args = []string{"-c", "./cluster-autoscaler \\\n --node-info-cache-expire-time '1m' " + discoveryFlag("prod")}
		}, "", ""},
		{"a short node cache that loses nothing", flag(shortCache), "", ""},
		{"a short node cache beside DRA", func(w *world) {
			w.addDaemonSet("nvidia-dra-driver-gpu-kubelet-plugin", "driver")
			w.flag(shortCache, "--enable-dynamic-resource-allocation")
		}, warning, "DRA devices then do not wake gpu-a"},
		{"a short node cache beside user data", func(w *world) { withUserData(w.gpu); w.flag(shortCache) }, info, "Remove the flag"},
		{"two copies with one lease", second(), "", ""},
		{"two copies with a lease each", second("--namespace=scaling"), failure, "autoscaler.leaseNamespace"},
		{"a flag that does not move the lease", second("--leader-elect-resource-namespace=scaling"), "", ""},
		{"a copy without an election", second("--leader-elect=false"), failure, "share no lease"},
		{"two leaders with groups of their own", func(w *world) {
			twoLeaders(w)
			w.container().Args = []string{"--nodes=0:5:eks-gpu-a"}
			w.addDeployment("other", "cluster-autoscaler:v1.34.1", "--namespace=scaling", "--nodes=0:5:eks-system-a")
		}, "", ""},
		{"a second leader outside the cluster", twoLeaders, warning, "b in namespace scaling"},
		{"no scale-down", flag("--scale-down-enabled=false"), failure, "back to zero"},
		{"no scale-up from zero", flag("--scale-up-from-zero=false"), warning, ""},
		{"at its limit of nodes", flag("--max-nodes-total", "2"), failure, "=2"},
		{"a random expander", flag("--expander=random"), info, "least-waste"},
		{"a random one by default", func(w *world) {
			w.container().Image, w.EKS.Value.Version = "cluster-autoscaler:v1.32.7", new("1.32")
		}, info, "at random"},
		{"the price expander", flag("--expander=price"), failure, `no expander "price" on AWS`},
		{"an expander after random", flag("--expander=random,least-waste"), failure, "nothing may follow"},
		{"an expander twice", flag("--expander=priority,priority"), failure, "named twice"},
		{"priorities that do not exist", flag("--expander=priority"), warning, "has no ConfigMap kube-system/"},
		{"but another expander", flag("--expander=priority,least-waste"), "", ""},
		{"priorities for all", priorities("50: ['^eks-gpu-']\n10: ['.*']"), "", ""},
		{"priorities by the node group's name", priorities("50: ['^gpu-a$', system]"), info, "Auto Scaling group of gpu-a."},
		{"one bad priority", priorities("50: ['*gpu*']\n10: ['.*']"), warning, "ignores all of"},
		{"the CSI flag", flag("--enable-csi-node-aware-scheduling=true"), failure, "does not wake"},
		{"DRA turned off in 1.35", func(w *world) {
			w.container().Image, w.EKS.Value.Version = "cluster-autoscaler:v1.35.2", new("1.35")
			w.flag("--enable-dynamic-resource-allocation=false")
		}, failure, "does not start"},
		{"DRA left off in 1.34", func(w *world) {
			w.plugin.Name, w.plugin.Spec.Template.Spec.Containers[0].Image = "nvidia-dra-driver-gpu-kubelet-plugin", "driver"
		}, warning, "Add --enable-dynamic-resource-allocation=true"},
		{"an unknown start-up taint", cilium, warning, "--startup-taint=node.cilium.io/agent-not-ready"},
		{"another agent's", func(w *world) {
			addTaint(w.gpu, "cni.istio.io/not-ready=true", ekstypes.TaintEffectNoSchedule)
		}, warning, "--startup-taint=cni.istio.io/not-ready"},
		{"a known one", func(w *world) { cilium(w); w.flag("--startup-taint=node.cilium.io/agent-not-ready") }, "", ""},
		{"a GPU taint that it ignores", func(w *world) {
			addTaint(w.gpu, "nvidia.com/gpu=true", ekstypes.TaintEffectNoSchedule)
			w.flag("--ignore-taint=nvidia.com/gpu")
		}, warning, "for any pod"},
		{"per-zone groups, unbalanced", perZone(), warning, "gpu-a, gpu-b"},
		{"balanced, but not from zero", perZone("--balance-similar-node-groups"), info, "--balancing-ignore-label=nodegroup-name"},
		{"balanced from zero", perZone("--balance-similar-node-groups", "--balancing-ignore-label=nodegroup-name"), "", ""},
		{"balanced by a label that they lack", perZone("--balance-similar-node-groups", "--balancing-label=set"), warning, "agree on set"},
		{"balanced by a label that they share", perZone("--balance-similar-node-groups", "--balancing-label=usage"), "", ""},
		{"both balancing flags", flag("--balance-similar-node-groups", "--balancing-label=a", "--balancing-ignore-label=b"), info, "no effect"},
	})
}

func TestWebhook(t *testing.T) {
	absent := func(w *world) { w.Webhook = Webhook{} }
	slipped := func(change func(*world, *corev1.Pod)) func(*world) {
		return func(w *world) { change(w, w.addPod("ml", nil, oneGPU)) }
	}
	runScenarios(t, "webhook", []scenario{
		{"registered and reached", func(*world) {}, "", ""},
		{"unregistered", absent, "warning nodewake", "not registered"},
		{"unregistered, with the built-in pools", func(w *world) { absent(w); w.Config = config.Default() }, "info nodewake", ""},
		{"unregistered, with no pools", func(w *world) { absent(w); w.configure("pools: []") }, "", ""},
		{"a name that does not exist", func(w *world) { w.Webhook = Webhook{Named: "mine"} }, "error mine", ""},
		{"no entries", func(w *world) { w.Webhook.Registration.Value.Webhooks = nil }, "error nodewake", "no entries"},
		{"unreached", func(w *world) { w.Webhook.Probe = registration.ErrUnreached }, "error nodewake", "cannot reach"},
		{"unreached, failing closed", func(w *world) {
			w.Webhook.Probe = errors.New(`failed calling webhook "probe.nodewake.io": EOF`)
		}, "error nodewake", "refuses pods"},
		{"another webhook refuses the probe", func(w *world) {
			w.Webhook.Probe = errors.New(`failed calling webhook "policy": EOF`)
		}, "warning prod", "Not fully checked"},
		{"the probe is not sent", func(w *world) {
			w.Webhook.Probe, w.Webhook.ProbeSent = registration.ErrUnreached, false
		}, "info nodewake", "not known"},
		{"someone else's, perhaps", func(w *world) {
			w.Webhook.Probe, w.Webhook.ByPath = registration.ErrUnreached, true
		}, "warning nodewake", "has its path"},

		{"a leaf that is overdue", func(w *world) { w.certify(-85*day, 5*day, 3000*day) }, "warning nodewake-tls", "expires in 5d"},
		{"an expired leaf", func(w *world) { w.certify(-91*day, -day, 3000*day) }, "error nodewake-tls", "expired 24h ago"},
		{"a short life that is renewed", func(w *world) { w.certify(-time.Hour, day, 3000*day) }, "", ""},
		{"a CA that nothing renews", func(w *world) {
			w.certify(-time.Hour, day, 3*day)
			w.Webhook.Secret.Value = nil
		}, "warning nodewake", "caBundle"},
		{"no inventory", func(w *world) { w.Webhook.Inventory.Value = nil }, "warning nodewake-inventory", "preference"},
		{"an old inventory", func(w *world) { w.publish(now.Add(-5 * time.Hour)) }, "warning nodewake-inventory", "5h old"},

		{"a pod slipped through", slipped(func(*world, *corev1.Pod) {}), "warning gpu", "kubectl -n ml delete pod pod-2"},
		{"a bare pod is not to be deleted", slipped(func(_ *world, p *corev1.Pod) {
			p.OwnerReferences = nil
		}), "warning gpu", "create each one again"},
		{"it was routed", slipped(func(w *world, p *corev1.Pod) { w.route(p) }), "", ""},
		{"it opted out", slipped(func(_ *world, p *corev1.Pod) { p.Labels = map[string]string{routing.PoolLabel: "none"} }), "", ""},
		{"it found its pool all the same", slipped(func(w *world, p *corev1.Pod) { p.Spec.NodeName = w.join(w.gpu, oneGPU).Name }), "", ""},
		{"it is older than the install", slipped(func(_ *world, p *corev1.Pod) {
			p.CreationTimestamp.Time = now.Add(-2 * day)
		}), "info gpu", "before routing"},
		{"the registration leaves it out", slipped(func(w *world, _ *corev1.Pod) {
			w.Webhook.Registration.Value.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"routed": "yes"}}
		}), "", ""},
		{"audit mode", slipped(func(w *world, _ *corev1.Pod) { w.configure(healthyPools + "mode: audit") }), "", ""},
	})
}

func TestFindRegistration(t *testing.T) {
	chart := &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "release", Labels: map[string]string{routing.AppLabel: routing.OwnApp}},
	}
	all := []*admissionv1.MutatingWebhookConfiguration{
		registrationAt("pod-identity-webhook", "iam-for-pods.amazonaws.com", "https://127.0.0.1:23443/mutate"),
		registrationAt("policy", "policy.example.com", "https://policy/mutate/fail"),
		registrationAt("by-path", "pods.example.com", "https://router/mutate"),
		registrationAt("by-word", "pods.example.com", "https://nodewake.infra.svc/hook"),
		chart,
	}
	for i, want := range []string{"", "", "by-path", "by-word", "release"} {
		found, byPath := findRegistration(all[:i+1], "")
		if assert.Equal(t, want != "", found != nil, want) && found != nil {
			assert.Equal(t, want, found.Name)
		}
		assert.Equal(t, strings.HasSuffix(want, "path"), byPath, want)
	}
	found, _ := findRegistration(all, "policy")
	assert.Same(t, all[1], found)
}
