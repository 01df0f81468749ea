package main

import (
	"cmp"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodewake/nodewake/certs"
	"github.com/nodewake/nodewake/webhook/registrar"
)

// The values of --certs.
const (
	selfSigned  = "self-signed"
	certManager = "cert-manager"
)

// registrationFlags say how the API server finds the webhook, and why it should trust it.
type registrationFlags struct {
	configuration, service, url string
	certDir, certMode           string
	issuer                      certs.Issuer

	// endpoint is set by checkRegistrationFlags.
	endpoint registrar.Endpoint
}

func (f *registrationFlags) addRegistrationFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.configuration, "webhook-configuration", "",
		"`name` of the MutatingWebhookConfiguration to keep up to date; pods that missed the webhook then get their tolerations later")
	flags.StringVar(&f.service, "service", "", "`name` of the Service whose port 443 leads here (default: as --webhook-configuration)")
	flags.StringVar(&f.url, "url", "", "URL to register in place of a Service, with its path")
	flags.StringVar(&f.certDir, "cert-dir", "", "`directory` with tls.crt, tls.key and optionally ca.crt; they are reloaded when they change")
	flags.StringVar(&f.certMode, "certs", "", "`source` of a certificate that is kept in a Secret: self-signed or cert-manager")
	flags.StringVar(&f.issuer.Name, "issuer", "", "cert-manager issuer to use (default: a private CA)")
	flags.StringVar(&f.issuer.Kind, "issuer-kind", "Issuer", "kind of --issuer: Issuer, ClusterIssuer or an external issuer's")
	flags.StringVar(&f.issuer.Group, "issuer-group", "cert-manager.io", "API group of --issuer")
}

func (f *registrationFlags) checkRegistrationFlags(namespace string) (err error) {
	service := cmp.Or(f.service, f.configuration)
	switch {
	case (f.certDir == "") == (f.certMode == ""):
		return usagef("give either --cert-dir or --certs")
	case f.certMode != "" && f.certMode != selfSigned && f.certMode != certManager:
		return usagef("--certs is %q, want %s or %s", f.certMode, selfSigned, certManager)
	case f.certMode != "" && (namespace == "" || f.configuration == ""):
		return usagef("--certs needs --namespace and --webhook-configuration, which name its Secret")
	case f.issuer.Name != "" && f.certMode != certManager:
		return usagef("--issuer needs --certs %s", certManager)
	case f.configuration == "" && f.service+f.url != "":
		return usagef("--service and --url need --webhook-configuration")
	case f.configuration == "":
		return nil
	case validation.IsDNS1123Subdomain(f.configuration) != nil:
		return usagef("--webhook-configuration %q is not the name of an object", f.configuration)
	case f.service != "" && f.url != "":
		return usagef("give either --service or --url")
	case f.url != "":
		if f.endpoint, err = registrar.AtURL(f.url); err != nil {
			return usagef("--url: %w", err)
		}
	case namespace == "":
		return usagef("--webhook-configuration needs --url, or the Service's --namespace")
	case validation.IsDNS1123Label(service) != nil:
		return usagef("%q is not the name of a Service: give --service", service)
	default:
		f.endpoint = registrar.AtService(namespace, service)
	}
	return nil
}
