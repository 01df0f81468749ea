package explain

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/workload"
)

// File is the objects of one file.
type File struct {
	Name    string
	Objects []*workload.Object
}

// ReadFile reads a YAML or JSON stream.
func ReadFile(name string, r io.Reader) (File, error) {
	objects, err := workload.Decode(r)
	if err == nil && len(objects) == 0 {
		// A guard must not pass because the command before it in a pipe failed.
		err = errors.New("it holds no objects")
	}
	file := File{Name: name, Objects: objects}
	return file, file.wrap(err)
}

func (f File) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("-f %s: %w", f.Name, err)
}

// Manifests collects the subjects of one call, and the objects beside them that bear on their verdicts.
type Manifests struct {
	// Namespace is for objects that name none.
	Namespace string
	// Cluster supplies what the input refers to and lacks. It may be nil.
	Cluster  *Cluster
	Subjects []Subject
	// PassedOver names the custom resources in which no pod was found. Their operators may still start some.
	PassedOver []string
	// Unjudged names the files that have workloads, none of which could be read.
	Unjudged []string

	planned plannedObjects
	byName  map[objectKey]*workload.Object
	scalers map[objectKey]*workload.Scaler
	// referred holds the objects that a workload has taken its pods from.
	referred map[*workload.Object]bool
}

type objectKey struct{ kind, namespace, name string }

// Add adds the objects of the files. They may refer to each other in any order.
func (m *Manifests) Add(files ...File) error {
	roles := map[*workload.Object][]workload.Role{}
	readRoles := func(o *workload.Object) (err error) {
		roles[o], err = m.rolesOf(o)
		return err
	}
	if err := eachObject(files, m.remember); err != nil {
		return err
	}
	if err := eachObject(files, readRoles); err != nil {
		return err
	}
	for _, file := range files {
		first := len(m.Subjects)
		for _, o := range file.Objects {
			// A runtime is judged through the workloads that use it, since they complete its pods.
			// An Argo template is judged in any case, since it can also be submitted by itself.
			if m.referred[o] && o.Group != "argoproj.io" {
				continue
			}
			if len(roles[o]) == 0 && o.MayRunPods() {
				m.PassedOver = append(m.PassedOver, o.String())
			}
			m.addRoles(o, roles[o])
		}
		if added := m.Subjects[first:]; len(added) > 0 && !anyReadable(added) {
			m.Unjudged = append(m.Unjudged, file.Name)
		}
	}
	return nil
}

func anyReadable(subjects []Subject) bool {
	return slices.ContainsFunc(subjects, func(s Subject) bool { return s.unread == "" })
}

func eachObject(files []File, use func(*workload.Object) error) error {
	for _, file := range files {
		for _, o := range file.Objects {
			if err := use(o); err != nil {
				return file.wrap(fmt.Errorf("document %d: %s: %w", o.Document, o, err))
			}
		}
	}
	return nil
}

func (m *Manifests) remember(o *workload.Object) error {
	if m.byName == nil {
		m.byName, m.scalers = map[objectKey]*workload.Object{}, map[objectKey]*workload.Scaler{}
		m.referred = map[*workload.Object]bool{}
	}
	o.Namespace = cmp.Or(o.Namespace, m.Namespace)
	m.byName[keyOf(o.Kind, o.Namespace, o.Name)] = o
	scaler, err := o.Scaler()
	if scaler != nil {
		m.scalers[objectKey{scaler.Kind, o.Namespace, scaler.Name}] = scaler
	}
	return cmp.Or(err, m.planned.add(o))
}

func (m *Manifests) rolesOf(o *workload.Object) ([]workload.Role, error) {
	if scaler := m.scalers[objectKey{o.Kind, o.Namespace, o.Name}]; scaler != nil {
		o = scaler.Scaled(o)
	}
	return o.Roles(func(kind, name string) *workload.Object {
		if found := m.byName[keyOf(kind, o.Namespace, name)]; found != nil {
			m.referred[found] = true
			return found
		}
		return m.Cluster.find(objectKey{kind + "." + o.Group, o.Namespace, name})
	})
}

// keyOf leaves out the namespace for kinds such as ClusterWorkflowTemplate.
func keyOf(kind, namespace, name string) objectKey {
	if strings.HasPrefix(kind, "Cluster") {
		namespace = ""
	}
	return objectKey{kind, namespace, name}
}

func (m *Manifests) addRoles(o *workload.Object, roles []workload.Role) {
	for _, role := range roles {
		pod := &corev1.Pod{ObjectMeta: role.Template.ObjectMeta, Spec: role.Template.Spec}
		pod.Name, pod.Namespace = o.Name, o.Namespace
		subject := Subject{Details: Details{Role: role.Name}, Kind: o.Kind, Pod: pod, source: o, unread: role.Unread}
		if role.Unread == "" {
			admitted, notes := m.Cluster.admission(m.planned.Admission, pod).Apply(pod)
			subject.Pod, subject.Replicas, subject.Notes = admitted, &role.Replicas, slices.Concat(role.Notes, notes)
		}
		for _, claim := range role.Claims {
			claim.Namespace = o.Namespace
			m.planned.volumeClaims = append(m.planned.volumeClaims, claim)
		}
		m.Subjects = append(m.Subjects, subject)
	}
}
