package webhook

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/sample"
)

// words fills the strings of a random pod. Random letters would never mean anything to routing.
var words = []string{
	"", "a", "a", "gpu", "cpu", "memory", "nvidia.com/gpu", "example.com/usage", corev1.LabelTopologyZone, corev1.LabelHostname,
	"Always", "DoNotSchedule", "Exists", "In", "TCP", "DaemonSet", "ReplicaSet", "cluster-autoscaler",
	routing.FargateScheduler, routing.PoolLabel, corev1.MirrorPodAnnotationKey,
}

// randomPod returns a usual pod in which some fields, of any name, hold random values.
func randomPod(source sample.Source) *corev1.Pod {
	filler := randfill.New().RandSource(randSource{source}).NilChance(0.3).NumElements(1, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(int64(c.Intn(12)), resource.DecimalSI)
		},
		func(n *int32, c randfill.Continue) { *n = int32(c.Intn(6) - 1) },
		func(*intstr.IntOrString, randfill.Continue) {},
		func(*metav1.FieldsV1, randfill.Continue) {},
	)
	pod := source.Pod(sample.Pick(source, "ml", "ml", metav1.NamespaceSystem), "a")
	pod.Labels = map[string]string{"kind": sample.Pick(source, "batch", "batch", "batch", "web")}
	namespace := pod.Namespace
	for _, part := range []any{&pod.Spec.Containers[0], &pod.Spec, &pod.ObjectMeta} {
		for _, field := range reflect.ValueOf(part).Elem().Fields() {
			if source.OneIn(8) {
				filler.Fill(field.Addr().Interface())
				useWords(source, field)
			}
		}
	}
	pod.Namespace = namespace
	return pod
}

type randSource struct{ sample.Source }

func (s randSource) Int63() int64 { return s.Int64() }
func (randSource) Seed(int64)     {}

// useWords replaces every string in a value, including map keys and the values of string types.
func useWords(source sample.Source, value reflect.Value) {
	switch kind := value.Kind(); {
	case !value.CanSet(), value.Type() == reflect.TypeFor[resource.Quantity]():
	case kind == reflect.String:
		value.SetString(sample.Pick(source, words...))
	case kind == reflect.Pointer && !value.IsNil():
		useWords(source, value.Elem())
	case kind == reflect.Slice:
		for i := range value.Len() {
			useWords(source, value.Index(i))
		}
	case kind == reflect.Struct:
		for _, field := range value.Fields() {
			useWords(source, field)
		}
	case kind == reflect.Map && !value.IsNil():
		replaced := reflect.MakeMap(value.Type())
		for range value.Len() {
			key, item := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
			if useWords(source, key); item.Type() == reflect.TypeFor[resource.Quantity]() {
				item.Set(reflect.ValueOf(*resource.NewQuantity(source.Int64N(12), resource.DecimalSI)))
			}
			useWords(source, item)
			replaced.SetMapIndex(key, item)
		}
		value.Set(replaced)
	}
}

func TestThePartialPodGetsTheDecisionOfTheWholePod(t *testing.T) {
	cfg, err := config.Parse([]byte(sample.Pools + `
  - {name: by-priority, match: [{priorityClasses: [a]}]}
  - {name: by-runtime, match: [{runtimeClasses: [a]}]}
  - {name: by-device, match: [{deviceClasses: [a]}]}`))
	require.NoError(t, err)
	cfg.Pools = slices.Concat(cfg.Pools[3:], cfg.Pools[:3])
	source, cluster := sample.New(1), clusterOfWords()
	outcomes, hazards := map[routing.Outcome]bool{}, map[routing.Hazard]bool{}
	for range 4000 {
		encoded, err := json.Marshal(randomPod(source))
		require.NoError(t, err)
		whole := unmarshal[corev1.Pod](t, string(encoded))
		request, err := readRequest([]byte(strings.Replace(reviewOf(string(encoded)), `"ml"`, strconv.Quote(whole.Namespace), 1)))
		require.NoError(t, errors.Join(err, request.unreadable))

		_, want := routing.Admit(cfg, &whole, cluster, time.Now())
		_, got := routing.Admit(cfg, request.pod, cluster, time.Now())
		require.Equal(t, want, got, "routing reads a field that podView lacks: %s", encoded)
		outcomes[want.Outcome], hazards[want.Hazard] = true, true
	}
	assert.Len(t, outcomes, 4, "all but Audited")
	assert.Greater(t, len(hazards), 5, "the pods must reach the checks of a pin: %v", hazards)
}

// clusterOfWords has a small group in one zone for each pool. Claims named "a" are bound in another zone, or ask for a device.
func clusterOfWords() *routing.Cluster {
	inv := &inventory.Inventory{Time: time.Now()}
	for _, usage := range []string{"gpu", "batch"} {
		inv.Entries = append(inv.Entries, inventory.Entry{Name: usage, Ready: usage == "batch", Node: fit.Node{
			Labels: map[string]string{"example.com/usage": usage, "disk": "ssd", corev1.LabelTopologyZone: "us-east-1a"},
			Allocatable: corev1.ResourceList{
				"cpu": resource.MustParse("8"), "memory": resource.MustParse("60Gi"), "ephemeral-storage": resource.MustParse("90Gi"),
				"pods": resource.MustParse("110"), "nvidia.com/gpu": resource.MustParse("8"),
			},
		}})
	}
	devices := resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{
		Requests: []resourcev1.DeviceRequest{{Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "a"}}},
	}}
	elsewhere := metav1.ObjectMeta{Labels: map[string]string{corev1.LabelTopologyZone: "us-east-1b"}}
	return &routing.Cluster{
		Inventory:            func() *inventory.Inventory { return inv },
		VolumeClaims:         named(corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "a"}}),
		Volumes:              named(corev1.PersistentVolume{ObjectMeta: elsewhere}),
		DeviceClaims:         named(resourcev1.ResourceClaim{Spec: devices}),
		DeviceClaimTemplates: named(resourcev1.ResourceClaimTemplate{Spec: resourcev1.ResourceClaimTemplateSpec{Spec: devices}}),
	}
}

// named finds the object under the name "a", and under the name of the claim for an ephemeral volume "a" of pod "a".
func named[T any](object T) routing.Lookup[T] {
	return func(_, name string) *T {
		if name != "a" && name != "a-a" {
			return nil
		}
		return &object
	}
}
