package cloud

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"sigs.k8s.io/yaml"
)

// mayConfigureKubelet is false only for user data that is empty, or is known to leave the kubelet's defaults alone.
func mayConfigureKubelet(userData string) bool {
	text := strings.TrimSpace(strings.TrimPrefix(userData, "\ufeff"))
	return text != "" && !isPlainBottlerocket(text) && !isPlainNodeadm(text)
}

// harmlessBottlerocketSettings are the keys under settings.kubernetes that change no label, taint or allocatable resource.
var harmlessBottlerocketSettings = []string{
	"api-server", "cluster-certificate", "cluster-name", "cluster-dns-ip", "cluster-domain", "authentication-mode",
	"allowed-unsafe-sysctls", "container-log-max-files", "container-log-max-size", "credential-providers", "log-level",
	"event-burst", "event-qps", "kube-api-burst", "kube-api-qps", "registry-burst", "registry-qps", "pod-pids-limit",
	"image-gc-high-threshold-percent", "image-gc-low-threshold-percent", "shutdown-grace-period", "shutdown-grace-period-for-critical-pods",
}

// isPlainBottlerocket reports whether the text is Bottlerocket's TOML, and leaves what the kubelet offers alone.
// eksctl writes such user data for every Bottlerocket group.
func isPlainBottlerocket(text string) bool {
	var data struct {
		Settings *struct {
			Kubernetes map[string]any
			// Both can change any setting as the machine boots.
			Containers map[string]any `toml:"bootstrap-containers"`
			Commands   map[string]any `toml:"bootstrap-commands"`
		}
	}
	if toml.Unmarshal([]byte(text), &data) != nil || data.Settings == nil {
		return false
	}
	return len(data.Settings.Containers)+len(data.Settings.Commands) == 0 &&
		setsOnly(data.Settings.Kubernetes, harmlessBottlerocketSettings...)
}

// isPlainNodeadm reports whether the text is a MIME archive of nothing but nodeadm configs that leave the kubelet alone.
func isPlainNodeadm(text string) bool {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return false
	}
	_, params, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil {
		return false
	}
	for parts := multipart.NewReader(message.Body, params["boundary"]); ; {
		part, err := parts.NextPart()
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		var config struct{ Spec map[string]any }
		body, err := io.ReadAll(part)
		if err != nil || !strings.HasPrefix(part.Header.Get("Content-Type"), "application/node.eks.aws") ||
			yaml.Unmarshal(body, &config) != nil || !setsOnly(config.Spec, "cluster", "containerd") {
			return false
		}
	}
}

// setsOnly reports whether every setting is one of those allowed, or an empty table.
func setsOnly(settings map[string]any, allowed ...string) bool {
	for key, value := range settings {
		if table, isTable := value.(map[string]any); !slices.Contains(allowed, key) && (!isTable || len(table) > 0) {
			return false
		}
	}
	return true
}
