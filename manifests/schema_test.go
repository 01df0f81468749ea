package manifests

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodewake/nodewake/internal/config"
)

// valuesSchema is the source of chart/values.schema.json.
func valuesSchema() schema {
	image := object(fields{"repository": matching(`\S+`), "tag": matching(`(\w[\w.-]{0,127})?`), "digest": matching(`(sha256:[0-9a-f]{64})?`)})
	port := schema{Type: "integer", Minimum: new(1024), Maximum: new(65535)}
	labels := typed[map[string]string]()
	monitor := object(fields{"enabled": typed[bool](), "labels": labels})
	anyObjects := schema{Type: "array", Items: &schema{Type: "object"}}

	component := fields{
		"enabled":   typed[bool](),
		"replicas":  {Type: "integer", Minimum: new(0)},
		"resources": typed[corev1.ResourceRequirements](),
	}
	withAWS := with(component, fields{"roleArn": matching(`(arn:aws[a-z-]*:iam::[0-9]{12}:role/\S+)?`), "env": anyObjects})
	loop := with(withAWS, fields{"interval": matching(`([1-9][0-9]*[hms])+`)})

	values := object(fields{
		"cluster":          matching(`[0-9A-Za-z][0-9A-Za-z_-]{0,99}`),
		"region":           matching(`[a-z]+(-[a-z]+)+-[0-9]+`),
		"mode":             typed[config.Mode](),
		"config":           configSchema(),
		"image":            image,
		"imagePullSecrets": typed[[]corev1.LocalObjectReference](),
		"log":              object(fields{"format": oneOf("json", "text"), "level": oneOf("debug", "info", "warn", "error")}),
		"webhook": object(with(component, fields{
			"hostNetwork": typed[bool](), "port": port, "metricsPort": port,
			"certs":  oneOf("self-signed", "cert-manager"),
			"issuer": object(fields{"name": matching(`[a-z0-9.-]*`), "kind": matching(`\w+`), "group": matching(`[a-z0-9.-]+`)}),
		})),
		"sync":      object(loop),
		"provision": object(with(loop, fields{"prune": typed[bool](), "nodeGroupQuota": {Type: "integer", Minimum: new(1)}})),
		"autoscaler": object(with(withAWS, fields{
			"image": image, "expander": matching(`[a-z-]+(,[a-z-]+)*`), "balancingLabel": matching(`[\w./-]*`),
			"leaseNamespace": matching(`[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?`),
			"extraArgs":      {Type: "array", Items: new(matching(`--.+`))},
		})),
		"serviceMonitor":    monitor,
		"alerts":            monitor,
		"podLabels":         labels,
		"podAnnotations":    labels,
		"priorityClassName": typed[string](),
		"nodeSelector":      labels,
		"tolerations":       typed[[]corev1.Toleration](),
		"affinity":          {Type: "object"},
		"global":            {Type: "object"}, // Helm adds it to a subchart's values.
	})
	values.Dialect, values.Required = "http://json-schema.org/draft-07/schema#", []string{"cluster", "region", "mode", "config"}
	return values
}

// configSchema refuses the usual mistakes at install time. Otherwise Helm would succeed, and the pods would not start.
func configSchema() schema {
	oneOrMany := func(pattern string) schema {
		list := schema{Type: "array", Items: new(matching(pattern)), MinItems: 1, UniqueItems: true}
		return schema{AnyOf: []schema{matching("(" + pattern + ")?"), list}}
	}
	all := typed[config.Config]()
	pool := all.Properties["pools"].Items
	pool.Dependencies = map[string][]string{"idleTimeout": {"nodeSelector"}}

	provision := pool.Properties["provision"].Properties
	provision["instanceFamily"] = oneOrMany(`[a-z][a-z0-9]*(-[a-z0-9]+)?`)
	provision["capacityType"] = oneOrMany(`(SPOT|ON_DEMAND)`)

	preference := pool.Properties["prefer"].Items
	preference.MinProperties = 1
	*preference.Properties["instanceTypes"].Items = matching(`[^A-Z ,]*[.*?][^A-Z ,]*`)
	*preference.Properties["groups"].Items = matching(`[^ ,]+`)
	for name, list := range preference.Properties {
		list.MinItems = 1
		preference.Properties[name] = list
	}
	return all
}

