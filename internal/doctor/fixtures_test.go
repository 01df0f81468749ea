package doctor

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/nodewake/nodewake/internal/accelerator"
	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/nodemodel"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/tagplan"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/test/rig"
)

const (
	day = 24 * time.Hour

	bypass, frequentLoops = "--bypassed-scheduler-names=nodewake-stand-in", "--frequent-loops-enabled=true"

	healthyPools = `
pools:
  - name: gpu
    match: [{resources: ["nvidia.com/*"]}]
    nodeSelector: {usage: gpu}
    tolerations: [{key: dedicated, value: gpu}]
  - name: system
    match: [{namespaces: [kube-system]}]
    nodeSelector: {usage: system}
    tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
`
)

var (
	now = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

	oneGPU      = rig.Resources{"nvidia.com/gpu": "1"}
	tolerateAll = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
)

func instanceType(name string) *cloud.InstanceType {
	type devices = map[corev1.ResourceName]int64
	t := map[string]cloud.InstanceType{
		"m5.large":    {VCPUs: 2, MemoryMiB: 8192, Interfaces: 3, AddressesPerInterface: 10},
		"m5a.large":   {VCPUs: 2, MemoryMiB: 7800, Interfaces: 3, AddressesPerInterface: 10},
		"r5.large":    {VCPUs: 2, MemoryMiB: 16384, Interfaces: 3, AddressesPerInterface: 10},
		"m5.xlarge":   {VCPUs: 4, MemoryMiB: 16384, Interfaces: 4, AddressesPerInterface: 15},
		"m5.2xlarge":  {VCPUs: 8, MemoryMiB: 32768, Interfaces: 4, AddressesPerInterface: 15},
		"m5.4xlarge":  {VCPUs: 16, MemoryMiB: 65536, Interfaces: 8, AddressesPerInterface: 30},
		"g5.xlarge":   {VCPUs: 4, MemoryMiB: 16384, WholeGPUs: 1, GPUModel: "A10G", Accelerators: devices{accelerator.NvidiaGPU: 1}},
		"g4ad.xlarge": {VCPUs: 4, MemoryMiB: 16384, WholeGPUs: 1, GPUModel: "Radeon Pro V520", Accelerators: devices{accelerator.AMDGPU: 1}},
		"inf2.xlarge": {VCPUs: 4, MemoryMiB: 16384, Accelerators: devices{accelerator.Neuron: 1, accelerator.NeuronCore: 2}},
	}[name]
	t.Name, t.Architecture, t.Nitro = name, "amd64", true
	return &t
}

// world is a cluster that starts out healthy, for a test to break.
type world struct {
	cluster.Facts
	Details

	t           testing.TB
	gpu, system *cloud.Group
	plugin      *appsv1.DaemonSet
	autoscaler  *appsv1.Deployment
}

func healthy(t testing.TB) *world {
	w := &world{t: t, Details: Details{Target: Target{Cluster: "prod", Region: "us-east-1"}}}
	w.Now, w.OwnNamespace, w.Activities = now, "nodewake", map[string]cluster.Read[[]asgtypes.Activity]{}
	w.DaemonSets.Value, w.Budgets.Value = []*appsv1.DaemonSet{}, []*policyv1.PodDisruptionBudget{}
	w.configure(healthyPools)
	w.EKS.Value = &ekstypes.Cluster{Version: new("1.34")}
	for _, name := range []string{"m5.4xlarge", "m5.large", "m5.2xlarge", "m5.xlarge"} {
		w.Sizes.Value = append(w.Sizes.Value, instanceType(name))
	}
	w.gpu = w.addGroup("gpu-a", "g5.xlarge", map[string]string{"usage": "gpu", autoscaler.LabelAccelerator: "a10g"}, "dedicated=gpu")
	w.system = w.addGroup("system-a", "m5.large", map[string]string{"usage": "system"}, "CriticalAddonsOnly=true")
	w.system.ASG.MinSize = new(int32(2))
	for range 2 {
		w.addSystemPod(w.join(w.system, nil), rig.Resources{"cpu": "100m", "memory": "70Mi"})
	}
	w.plugin = w.addDaemonSet("nvidia-device-plugin", "nvcr.io/nvidia/k8s-device-plugin:v0.17.0")
	w.autoscaler = w.addDeployment("cluster-autoscaler", "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.1", discoveryFlag("prod"))

	w.Webhook = Webhook{Namespace: "nodewake", ProbeSent: true}
	w.Webhook.Registration.Value = registrationAt("nodewake", "probe.nodewake.io", "https://nodewake.nodewake.svc/mutate")
	w.certify(-day, 89*day, 3000*day)
	w.publish(now.Add(-time.Minute))
	w.sync()
	return w
}

