package doctor

import (
	"errors"
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/registration"
)

// behindService makes the webhook unreachable behind a Service with one ready pod, for no reason that can be seen.
func behindService(change func(*world, *Network)) func(*world) {
	return func(w *world) {
		client, n := w.Webhook.clientConfig(), &w.Webhook.Network
		client.URL, client.Service = nil, &admissionv1.ServiceReference{Namespace: "nodewake", Name: "nodewake"}
		w.Webhook.Probe = registration.ErrUnreached
		selector := map[string]string{"app": "webhook"}
		w.addPod("nodewake", w.Nodes.Value[0], nil).Labels = selector
		n.Service.Value = &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "nodewake", Name: "nodewake"},
			Spec: corev1.ServiceSpec{
				Selector: selector, Ports: []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromString("https")}},
			},
		}
		n.Endpoints.Value = []*discoveryv1.EndpointSlice{{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{discoveryv1.LabelServiceName: "nodewake"}},
			Ports:      []discoveryv1.EndpointPort{{Name: new("https"), Port: new(int32(9443))}},
			Endpoints:  []discoveryv1.Endpoint{{NodeName: new("node-0")}},
		}}
		change(w, n)
	}
}

func TestAnUnreachableWebhookGetsItsCause(t *testing.T) {
	const failure, unknown = "error nodewake", "reach port 9443 on the webhook's nodes"
	policy := func(rules ...networkingv1.NetworkPolicyIngressRule) func(*world) {
		return behindService(func(_ *world, n *Network) {
			n.Policies.Value = []*networkingv1.NetworkPolicy{{
				ObjectMeta: metav1.ObjectMeta{Namespace: "nodewake", Name: "deny"},
				Spec:       networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{"Ingress"}, Ingress: rules},
			}}
		})
	}
	onPort := func(port intstr.IntOrString) networkingv1.NetworkPolicyIngressRule {
		return networkingv1.NetworkPolicyIngressRule{Ports: []networkingv1.NetworkPolicyPort{{Port: &port}}}
	}
	fromPods := networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{{NamespaceSelector: &metav1.LabelSelector{}}}}
	opened := func(port int32, err error) func(*world) {
		return behindService(func(_ *world, n *Network) {
			n.ControlPlaneGroups, n.NodeSecurityGroups = []string{"sg-cluster"}, map[string][]string{"node-0": {"sg-nodes"}}
			n.Rules = cluster.ReadOf(cloud.IngressRules{"sg-nodes": {{
				IpProtocol: new("tcp"), FromPort: &port, ToPort: &port, UserIdGroupPairs: []ec2types.UserIdGroupPair{{GroupId: new("sg-cluster")}},
			}}}, err)
		})
	}
	runScenarios(t, "webhook", []scenario{
		{"nothing to be seen", behindService(func(*world, *Network) {}), failure, unknown},
		{"no Service", behindService(func(_ *world, n *Network) { n.Service.Value = nil }), failure, "does not exist"},
		{"another port", behindService(func(_ *world, n *Network) { n.Service.Value.Spec.Ports[0].Port = 8443 }), failure, "no port 443"},
		{"no ready endpoint", behindService(func(_ *world, n *Network) {
			n.Endpoints.Value[0].Endpoints[0].Conditions.Ready = new(false)
		}), failure, "describe pods -l app=webhook"},
		{"an emptied caBundle", behindService(func(w *world, _ *Network) {
			w.Webhook.clientConfig().CABundle = nil
		}), failure, "unknown authority"},
		{"a policy that denies all", policy(), failure, "NetworkPolicy nodewake/deny isolates"},
		{"one that allows all pods", policy(fromPods), failure, "port: 9443"},
		{"one that opens the Service's port", policy(onPort(intstr.FromInt32(443))), failure, "isolates"},
		{"one that opens the pod's", policy(onPort(intstr.FromString("https"))), failure, unknown},
		{"an overlay", behindService(func(w *world, _ *Network) { w.addDaemonSet("calico-node", "calico") }), failure, "hostNetwork=true"},
		{"Calico beside the VPC CNI", behindService(func(w *world, _ *Network) {
			w.addDaemonSet("calico-node", "calico")
			w.addDaemonSet("aws-node", "cni")
		}), failure, unknown},
		{"an overlay and the host's network", behindService(func(w *world, _ *Network) {
			w.addDaemonSet("cilium", "cilium")
			w.Pods.Value[2].Spec.HostNetwork = true
		}), failure, unknown},
		{"a closed port", opened(443, nil), failure, "--group-id sg-nodes --protocol tcp --port 9443 --source-group sg-cluster"},
		{"an open port", opened(9443, nil), failure, unknown},
		{"rules that cannot be read", opened(0, errors.New("denied")), failure + ", warning prod", "may be closed"},
	})
}
