package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// MaxFileSize is the limit for one file.
const MaxFileSize = 64 << 20

// ReadText reads a file as UTF-8 with line feeds, however it was saved.
func ReadText(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("larger than the limit of %d MiB", MaxFileSize>>20)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, err
	}
	// The YAML decoder finds the next document only after a line feed, and would silently stop at the first.
	// Files that were joined together have a byte order mark at the start of a line.
	return []byte(strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))), nil
}

// Decode reads the objects of a YAML or JSON stream. It replaces each list by its items.
func Decode(r io.Reader) ([]*Object, error) {
	data, err := ReadText(r)
	if err != nil {
		return nil, err
	}
	var objects []*Object
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096)
	for number := 1; ; number++ {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		var found []*Object
		if err == nil && len(document) > 0 {
			found, err = decodeDocument(document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		for _, object := range found {
			object.Document = number
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func decodeDocument(document []byte) ([]*Object, error) {
	value, err := decodeJSON(document)
	if err != nil || value == nil {
		return nil, err
	}
	return flatten(value, nil)
}

// decodeJSON keeps numbers as they were written.
func decodeJSON(document []byte) (any, error) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	return value, err
}

// flatten returns an object, or the items of a list. The items of a typed list take their kind from implied.
func flatten(value any, implied fields) ([]*Object, error) {
	items, isList := value.([]any)
	if !isList {
		content := asFields(value)
		if content.text("kind") == "" {
			content = implied.with(content)
		}
		object, err := NewObject(content)
		if err != nil {
			return nil, err
		}
		itemKind, namedList := strings.CutSuffix(object.Kind, "List")
		items, isList = content["items"].([]any)
		if !namedList || !isList {
			return []*Object{object}, nil
		}
		implied = fields{"apiVersion": content["apiVersion"], "kind": itemKind}
	}
	var objects []*Object
	for i, item := range items {
		found, err := flatten(item, implied)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