func TestValuesSchemaIsCurrent(t *testing.T) {
	text, err := json.MarshalIndent(valuesSchema(), "", "  ")
	require.NoError(t, err)
	assertCurrent(t, "chart/values.schema.json", string(text)+"\n")
}

type schema struct {
	Dialect    string   `json:"$schema,omitempty"`
	Type       string   `json:"type,omitempty"`
	AnyOf      []schema `json:"anyOf,omitempty"`
	Enum       []string `json:"enum,omitempty"`
	Pattern    string   `json:"pattern,omitempty"`
	Minimum    *int     `json:"minimum,omitempty"`
	Maximum    *int     `json:"maximum,omitempty"`
	Items      *schema  `json:"items,omitempty"`
	Required   []string `json:"required,omitempty"`
	Others     any      `json:"additionalProperties,omitempty"` // false or a schema
	Properties fields   `json:"properties,omitempty"`

	MinItems      int                 `json:"minItems,omitempty"`
	UniqueItems   bool                `json:"uniqueItems,omitempty"`
	MinProperties int                 `json:"minProperties,omitempty"`
	Dependencies  map[string][]string `json:"dependencies,omitempty"`
}

type fields map[string]schema

func with(base, more fields) fields {
	all := maps.Clone(base)
	maps.Copy(all, more)
	return all
}

func object(properties fields) schema {
	return schema{Type: "object", Others: false, Properties: properties}
}
func matching(pattern string) schema { return schema{Type: "string", Pattern: "^" + pattern + "$"} }

func oneOf[T ~string](values ...T) (s schema) {
	for _, value := range values {
		s.Enum = append(s.Enum, string(value))
	}
	return s
}

func typed[T any]() schema { return schemaOf(reflect.TypeFor[T]()) }

func schemaOf(t reflect.Type) schema {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return schema{AnyOf: []schema{{Type: "number"}, matching(`[0-9.]+([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]+)?`)}}
	case reflect.TypeFor[config.OneOrMany]():
		return schema{AnyOf: []schema{typed[string](), typed[[]string]()}}
	case reflect.TypeFor[config.Mode]():
		return oneOf(config.Enforce, config.Audit)
	case reflect.TypeFor[config.Placement]():
		return oneOf(config.Required, config.Preferred)
	case reflect.TypeFor[config.CapacityType]():
		return oneOf(config.Spot, config.OnDemand, config.CapacityBlock)
	case reflect.TypeFor[config.Duration]():
		// The first part that is not zero must make a second.
		const aSecond = `0*([1-9][0-9]*(\.[0-9]+)?[hms]|\.0?[1-9][0-9]*[hm]|[1-9][0-9]{3,}ms)`
		return matching(`((0+[hm])*` + aSecond + `([0-9]+(\.[0-9]+)?(h|m|s|ms))*)?`)
	case reflect.TypeFor[config.FailurePolicy]():
		return oneOf(config.Ignore, config.Fail)
	case reflect.TypeFor[corev1.TaintEffect]():
		return oneOf("", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.String:
		return schema{Type: "string"}
	case reflect.Bool:
		return schema{Type: "boolean"}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return schema{Type: "integer"}
	case reflect.Slice:
		return schema{Type: "array", Items: new(schemaOf(t.Elem()))}
	case reflect.Map:
		return schema{Type: "object", Others: schemaOf(t.Elem())}
	case reflect.Struct:
		properties := fields{}
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				properties[name] = schemaOf(field.Type)
			}
		}
		return object(properties)
	default:
		panic("no schema for " + t.String())
	}
}
