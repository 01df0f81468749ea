package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// policyCauses reports NetworkPolicies that isolate the webhook's pods, if none of them lets the control plane in.
func (c *check) policyCauses(podLabels map[string]string, b backend) []cause {
	n := &c.Webhook.Network
	c.canRead(n.Policies.Err)
	var isolating []string
	for _, policy := range n.Policies.Value {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err != nil || !selector.Matches(labels.Set(podLabels)) || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			continue
		}
		if slices.ContainsFunc(policy.Spec.Ingress, b.allowedBy) {
			return nil
		}
		isolating = append(isolating, nameOf(policy))
	}
	if len(isolating) == 0 {
		return nil
	}
	service := n.Service.Value
	var selector []string
	for _, key := range slices.Sorted(maps.Keys(service.Spec.Selector)) {
		selector = append(selector, fmt.Sprintf("%q: %q", key, service.Spec.Selector[key]))
	}
	return []cause{{
		fmt.Sprintf("NetworkPolicy %s isolates its pods, and no rule lets the control plane reach port %d.", listNames(isolating), b.port),
		advise("Apply this policy: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %q, namespace: %q}, "+
			"spec: {podSelector: {matchLabels: {%s}}, ingress: [{ports: [{port: %d}]}]}}",
			service.Name+"-from-control-plane", service.Namespace, strings.Join(selector, ", "), b.port),
	}}
}

// allowedBy reports whether the rule may let the control plane in. That is not a pod, so no selector matches it.
func (b backend) allowedBy(rule networkingv1.NetworkPolicyIngressRule) bool {
	byAddress := func(peer networkingv1.NetworkPolicyPeer) bool { return peer.IPBlock != nil }
	return (len(rule.From) == 0 || slices.ContainsFunc(rule.From, byAddress)) &&
		(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, b.hasPort))
}

func (b backend) hasPort(p networkingv1.NetworkPolicyPort) bool {
	switch {
	case ptr.Deref(p.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
		return false
	case p.Port == nil:
		return true
	case p.Port.Type == intstr.String:
		// If the Service goes by the number, the pod's name for the port is not known.
		return b.portName == "" || p.Port.StrVal == b.portName
	default:
		return p.Port.IntVal <= b.port && b.port <= ptr.Deref(p.EndPort, p.Port.IntVal)
	}
}
