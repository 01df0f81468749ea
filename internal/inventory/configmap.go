package inventory

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Name is the ConfigMap that holds the inventory.
const Name = "nodewake-inventory"

const (
	// formatVersion stays the same when fields are added. During an upgrade, each side must do without the new ones.
	formatVersion = 1
	plainKey      = "inventory.json"
	packedKey     = "inventory.json.gz"
	// maxStored leaves room for metadata within a ConfigMap's 1 MiB.
	maxStored = 900 << 10
	// maxUnpacked bounds the memory of whoever reads the inventory.
	maxUnpacked = 8 << 20
	// refreshAfter is how often an unchanged inventory gets a new time.
	refreshAfter = 10 * time.Minute
)

type document struct {
	Version int `json:"version"`
	Inventory
}

// Decode reads the inventory from its ConfigMap.
func Decode(cm *corev1.ConfigMap) (*Inventory, error) {
	packed, isPacked := cm.BinaryData[packedKey]
	if !isPacked {
		return DecodeDocument([]byte(cm.Data[plainKey]))
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s is damaged: %w", Name, err)
	}
	return decode(io.LimitReader(unpacked, maxUnpacked))
}

// DecodeDocument reads the JSON document that the ConfigMap holds.
func DecodeDocument(document []byte) (*Inventory, error) { return decode(bytes.NewReader(document)) }

func decode(source io.Reader) (*Inventory, error) {
	var doc document
	if err := json.NewDecoder(source).Decode(&doc); err != nil {
		return nil, fmt.Errorf("ConfigMap %s is damaged: %w", Name, err)
	}
	if doc.Version != formatVersion {
		return nil, fmt.Errorf("ConfigMap %s has format %d, and this nodewake reads format %d", Name, doc.Version, formatVersion)
	}
	for i := range doc.Entries {
		if entry := &doc.Entries[i]; entry.Stuck == "" && entry.StuckMessage != "" {
			entry.Stuck = Unstated
		}
	}
	return &doc.Inventory, nil
}

// Encode stores the inventory in a ConfigMap: as plain JSON while that fits, and compressed after.
// If that is too large as well, ungrouped shapes are dropped from the end, which only withholds pins.
func Encode(inv Inventory, cm *corev1.ConfigMap) error {
	inv.Entries = slices.DeleteFunc(slices.Clone(inv.Entries), func(e Entry) bool { return e.Closed != "" })
	for {
		plain, err := json.Marshal(document{Version: formatVersion, Inventory: inv})
		if err != nil {
			return err
		}
		if len(plain) <= maxStored {
			cm.Data, cm.BinaryData = map[string]string{plainKey: string(plain)}, nil
			return nil
		}
		if packed := compress(plain); len(plain) <= maxUnpacked && len(packed) <= maxStored {
			cm.Data, cm.BinaryData = nil, map[string][]byte{packedKey: packed}
			return nil
		}
		ungrouped := slices.IndexFunc(inv.Entries, func(e Entry) bool { return e.Kind == Ungrouped })
		if ungrouped < 0 {
			return errors.New("the node groups do not fit a ConfigMap")
		}
		inv.Entries = inv.Entries[:(ungrouped+len(inv.Entries))/2]
	}
}

func compress(plain []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	// Writing to memory cannot fail.
	_, _ = writer.Write(plain)
	_ = writer.Close()
	return packed.Bytes()
}

// Publish writes the inventory if it has changed or if its time needs a refresh.
// What could not be read keeps the entries that it has, until they are too old to trust.
func Publish(ctx context.Context, configMaps corev1client.ConfigMapInterface, inv Inventory) error {
	stored, err := configMaps.Get(ctx, Name, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{"app.kubernetes.io/name": "nodewake"}}}
	} else if err != nil {
		return err
	}
	next := stored.DeepCopy()
	if previous, err := Decode(stored); err == nil {
		inv.Entries = inv.FilledFrom(previous)
		unchanged := inv
		unchanged.Time = previous.Time
		if inv.Time.Sub(previous.Time).Abs() < refreshAfter && sameAs(stored, unchanged) {
			return nil
		}
	}
	if err := Encode(inv, next); err != nil {
		return err
	}
	if missing {
		_, err = configMaps.Create(ctx, next, metav1.CreateOptions{})
	} else {
		_, err = configMaps.Update(ctx, next, metav1.UpdateOptions{})
	}
	return err
}

func sameAs(stored *corev1.ConfigMap, inv Inventory) bool {
	var cm corev1.ConfigMap
	return Encode(inv, &cm) == nil && cm.Data[plainKey] == stored.Data[plainKey] &&
		bytes.Equal(cm.BinaryData[packedKey], stored.BinaryData[packedKey])
}