func (w *world) judge() Report { return Judge(cluster.New(w.Facts), &w.Details) }

func (w *world) configure(yaml string) {
	var err error
	w.Config, err = config.Parse([]byte(yaml))
	require.NoError(w.t, err)
}

// addGroup adds an empty managed group. Taints are spelt key=value.
func (w *world) addGroup(name, typeName string, labels map[string]string, taints ...string) *cloud.Group {
	g := &cloud.Group{
		Name: name, Cluster: "prod", Region: "us-east-1",
		Types: []*cloud.InstanceType{instanceType(typeName)}, Zones: []fit.Zone{{Name: "us-east-1a"}},
		Nodegroup: &ekstypes.Nodegroup{AmiType: ekstypes.AMITypesAl2023X8664Standard, Status: ekstypes.NodegroupStatusActive, Labels: labels},
		ASG:       &asgtypes.AutoScalingGroup{AutoScalingGroupName: new("eks-" + name), MinSize: new(int32(0)), MaxSize: new(int32(100))},
		Tags: map[string]string{
			"eks:cluster-name": "prod", "eks:nodegroup-name": name,
			"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/prod": "owned",
		},
	}
	if g.Device() == accelerator.NvidiaGPU {
		g.Nodegroup.AmiType = ekstypes.AMITypesAl2023X8664Nvidia
	}
	for _, taint := range taints {
		addTaint(g, taint, ekstypes.TaintEffectNoSchedule)
	}
	w.NodeGroups.Value = append(w.NodeGroups.Value, g)
	return g
}

func addTaint(g *cloud.Group, taint string, effect ekstypes.TaintEffect) {
	key, value, _ := strings.Cut(taint, "=")
	g.Nodegroup.Taints = append(g.Nodegroup.Taints, ekstypes.Taint{Key: &key, Value: &value, Effect: effect})
}

func (w *world) sync() {
	for _, g := range cluster.New(w.Facts).Groups {
		g.Tags = g.Plan.After()
	}
}

func unsync(g *cloud.Group) {
	maps.DeleteFunc(g.Tags, func(key, _ string) bool {
		return strings.HasPrefix(key, autoscaler.TemplatePrefix) || key == tagplan.MarkerKey
	})
}

func (w *world) addNode(node rig.Node) *corev1.Node {
	node.Name, node.ReadySince = fmt.Sprint("node-", len(w.Nodes.Value)), now.Add(-time.Hour)
	w.Nodes.Value = append(w.Nodes.Value, node.Object())
	return w.Nodes.Value[len(w.Nodes.Value)-1]
}

// join adds a settled node that offers these devices to a group.
func (w *world) join(g *cloud.Group, devices rig.Resources) *corev1.Node {
	id, model := fmt.Sprint("i-", len(w.Nodes.Value)), nodemodel.New(g).Node()
	delete(model.Labels, corev1.LabelHostname)
	capacity := rig.Resources{"cpu": model.Allocatable.Cpu().String(), "memory": fmt.Sprint(g.Type().MemoryMiB*7/8, "Mi"), "pods": "29"}
	maps.Copy(capacity, devices)
	g.ASG.Instances = append(g.ASG.Instances, asgtypes.Instance{InstanceId: &id})
	g.ASG.DesiredCapacity = new(int32(len(g.ASG.Instances)))
	return w.addNode(rig.Node{Labels: model.Labels, Taints: model.Taints, Capacity: capacity, ProviderID: "aws:///us-east-1a/" + id})
}

// addPod adds a ReplicaSet's pod that no webhook has seen. With no node it is pending.
func (w *world) addPod(namespace string, node *corev1.Node, resources rig.Resources) *corev1.Pod {
	pod := rig.Pod(namespace, fmt.Sprint("pod-", len(w.Pods.Value)), resources)
	pod.CreationTimestamp, pod.Annotations = metav1.NewTime(now.Add(-time.Minute)), map[string]string{}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: pod.Name, UID: types.UID(pod.Name), Controller: new(true)}}
	if node != nil {
		pod.Spec.NodeName = node.Name
	}
	w.Pods.Value = append(w.Pods.Value, pod)
	return pod
}

