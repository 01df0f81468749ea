package explain

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/nodewake/nodewake/internal/fit"
)

// quantityFields gives the fields of pods and workloads that hold quantities, by their parent. An empty name stands for all.
var quantityFields = map[string]string{"requests": "", "limits": "", "overhead": "", "emptyDir": "sizeLimit", "resourceFieldRef": "divisor"}

// checkQuantities refuses a quantity on which decoding the document into Kubernetes' types would never end.
func checkQuantities(document []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	return checkField("", "", value)
}

func checkField(parent, name string, value any) error {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if err := checkField(name, key, child); err != nil {
				return err
			}
		}
	case []any:
		for _, item := range value {
			if err := checkField("", "", item); err != nil {
				return err
			}
		}
	case string, json.Number:
		if field, ok := quantityFields[parent]; ok && (field == "" || field == name) {
			if _, err := fit.ParseJSONQuantity(fmt.Append(nil, value)); err != nil {
				return fmt.Errorf("%s.%s: %w", parent, name, err)
			}
		}
	}
	return nil
}
