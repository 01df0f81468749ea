package registrar

import (
	"fmt"
	"net/url"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/nodewake/nodewake/internal/registration"
)

// Endpoint is where the API server calls the webhook.
type Endpoint struct {
	// Host is what the certificate must name.
	Host   string
	client admissionv1.WebhookClientConfig
}

// AtService is the endpoint behind port 443 of a Service.
func AtService(namespace, name string) Endpoint {
	return Endpoint{
		Host: name + "." + namespace + ".svc",
		client: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{
			Namespace: namespace, Name: name, Path: new(registration.Path), Port: new(int32(443)),
		}},
	}
}

// AtURL is the endpoint at address, used verbatim. It refuses what the API server would.
func AtURL(address string) (Endpoint, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return Endpoint{}, err
	}
	if parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "" {
		return Endpoint{}, fmt.Errorf("%q must look like https://HOST:PORT/mutate, with no user, query or fragment", parsed.Redacted())
	}
	return Endpoint{Host: parsed.Hostname(), client: admissionv1.WebhookClientConfig{URL: &address}}, nil
}