func (w *world) route(pod *corev1.Pod) *corev1.Pod {
	node := pod.Spec.NodeName
	pod.Spec.NodeName = ""
	decision := routing.Route(w.Config, pod, &routing.Cluster{}, now)
	*pod = *decision.Applied(pod)
	pod.Spec.NodeName = node
	return pod
}

func (w *world) addSystemPod(node *corev1.Node, resources rig.Resources) {
	w.route(w.addPod(metav1.NamespaceSystem, node, resources))
}

func (w *world) mount(pod *corev1.Pod, zone string) {
	in := corev1.NodeSelectorRequirement{Key: fit.LabelEBSZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{in}}},
	}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	claim.Spec.VolumeName = volume.Name
	w.Volumes.Value, w.VolumeClaims.Value = append(w.Volumes.Value, volume), append(w.VolumeClaims.Value, claim)
	source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
	pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}}}
}

func (w *world) addDaemonSet(name, image string) *appsv1.DaemonSet {
	d := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
	d.Spec.Template.Spec = corev1.PodSpec{Containers: []corev1.Container{{Image: image}}, Tolerations: tolerateAll}
	w.DaemonSets.Value = append(w.DaemonSets.Value, d)
	return d
}

func (w *world) addDeployment(name, image string, args ...string) *appsv1.Deployment {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Image: image, Command: []string{bypass, frequentLoops}, Args: args}}
	w.Deployments.Value = append(w.Deployments.Value, d)
	return d
}

func (w *world) container() *corev1.Container { return &w.autoscaler.Spec.Template.Spec.Containers[0] }
func (w *world) flag(args ...string)          { w.container().Args = append(w.container().Args, args...) }
func (w *world) runKarpenter() {
	w.addDeployment("karpenter", "public.ecr.aws/karpenter/controller:1.6.0")
}

func registrationAt(name, entry, url string) *admissionv1.MutatingWebhookConfiguration {
	return &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(now.Add(-day))},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: entry, ClientConfig: admissionv1.WebhookClientConfig{URL: &url},
			Rules: []admissionv1.RuleWithOperations{{Rule: admissionv1.Rule{Resources: []string{"pods"}}}},
		}},
	}
}

// certify gives the webhook a leaf and a CA, with times counted from now.
func (w *world) certify(from, leafUntil, caUntil time.Duration) {
	issue := func(until time.Duration) []byte {
		key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
		template := &x509.Certificate{
			NotBefore: now.Add(from), NotAfter: now.Add(until), DNSNames: []string{"nodewake.nodewake.svc"}, IsCA: true, BasicConstraintsValid: true,
			Subject: pkix.Name{CommonName: until.String()},
		}
		issuer := &x509.Certificate{Subject: pkix.Name{CommonName: caUntil.String()}}
		der, err := x509.CreateCertificate(strings.NewReader(strings.Repeat("x", 64)), template, issuer, key.Public(), key)
		require.NoError(w.t, err)
		pem, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
		require.NoError(w.t, err)
		return pem
	}
	w.Webhook.Secret.Value = &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "nodewake-tls"}, Data: map[string][]byte{corev1.TLSCertKey: issue(leafUntil)},
	}
	w.Webhook.Registration.Value.Webhooks[0].ClientConfig.CABundle = issue(caUntil)
}

func (w *world) publish(at time.Time) {
	w.Webhook.Inventory.Value = &corev1.ConfigMap{}
	require.NoError(w.t, inventory.Encode(inventory.Inventory{Time: at}, w.Webhook.Inventory.Value))
}

// scenario changes a healthy world. Want lists the check's findings as "severity subject", and says is in their text.
type scenario struct {
	name   string
	change func(*world)
	want   string
	says   string
}

func runScenarios(t *testing.T, checkName string, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			w := healthy(t)
			s.change(w)
			all := w.judge()
			var found, said []string
			for _, f := range all {
				if f.Check == checkName {
					found, said = append(found, string(f.Severity)+" "+f.Subject), append(said, f.Message, f.Fix)
				}
			}
			assert.Equal(t, s.want, strings.Join(found, ", "), all.Text())
			assert.Contains(t, strings.Join(said, " "), s.says)
			assert.False(t, slices.ContainsFunc(all, func(f Finding) bool { return len(f.Fix) < 10 }), "every finding has a fix")
			assert.Equal(t, all, w.judge(), "the order is stable")
			for line := range strings.SplitSeq(all.Text(), "\n") {
				assert.LessOrEqual(t, len(line), text.Width, line)
			}
		})
	}
}
