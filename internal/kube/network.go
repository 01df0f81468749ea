package kube

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// The kinds that decide whether the API server can reach the webhook.
var (
	Services        = newResource("services", core, whole[corev1.Service])
	EndpointSlices  = newResource("endpointslices", endpoints, whole[discoveryv1.EndpointSlice])
	NetworkPolicies = newResource("networkpolicies", networking, whole[networkingv1.NetworkPolicy])
)

func endpoints(c kubernetes.Interface) rest.Interface  { return c.DiscoveryV1().RESTClient() }
func networking(c kubernetes.Interface) rest.Interface { return c.NetworkingV1().RESTClient() }
