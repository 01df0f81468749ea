package webhook

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/routing"
)

func repeated(item string, count int) string { return strings.Repeat(item+",", count-1) + item }

func TestNoUncountedFieldIsDecoded(t *testing.T) {
	var check func(reflect.Type)
	check = func(decoded reflect.Type) {
		switch kind := decoded.Kind(); {
		case decoded == reflect.TypeFor[quantity](), reflect.PointerTo(decoded).Implements(reflect.TypeFor[json.Unmarshaler]()):
		case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
			check(decoded.Elem())
		case kind == reflect.Struct:
			for field := range decoded.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				assert.NotContains(t, uncountedFields, name, "in %s", decoded)
				check(field.Type)
			}
		}
	}
	check(reflect.TypeFor[podView]())
}

func TestAPodOfTooManyItemsIsAdmittedWithAWarning(t *testing.T) {
	h := newTestHandler(t, &routing.Cluster{})
	for name, fields := range map[string]string{
		"resources":               `"initContainers":[{"resources":{"limits":{` + repeated(`"a":1`, maxItems+1) + `}}}]`,
		"spread over fields":      `"tolerations":[` + repeated("{}", maxItems/2+1) + `],"volumes":[` + repeated("{}", maxItems/2+1) + `]`,
		"hidden by a shorter one": `"initContainers":[` + repeated("{}", maxItems+1) + `],"initContainers":[]`,
		"a key that is repeated":  repeated(`"nodeSelector":{"a":""}`, maxItems+1),
	} {
		response := admit(t, h, reviewOf(strings.Replace(gpuPod, `"spec":{`, `"spec":{`+fields+",", 1)))
		assert.Nil(t, response.Patch, name)
		require.Len(t, response.Warnings, 1, name)
		assert.Contains(t, response.Warnings[0], "over 20000 fields", name)
	}
}

func TestWhatRoutingSkipsIsNotCounted(t *testing.T) {
	env := `"env":[` + repeated(`{"name":"A","value":"1,2"}`, 2*maxItems) + `],"resources"`
	annotations := `"metadata":{"annotations":{"a":"` + repeated("1", 2*maxItems) + `"}`
	pod := strings.NewReplacer(`"resources"`, env, `"metadata":{`, annotations).Replace(gpuPod)
	assert.NotNil(t, admit(t, newTestHandler(t, &routing.Cluster{}), reviewOf(pod)).Patch)
}
