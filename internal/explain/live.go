package explain

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/fit"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/steering"
	"github.com/nodewake/nodewake/internal/workload"
)

// AddPending adds the pending pods that match a label selector. The empty namespace means all.
func (m *Manifests) AddPending(namespace, selector string) error {
	pods, err := kube.Pods.In(namespace).Where("status.phase=Pending").Labelled(selector).List(m.Cluster.ctx, m.Cluster.client)
	for _, pod := range slices.DeleteFunc(pods, steering.IsStandIn) {
		m.Subjects = append(m.Subjects, Subject{Kind: "Pod", Pod: pod, Live: true, foldable: true})
	}
	return err
}

// AddNamed adds what an argument names: POD, NAMESPACE/POD, or KIND/NAME as kubectl takes it.
func (m *Manifests) AddNamed(argument string) error {
	podOnly := strings.HasPrefix(argument, "pod/")
	prefix, name, qualified := strings.Cut(strings.TrimPrefix(argument, "pod/"), "/")
	if !qualified {
		return m.addPod(m.Namespace, prefix)
	}
	// A namespace can have the name of a kind, such as jobs. Its pod comes first.
	podErr := m.addPod(prefix, name)
	if podOnly || !apierrors.IsNotFound(podErr) && !apierrors.IsForbidden(podErr) {
		return podErr
	}
	switch err := m.addWorkload(prefix, name); {
	case meta.IsNoMatchError(err):
		return fmt.Errorf("%w, and the cluster has no kind %q", podErr, prefix)
	case err != nil:
		return fmt.Errorf("%s in namespace %s: %w", argument, m.Namespace, err)
	default:
		return nil
	}
}

func (m *Manifests) addPod(namespace, name string) error {
	pod, err := kube.Pods.Get(m.Cluster.ctx, m.Cluster.client, namespace, name)
	if err != nil {
		return fmt.Errorf("namespace %s: %w", namespace, err)
	}
	m.Subjects = append(m.Subjects, Subject{Kind: "Pod", Pod: pod, Live: true})
	return nil
}

// addWorkload adds the pods that a live workload has, and the template of each role that has none.
func (m *Manifests) addWorkload(kind, name string) error {
	object, live, err := m.Cluster.get(objectKey{kind, m.Namespace, name})
	if err != nil {
		return err
	}
	if object.GroupKind.String() == "Pod" {
		return m.addPod(m.Namespace, name)
	}
	object.Namespace = cmp.Or(object.Namespace, m.Namespace)
	pods, err := m.Cluster.podsOf(live, object.Namespace)
	if err != nil {
		return err
	}
	roles, err := m.rolesOf(object)
	if err != nil {
		return err
	}
	if len(pods)+len(roles) == 0 {
		return errors.New("it has no pods, and no pod template was found in it")
	}
	hasPod := map[string]bool{}
	for _, pod := range pods {
		subject := Subject{Details: Details{Workload: object.Kind + "/" + name}, Kind: "Pod", Pod: pod, Live: true, foldable: true}
		if at := slices.IndexFunc(roles, func(role workload.Role) bool { return len(roles) == 1 || madeFrom(pod, &role.Template) }); at >= 0 {
			subject.Role, hasPod[roles[at].Name] = roles[at].Name, true
		}
		m.Subjects = append(m.Subjects, subject)
	}
	m.addRoles(object, slices.DeleteFunc(roles, func(role workload.Role) bool { return hasPod[role.Name] }))
	return nil
}

// madeFrom reports whether the pod has all that the template asks for. Controllers and webhooks add more.
func madeFrom(pod *corev1.Pod, template *corev1.PodTemplateSpec) bool {
	if len(template.Spec.Containers) == 0 || !labels.SelectorFromValidatedSet(template.Labels).Matches(labels.Set(pod.Labels)) ||
		!labels.SelectorFromValidatedSet(template.Spec.NodeSelector).Matches(labels.Set(pod.Spec.NodeSelector)) {
		return false
	}
	want := template.Spec.Containers[0]
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return (want.Name == "" || want.Name == c.Name) && asksFor(&c, &want)
	})
}

// asksFor reports whether a container has the requests of the template's, and no other devices.
func asksFor(container, template *corev1.Container) bool {
	requests := func(c *corev1.Container) fit.Requests {
		return fit.RequestsOf(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: c.Resources}}}})
	}
	have, want := requests(container), requests(template)
	maps.DeleteFunc(have, func(name corev1.ResourceName, _ resource.Quantity) bool {
		_, wanted := want[name]
		return !wanted && !fit.IsExtended(name)
	})
	return maps.EqualFunc(have, want, resource.Quantity.Equal)
}
