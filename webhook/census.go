package webhook

import (
	"bytes"
	"fmt"

	json "github.com/goccy/go-json"
)

// maxItems bounds the list items and map entries that are read from one pod. An item
// of three bytes can take hundreds once decoded, so the limit on a body's size is not enough.
const maxItems = 10_000

var errTooManyItems = fmt.Errorf("what bears on its placement has over %d items", maxItems)

// census has a count in place of each part of a podView that can grow.
type census struct {
	Metadata struct {
		Labels          items `json:"labels"`
		OwnerReferences items `json:"ownerReferences"`
	} `json:"metadata"`
	Spec struct {
		Containers      members `json:"containers"`
		InitContainers  members `json:"initContainers"`
		Volumes         members `json:"volumes"`
		Resources       items   `json:"resources"`
		Overhead        items   `json:"overhead"`
		ResourceClaims  items   `json:"resourceClaims"`
		NodeSelector    items   `json:"nodeSelector"`
		Affinity        items   `json:"affinity"`
		Tolerations     items   `json:"tolerations"`
		Spread          items   `json:"topologySpreadConstraints"`
		SchedulingGates items   `json:"schedulingGates"`
	} `json:"spec"`
}

// checkItems fails for a review whose pod has too many items. Nearly every body shows by its commas that it has not.
func checkItems(body []byte) error {
	if commas(body) <= maxItems {
		return nil
	}
	var counted review[census]
	if err := json.Unmarshal(body, &counted); err != nil {
		return err
	}
	meta, spec := &counted.Request.Object.Metadata, &counted.Request.Object.Spec
	total := items(spec.Containers+spec.InitContainers+spec.Volumes) + meta.Labels + meta.OwnerReferences + spec.Resources + spec.Overhead +
		spec.ResourceClaims + spec.NodeSelector + spec.Affinity + spec.Tolerations + spec.Spread + spec.SchedulingGates
	if total > maxItems {
		return errTooManyItems
	}
	return nil
}

// items counts all that a value holds, at any depth. A repeated key adds to it.
type items int32

func commas(data []byte) items { return items(bytes.Count(data, []byte{','})) }

func (n *items) UnmarshalJSON(data []byte) error {
	*n += 1 + commas(data)
	return nil
}

// members counts containers or volumes and their resources. The rest of them is skipped, however long.
type members items

func (n *members) UnmarshalJSON(data []byte) error {
	list := json.NewDecoder(bytes.NewReader(data))
	_, err := list.Token()
	for err == nil && *n <= maxItems && list.More() {
		var member struct {
			Resources items `json:"resources"`
		}
		err = list.Decode(&member)
		*n += max(1, members(member.Resources))
	}
	return err
}
