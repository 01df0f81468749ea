package doctor

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/kube"
)

// Network is what lies between the API server and the webhook's pods.
type Network struct {
	// Service holds nil if there is none.
	Service cluster.Read[*corev1.Service]
	// Endpoints and Policies are all those of the Service's namespace.
	Endpoints cluster.Read[[]*discoveryv1.EndpointSlice]
	Policies  cluster.Read[[]*networkingv1.NetworkPolicy]

	// ControlPlaneGroups are the security groups of the control plane. The cluster security group is first.
	ControlPlaneGroups []string
	// NodeSecurityGroups holds the security groups of the webhook's nodes by the node's name, where they are known.
	NodeSecurityGroups map[string][]string
	Rules              cluster.Read[cloud.IngressRules]
}

// backend is where a Service sends the API server's calls.
type backend struct {
	port int32
	// portName is the pods' name for the port, if the Service uses it.
	portName string
	// nodes has an item for each ready endpoint. An item is empty if the endpoint names no node.
	nodes []string
}

func (n *Network) read(ctx context.Context, source *cluster.Source, s *cluster.Snapshot, service *admissionv1.ServiceReference) {
	client := source.Kube.Value
	n.Service = readIfExists(kube.Services.Get(ctx, client, service.Namespace, service.Name))
	n.Endpoints = cluster.ReadOf(kube.EndpointSlices.In(service.Namespace).List(ctx, client))
	n.Policies = cluster.ReadOf(kube.NetworkPolicies.In(service.Namespace).List(ctx, client))
	if nodes := n.backend(service).nodes; len(nodes) > 0 && source.AWS.Err == nil {
		if s.Parts&groupParts != groupParts {
			s = source.Gather(ctx, cluster.Request{Config: s.Config, Parts: groupParts | cluster.Nodes})
		}
		n.readSecurityGroups(ctx, source.AWS.Value.Clients, s, nodes)
	}
}

func (n *Network) readSecurityGroups(ctx context.Context, clients *cloud.Clients, s *cluster.Snapshot, nodeNames []string) {
	if s.EKS.Value == nil || s.EKS.Value.ResourcesVpcConfig == nil {
		return
	}
	vpc := s.EKS.Value.ResourcesVpcConfig
	n.ControlPlaneGroups = slices.DeleteFunc(append([]string{aws.ToString(vpc.ClusterSecurityGroupId)}, vpc.SecurityGroupIds...),
		func(id string) bool { return id == "" })
	n.NodeSecurityGroups = map[string][]string{}
	var ids []string
	for _, node := range s.Nodes.Value {
		if g := s.GroupOf(node); slices.Contains(nodeNames, node.Name) && g != nil && g.Launch != nil && len(g.Launch.SecurityGroups) > 0 {
			n.NodeSecurityGroups[node.Name], ids = g.Launch.SecurityGroups, append(ids, g.Launch.SecurityGroups...)
		}
	}
	if len(ids) > 0 {
		n.Rules = cluster.ReadOf(clients.IngressRules(ctx, slices.Compact(slices.Sorted(slices.Values(ids)))))
	}
}

// backend has no port if the Service is missing, or lacks the port that the registration names.
func (n *Network) backend(service *admissionv1.ServiceReference) backend {
	if n.Service.Value == nil {
		return backend{}
	}
	ports := n.Service.Value.Spec.Ports
	at := slices.IndexFunc(ports, func(p corev1.ServicePort) bool { return p.Port == ptr.Deref(service.Port, 443) })
	if at < 0 {
		return backend{}
	}
	b := backend{port: cmp.Or(ports[at].TargetPort.IntVal, ports[at].Port), portName: ports[at].TargetPort.StrVal}
	for _, slice := range n.Endpoints.Value {
		served := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == ports[at].Name })
		if slice.Labels[discoveryv1.LabelServiceName] != service.Name || served < 0 {
			continue
		}
		b.port = ptr.Deref(slice.Ports[served].Port, b.port)
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				b.nodes = append(b.nodes, ptr.Deref(endpoint.NodeName, ""))
			}
		}
	}
	return b
}
