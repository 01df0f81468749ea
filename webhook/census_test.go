package webhook

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodewake/nodewake/internal/routing"
)

func repeated(item string, count int) string { return strings.Repeat(item+",", count-1) + item }

// The fields are taken from the view, so that one which is added there must be counted too.
func TestEveryPartOfAPodThatCanGrowIsCounted(t *testing.T) {
	long := "[" + repeated("{}", maxItems+2) + "]"
	for part := range reflect.TypeFor[podView]().Fields() {
		for field := range part.Type.Fields() {
			if field.Type.Kind() == reflect.String || field.Type == reflect.TypeFor[*string]() || field.Type == reflect.TypeFor[*annotationsView]() {
				continue
			}
			pod := fmt.Sprintf(`{%q:{%q:%s}}`, part.Tag.Get("json"), field.Tag.Get("json"), long)
			assert.ErrorIs(t, checkItems([]byte(reviewOf(pod))), errTooManyItems, field.Name)
		}
	}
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
		assert.Contains(t, response.Warnings[0], "over 10000 items", name)
	}
}

func TestWhatRoutingSkipsIsNotCounted(t *testing.T) {
	env := `"env":[` + repeated(`{"name":"A","value":"1,2"}`, 2*maxItems) + `],"resources"`
	pod := strings.NewReplacer(`"resources"`, env, `"metadata":{`, `"metadata":{"annotations":{"a":"`+repeated("1", 2*maxItems)+`"}`).Replace(gpuPod)
	assert.NotNil(t, admit(t, newTestHandler(t, &routing.Cluster{}), reviewOf(pod)).Patch)
}
