package explain

import (
	"bytes"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/workload"
)

// ReadInventory reads a saved inventory: its ConfigMap as kubectl prints it, or only the document in it.
func ReadInventory(r io.Reader) (*inventory.Inventory, error) {
	data, err := workload.ReadText(r)
	if err != nil {
		return nil, err
	}
	if objects, err := workload.Decode(bytes.NewReader(data)); err == nil {
		for _, object := range objects {
			if object.Kind == "ConfigMap" && object.Name == inventory.Name {
				var cm corev1.ConfigMap
				if err := object.Into(&cm); err != nil {
					return nil, err
				}
				return inventory.Decode(&cm)
			}
		}
		return nil, errNoInventory
	}
	var head struct {
		Version int `json:"version"`
	}
	if err := yaml.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("%w\n  (%w)", errNoInventory, err)
	}
	if head.Version == 0 {
		return nil, errNoInventory
	}
	document, err := yaml.YAMLToJSON(data)
	if err != nil {
		return nil, err
	}
	return inventory.DecodeDocument(document)
}

var errNoInventory = fmt.Errorf("it holds no inventory; save one with: kubectl get configmap -n nodewake %s -o yaml", inventory.Name)
