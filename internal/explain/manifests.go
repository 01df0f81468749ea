package explain

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/routing"
)

const maxFileSize = 64 << 20

// Manifests is what has been read from files.
type Manifests struct {
	// Namespace is for objects that name none.
	Namespace string
	Subjects  []Subject

	namespaces           []*corev1.Namespace
	volumeClaims         []*corev1.PersistentVolumeClaim
	deviceClaims         []*resourcev1.ResourceClaim
	deviceClaimTemplates []*resourcev1.ResourceClaimTemplate
}

// Read adds the objects of a YAML or JSON stream. Kinds that neither run pods nor bear on routing are passed over.
func (m *Manifests) Read(r io.Reader) error {
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(r, maxFileSize+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return err
	}
	if len(data) > maxFileSize {
		return errors.New("larger than the limit of 64 MiB")
	}
	// The decoder finds the next document only after a line feed, and would silently stop at the first.
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(lines), 4096)
	for number, empty := 1, true; ; number++ {
		var document json.RawMessage
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && empty:
			// A guard must not pass because the command before it in a pipe failed.
			return errors.New("it holds no objects")
		case errors.Is(err, io.EOF):
			return nil
		}
		if err == nil && len(document) > 0 && string(document) != "null" {
			empty, err = false, m.add(document, metav1.TypeMeta{})
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
	}
}

// add takes one object. The items of a typed list leave out their kind, which implied then gives.
func (m *Manifests) add(document []byte, implied metav1.TypeMeta) error {
	head := struct {
		metav1.TypeMeta `json:",inline"`
		Metadata        struct {
			Name string `json:"name"`
		} `json:"metadata"`
	}{TypeMeta: implied}
	if err := kjson.Unmarshal(document, &head); err != nil || head.Kind == "" || head.APIVersion == "" {
		return errors.New("not a Kubernetes object: it needs apiVersion, kind and, if it has a name, one that is text")
	}
	if err := m.addKind(document, head.TypeMeta); err != nil {
		return fmt.Errorf("%s: %w", strings.TrimSpace(head.Kind+" "+head.Metadata.Name), err)
	}
	return nil
}

func (m *Manifests) addKind(document []byte, kind metav1.TypeMeta) error {
	switch kind.GroupVersionKind().GroupKind().String() {
	case "Pod":
		return decode(document, func(o *corev1.Pod) error {
			return m.addPod(kind.Kind, o, corev1.PodTemplateSpec{ObjectMeta: o.ObjectMeta, Spec: o.Spec})
		})
	case "Deployment.apps":
		return decode(document, func(o *appsv1.Deployment) error { return m.addPod(kind.Kind, o, o.Spec.Template) })
	case "StatefulSet.apps":
		return decode(document, func(o *appsv1.StatefulSet) error { return m.addPod(kind.Kind, o, m.firstReplica(o)) })
	case "Job.batch":
		return decode(document, func(o *batchv1.Job) error { return m.addPod(kind.Kind, o, o.Spec.Template) })
	case "CronJob.batch":
		return decode(document, func(o *batchv1.CronJob) error { return m.addPod(kind.Kind, o, o.Spec.JobTemplate.Spec.Template) })
	case "Namespace":
		return decode(document, func(o *corev1.Namespace) error {
			metav1.SetMetaDataLabel(&o.ObjectMeta, corev1.LabelMetadataName, o.Name)
			m.namespaces = append(m.namespaces, o)
			return nil
		})
	case "PersistentVolumeClaim":
		return decode(document, func(o *corev1.PersistentVolumeClaim) error {
			o.Namespace, m.volumeClaims = cmp.Or(o.Namespace, m.Namespace), append(m.volumeClaims, o)
			return nil
		})
	case "ResourceClaim.resource.k8s.io":
		return decode(document, func(o *resourcev1.ResourceClaim) error {
			o.Namespace, m.deviceClaims = cmp.Or(o.Namespace, m.Namespace), append(m.deviceClaims, o)
			return nil
		})
	case "ResourceClaimTemplate.resource.k8s.io":
		return decode(document, func(o *resourcev1.ResourceClaimTemplate) error {
			o.Namespace, m.deviceClaimTemplates = cmp.Or(o.Namespace, m.Namespace), append(m.deviceClaimTemplates, o)
			return nil
		})
	}
	itemKind, isList := strings.CutSuffix(kind.Kind, "List")
	if !isList {
		return nil
	}
	var list metav1.List
	if err := kjson.Unmarshal(document, &list); err != nil {
		return err
	}
	for _, item := range list.Items {
		if err := m.add(item.Raw, metav1.TypeMeta{APIVersion: kind.APIVersion, Kind: itemKind}); err != nil {
			return err
		}
	}
	return nil
}

func decode[T any](document []byte, use func(*T) error) error {
	if err := checkQuantities(document); err != nil {
		return err
	}
	object := new(T)
	if err := kjson.Unmarshal(document, object); err != nil {
		return err
	}
	return use(object)
}

func (m *Manifests) addPod(kind string, owner metav1.Object, template corev1.PodTemplateSpec) error {
	if len(template.Spec.Containers) == 0 {
		return errors.New("its pod has no containers; check the indentation")
	}
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Namespace = cmp.Or(owner.GetName(), owner.GetGenerateName()), cmp.Or(owner.GetNamespace(), m.Namespace)
	m.Subjects = append(m.Subjects, Subject{Kind: kind, Pod: fit.TolerateOwnDevices(pod)})
	return nil
}

// firstReplica mounts the claims of a StatefulSet's first pod, which may be bound to a zone already.
func (m *Manifests) firstReplica(set *appsv1.StatefulSet) corev1.PodTemplateSpec {
	template := set.Spec.Template
	for _, claim := range set.Spec.VolumeClaimTemplates {
		volume := corev1.Volume{Name: claim.Name}
		claim.Namespace, claim.Name = cmp.Or(set.Namespace, m.Namespace), fmt.Sprintf("%s-%s-0", claim.Name, set.Name)
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
		template.Spec.Volumes, m.volumeClaims = append(template.Spec.Volumes, volume), append(m.volumeClaims, &claim)
	}
	return template
}

// Over returns the cluster as it will be once the manifests' namespaces and claims are applied.
func (m *Manifests) Over(cluster routing.Cluster) routing.Cluster {
	cluster.Namespaces = before(m.namespaces, cluster.Namespaces)
	cluster.DeviceClaims = before(m.deviceClaims, cluster.DeviceClaims)
	cluster.DeviceClaimTemplates = before(m.deviceClaimTemplates, cluster.DeviceClaimTemplates)
	// A claim that exists already keeps its volume.
	if live, planned := cluster.VolumeClaims, kube.Index(m.volumeClaims); live != nil {
		cluster.VolumeClaims = func(namespace, name string) *corev1.PersistentVolumeClaim {
			return cmp.Or(live(namespace, name), planned(namespace, name))
		}
	}
	return cluster
}

func before[T any](objects []*T, live routing.Lookup[T]) routing.Lookup[T] {
	find := kube.Index(objects)
	return func(namespace, name string) *T {
		if object := find(namespace, name); object != nil || live == nil {
			return object
		}
		return live(namespace, name)
	}
}
