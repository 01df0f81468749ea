package docs

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/test/rig"
)

// A block may show only a part of a config. Each of these frames makes one kind of part whole.
var configFrames = []string{
	"%s",
	"pools:\n%s",
	"pools:\n  - name: example\n    nodeSelector: {usage: example}\n%s",
	"pools:\n  - name: example\n    nodeSelector: {usage: example}\n    provision:\n      from: base\n      maxNodesPerGroup: 1\n%s",
}

var (
	otherKind = regexp.MustCompile(`(?m)^apiVersion: (?:v1$|[\w.]+/)`)
	lineStart = regexp.MustCompile(`(?m)^`)
)

func TestYAMLBlocksAreConfigsOrValues(t *testing.T) {
	for _, p := range readPages(t) {
		for _, block := range p.blocks["yaml"] {
			if otherKind.MatchString(block.text) && !strings.Contains(block.text, config.APIVersion) {
				_, err := yaml.YAMLToJSON([]byte(block.text))
				assert.NoError(t, err, block.where)
			} else if asConfig := checkConfig(block.text); asConfig != nil {
				assert.NoError(t, checkValues(t, block.text), "%s is not chart values, and not a config either:\n%v", block.where, asConfig)
			}
		}
	}
}

// checkConfig accepts a config, a list of pools, some fields of a pool, or some of its provision block.
func checkConfig(block string) error {
	document, err := yaml.YAMLToJSON([]byte(block))
	if err != nil {
		return err
	}
	unindented, err := yaml.JSONToYAML(document)
	if err != nil {
		return err
	}
	var problems []error
	for depth, frame := range configFrames {
		_, err := config.Parse(fmt.Appendf(nil, frame, lineStart.ReplaceAllString(string(unindented), strings.Repeat("  ", depth))))
		if err == nil {
			return nil
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// checkValues has helm check values against the chart's schema, and then checks the config among them.
func checkValues(t *testing.T, block string) error {
	t.Helper()
	result := rig.Run(t, rig.Command{Program: "helm", Stdin: block, Args: []string{
		"template", rig.Root() + "/manifests/chart", "--values=-", "--set=cluster=prod,region=us-east-1", "--kube-version=1.34",
		"--show-only=templates/config.yaml",
	}})
	if result.ExitCode != 0 {
		return errors.New(result.Stderr)
	}
	var configMap struct{ Data map[string]string }
	require.NoError(t, yaml.Unmarshal([]byte(result.Stdout), &configMap))
	_, err := config.Parse([]byte(configMap.Data["config.yaml"]))
	return err
}

// schema is the part of JSON Schema that names keys.
type schema struct {
	Properties map[string]*schema
	Items      *schema
}

// has reports whether a dotted key exists. Below an object without properties, such as a map of labels, every key does.
func (s *schema) has(key string) bool {
	first, rest, nested := strings.Cut(key, ".")
	next := s.Properties[first]
	return s.Properties == nil || next != nil && (!nested || next.has(rest))
}

var (
	// dottedKey matches a setting such as webhook.certs.
	dottedKey = regexp.MustCompile(`^([a-zA-Z]+)(?:\.[a-zA-Z]+)+`)
	fileName  = regexp.MustCompile(`\.(json|yaml|go|md)$`)
)

func TestValueKeysExist(t *testing.T) {
	var values schema
	require.NoError(t, json.Unmarshal(readFile(t, "manifests/chart/values.schema.json"), &values))
	configFile := values.Properties["config"]
	pool := configFile.Properties["pools"].Items
	// A key in a sentence may be a chart value, a field of the config or a field of a pool.
	scopes := []*schema{&values, configFile, pool}

	for _, p := range readPages(t) {
		for _, span := range p.spans {
			key, _, _ := strings.Cut(span.text, "=")
			match := dottedKey.FindStringSubmatch(key)
			if match == nil || match[0] != key || fileName.MatchString(key) {
				continue
			}
			isOurs := slices.ContainsFunc(scopes, func(s *schema) bool { return s.has(match[1]) })
			if isOurs && !slices.ContainsFunc(scopes, func(s *schema) bool { return s.has(key) }) {
				t.Errorf("%s: there is no setting %s", span.where, key)
			}
		}
		for _, c := range callsIn(t, p) {
			if c.words[0] != "--set" && !slices.Contains(c.words, "manifests/chart") {
				continue
			}
			for i, word := range c.words[1:] {
				if key, _, _ := strings.Cut(word, "="); c.words[i] == "--set" && !values.has(key) {
					t.Errorf("%s: the chart has no value %s", c.where, key)
				}
			}
		}
	}
}

func TestTerraformParses(t *testing.T) {
	var files []snippet
	for _, path := range filesNamed(t, ".tf") {
		files = append(files, snippet{string(readFile(t, path)), path})
	}
	for _, p := range readPages(t) {
		files = append(files, p.blocks["hcl"]...)
	}
	for _, file := range files {
		_, problems := hclsyntax.ParseConfig([]byte(file.text), file.where, hcl.InitialPos)
		assert.Empty(t, problems)
	}
}
