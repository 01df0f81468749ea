package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "sigs.k8s.io/json"
)

// MaxSize is the largest config file, which is also the most that a ConfigMap holds.
const MaxSize = 1 << 20

// Load reads a config file. An empty path gives the defaults.
func Load(path string) (*Config, error) {
	if path == "" {
		return Default(), nil
	}
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	c, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("config %s: %w", path, err)
	}
	return c, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Parse reads a config from YAML or JSON, and names each field that is wrong.
func Parse(data []byte) (*Config, error) {
	if len(data) > MaxSize {
		return nil, errors.New("larger than the limit of 1 MiB")
	}
	document, err := toJSON(data)
	if err != nil {
		return nil, err
	}
	c := &Config{}
	unknown, err := kjson.UnmarshalStrict(document, c)
	if err != nil {
		return nil, explainTypeError(err)
	}
	if len(unknown) > 0 {
		return nil, errors.Join(unknown...)
	}
	if !hasPoolsKey(document) {
		c.Pools = defaultPools()
	}
	c.fillDefaults()
	var problems []error
	for _, problem := range c.validate() {
		problems = append(problems, problem)
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return c, nil
}

// hasPoolsKey reports whether the file has the key "pools". With the key and no pools under it, the default pools do not apply.
func hasPoolsKey(document []byte) bool {
	var top struct {
		Pools json.RawMessage `json:"pools"`
	}
	return json.Unmarshal(document, &top) == nil && top.Pools != nil
}

// toJSON converts the one document that a file must hold.
func toJSON(data []byte) ([]byte, error) {
	if json.Valid(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		// The YAML parser accepts all JSON except an escaped slash.
		data = []byte(strings.NewReplacer(`\\`, `\\`, `\/`, `/`).Replace(string(data)))
	}
	var document []byte
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var node yaml.Node
		err := decoder.Decode(&node)
		switch {
		case errors.Is(err, io.EOF) && document == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return document, nil
		case err != nil:
			return nil, err
		}
		keepText(&node)
		var value any
		if err := node.Decode(&value); err != nil {
			return nil, err
		}
		if value == nil {
			continue
		}
		if document != nil {
			return nil, fmt.Errorf("line %d: a second document; the file must hold one", node.Line)
		}
		if err := refuseBlanks(&node, ""); err != nil {
			return nil, err
		}
		if document, err = json.Marshal(value); err != nil {
			return nil, err
		}
	}
}

// keepText stops YAML from reading a key such as 42, or a value such as 2026-01-02, as anything but text.
func keepText(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		if child.Kind == yaml.ScalarNode && (child.Tag == "!!timestamp" || isKey && child.Tag != "!!merge") {
			child.Tag = "!!str"
		}
		keepText(child)
	}
}

// refuseBlanks refuses a key with no value in a match entry or a nodeSelector.
// Reading it as unset or empty would select other pods or nodes than the user meant.
func refuseBlanks(node *yaml.Node, within string) error {
	for i, child := range node.Content {
		inside := within
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			key := node.Content[i-1].Value
			if within != "" && child.Tag == "!!null" {
				return fmt.Errorf("line %d: %s.%s has no value", child.Line, within, key)
			}
			if within != "" || key == "match" || key == "prefer" || key == "nodeSelector" {
				inside = key
			}
		}
		if err := refuseBlanks(child, inside); err != nil {
			return err
		}
	}
	return nil
}

func explainTypeError(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := "a whole number"
	switch wrong.Type.Kind() {
	case reflect.String:
		want = "text (quote it)"
		if wrong.Type == reflect.TypeFor[Duration]() {
			want = "a duration with a unit, such as 90s or 2m"
		}
	case reflect.Bool:
		want = "true or false"
	case reflect.Slice:
		want = "a list"
	case reflect.Map, reflect.Struct:
		want = "a mapping"
	}
	if wrong.Field == "" {
		return fmt.Errorf("found %s, want %s of fields such as pools", wrong.Value, want)
	}
	return fmt.Errorf("%s: found %s, want %s", wrong.Field, wrong.Value, want)
}
