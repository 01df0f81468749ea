package doctor

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"

	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/routing"
)

// cause is one reason why the API server cannot reach the webhook.
type cause struct {
	message string
	fix     fix
}

// reportUnreachable gives one finding for each likely cause.
func reportUnreachable(c *check, effect string) {
	for _, found := range c.unreachableCauses() {
		c.report(Error, c.Webhook.Registration.Value.Name, effect+" "+found.message, found.fix)
	}
}

func (c *check) unreachableCauses() []cause {
	client, n := c.Webhook.clientConfig(), &c.Webhook.Network
	service := client.Service
	if service == nil {
		address, _ := url.Parse(ptr.Deref(client.URL, "")) // The API server has checked the URL.
		if causes := c.certificateCauses(address.Hostname()); len(causes) > 0 {
			return causes
		}
		return []cause{{"It is registered at " + address.Host + ".", advise("Check that the webhook runs there, and that the control " +
			"plane can connect to that address")}}
	}

	b := n.backend(service)
	known := c.canRead(n.Service.Err, n.Endpoints.Err)
	if known && len(b.nodes) == 0 {
		return []cause{c.serviceCause(service, b)}
	}
	causes := c.certificateCauses(service.Name + "." + service.Namespace + ".svc")
	if known {
		causes = append(causes, c.networkCauses(b)...)
	}
	if len(causes) > 0 {
		return causes
	}
	port := "its port"
	if known {
		port = fmt.Sprint("port ", b.port)
	}
	return []cause{{"The cause was not found.",
		advise("Check that security groups and network ACLs let the control plane reach %s on the webhook's nodes. This lists them", port).
			run(c.kubectl(service.Namespace, "get", "pods", "-o", "wide", "-l", cluster.OwnLabel)...)}}
}

func (c *check) serviceCause(service *admissionv1.ServiceReference, b backend) cause {
	name, found := service.Namespace+"/"+service.Name, c.Webhook.Network.Service.Value
	switch {
	case found == nil:
		return cause{"Its Service " + name + " does not exist.", advise("Install the chart again, or delete the registration")}
	case b.port == 0:
		return cause{
			fmt.Sprintf("Its Service %s has no port %d.", name, ptr.Deref(service.Port, 443)),
			advise("Give the Service and the registration the same port"),
		}
	default:
		return cause{"Its Service " + name + " has no ready endpoint.", advise("Find out why no replica is ready").
			run(c.kubectl(service.Namespace, "describe", "pods", "-l", cmp.Or(labels.Set(found.Spec.Selector).String(), cluster.OwnLabel))...)}
	}
}

// certificateCauses verifies the serving certificate as the API server does. It needs the webhook's own Secret.
func (c *check) certificateCauses(host string) []cause {
	w := &c.Webhook
	if w.Secret.Value == nil {
		return nil
	}
	chain, err := cert.ParseCertsPEM(w.Secret.Value.Data[corev1.TLSCertKey])
	if err == nil {
		options := x509.VerifyOptions{DNSName: host, CurrentTime: c.Now, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
		options.Roots.AppendCertsFromPEM(w.clientConfig().CABundle)
		for _, intermediate := range chain[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		_, err = chain[0].Verify(options)
	}
	if err == nil {
		return nil
	}
	return []cause{{
		fmt.Sprintf("The certificate in Secret %s is not valid for the registration: %v.", w.Secret.Value.Name, err),
		advise("The webhook renews it and writes the caBundle by itself. Check that no tool resets the caBundle, and read its log").
			run(c.readLogs(w.Namespace, "webhook")...),
	}}
}

func (c *check) networkCauses(b backend) []cause {
	service := c.Webhook.Network.Service.Value
	// If the pods could not be read, the Service's selector is all that is known of them.
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: service.Spec.Selector}}
	if at := slices.IndexFunc(c.Pods.Value, func(p *corev1.Pod) bool {
		return p.Namespace == service.Namespace && len(service.Spec.Selector) > 0 && routing.Selects(service.Spec.Selector, p.Labels)
	}); at >= 0 {
		pod = c.Pods.Value[at]
	}
	if pod.Spec.HostNetwork {
		return c.securityGroupCauses(b)
	}
	return slices.Concat(c.policyCauses(pod.Labels, b), c.overlayCauses(b), c.securityGroupCauses(b))
}

func (c *check) overlayCauses(b backend) []cause {
	var other string
	for i, d := range c.DaemonSets.Value {
		// People turn the VPC CNI off with a nodeSelector that no node meets.
		runs := func(node *corev1.Node) bool {
			return slices.Contains(b.nodes, node.Name) && c.Daemons[i].Selects(&fit.Node{Labels: node.Labels})
		}
		if vpcCNI(d) && (c.Nodes.Err != nil || slices.Contains(b.nodes, "") || slices.ContainsFunc(c.Nodes.Value, runs)) {
			return nil
		}
		if otherCNI(d) {
			other = d.Name
		}
	}
	if other == "" {
		return nil
	}
	return []cause{{
		"Its pods get their addresses from " + other + ", not from the VPC CNI. The control plane cannot reach an overlay network.",
		advise("Unless that CNI uses VPC addresses, set webhook.hostNetwork=true in the chart, with a webhook.port that is free on the nodes"),
	}}
}

func (c *check) securityGroupCauses(b backend) []cause {
	n := &c.Webhook.Network
	if len(n.ControlPlaneGroups) == 0 {
		return nil
	}
	var causes []cause
	source, reported := n.ControlPlaneGroups[0], map[string]bool{}
	for _, node := range b.nodes {
		groups := n.NodeSecurityGroups[node]
		if len(groups) == 0 || reported[groups[0]] {
			continue
		}
		message := fmt.Sprintf("No security group of node %s lets the control plane reach port %d.", node, b.port)
		closed := !n.Rules.Value.MayAllow(groups, n.ControlPlaneGroups, b.port)
		if !c.canRead(n.Rules.Err) {
			message = fmt.Sprintf("Node %s is not in the cluster security group, so port %d may be closed.", node, b.port)
			closed = !slices.Contains(groups, source)
		}
		if closed {
			reported[groups[0]] = true
			causes = append(causes, cause{message, advise("Open the port where the security group is defined, or with").
				run(c.aws("ec2", "authorize-security-group-ingress", "--group-id", groups[0],
					"--protocol", "tcp", "--port", fmt.Sprint(b.port), "--source-group", source)...)})
		}
	}
	return causes
}
