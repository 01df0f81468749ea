package catchup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/routing"
)

func TestMissing(t *testing.T) {
	cfg, err := config.Parse([]byte(`pools: [{name: ml, match: [{namespaces: [ml]}], nodeSelector: {usage: ml},
		tolerations: [{key: a, operator: Exists}, {key: b, operator: Exists}]}]`))
	require.NoError(t, err)
	installed := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

	for name, tc := range map[string]struct {
		pod  string
		want []string
	}{
		"made in the second of the install": {`{}`, []string{"a", "b"}},
		"made a second before it":           {`metadata: {creationTimestamp: "2030-01-01T11:59:59Z"}`, nil},
		"has one of them":                   {`spec: {tolerations: [{key: a, operator: Exists}]}`, []string{"b"}},
		"gated":                             {`spec: {schedulingGates: [{name: queue}]}`, []string{"a", "b"}},
		"being deleted":                     {`metadata: {deletionTimestamp: "2030-01-01T13:00:00Z"}`, nil},
		"routed under an earlier config":    {`metadata: {annotations: {nodewake.io/routed-to: old}}`, nil},
		"audited":                           {`metadata: {annotations: {nodewake.io/would-route-to: ml}}`, nil},
		"caught up for another pool":        {`metadata: {annotations: {nodewake.io/caught-up: old}}`, nil},
		"of a DaemonSet":                    {`metadata: {ownerReferences: [{kind: DaemonSet}]}`, nil},
		"whose affinity rules out the pool": {`spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
			{nodeSelectorTerms: [{matchExpressions: [{key: usage, operator: NotIn, values: [ml]}]}]}}}}`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ml", CreationTimestamp: metav1.NewTime(installed)}}
			require.NoError(t, yaml.UnmarshalStrict([]byte(tc.pod), pod))
			_, tolerations := missing(cfg, trim(pod), &routing.Cluster{}, installed)
			var keys []string
			for _, toleration := range tolerations {
				keys = append(keys, toleration.Key)
			}
			assert.Equal(t, tc.want, keys)
		})
	}
}
