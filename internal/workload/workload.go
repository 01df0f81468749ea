// Package workload finds the pods that Kubernetes objects would run. It does no I/O of its own.
package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Object is a Kubernetes object of any kind.
type Object struct {
	schema.GroupKind

	// Name is the object's generateName if it has no name.
	Name      string
	Namespace string
	// Document is the object's place in its file, from 1.
	Document int

	content fields
}

// NewObject wraps an object that was decoded from JSON.
func NewObject(content map[string]any) (*Object, error) {
	f := fields(content)
	if f.text("apiVersion") == "" || f.text("kind") == "" {
		return nil, errors.New("not a Kubernetes object: it needs apiVersion and kind")
	}
	metadata := f.at("metadata")
	return &Object{
		GroupKind: schema.FromAPIVersionAndKind(f.text("apiVersion"), f.text("kind")).GroupKind(),
		Name:      cmp.Or(metadata.text("name"), metadata.text("generateName")),
		Namespace: metadata.text("namespace"),
		content:   f,
	}, nil
}

// String returns the kind and the name.
func (o *Object) String() string { return strings.TrimSpace(o.Kind + " " + o.Name) }

// Into decodes the object into one of Kubernetes' types.
func (o *Object) Into(typed any) error { return o.content.into(typed) }

// Role is one kind of pod in a workload.
type Role struct {
	// Name is empty if the workload has one kind of pod and does not name it.
	Name     string
	Template corev1.PodTemplateSpec
	Replicas Replicas
	// Claims are the volume claims that the workload's controller creates for the first pod.
	Claims []*corev1.PersistentVolumeClaim
	// Notes say what may be missing from the template.
	Notes []string
	// Unread says why the role's pod cannot be known. Only Name is then set beside it.
	Unread string
}

// describedElsewhere is a role whose pod is in an object that was not found.
func describedElsewhere(role, kind, name string) Role {
	return Role{Name: role, Unread: fmt.Sprintf("its pods are described by %s %s, which was not found", kind, name)}
}

// Replicas counts the pods of a role that run at the same time.
type Replicas struct {
	// Count is what the workload asks for at the start.
	Count int `json:"count"`
	// Min is the least that it can do with. It is 0 for pods that can wait for each other to finish.
	Min int `json:"min"`
	// Max is what it may grow to by itself.
	Max int `json:"max"`
}

func exactly(count int) Replicas { return Replicas{Count: count, Min: count, Max: count} }

func (r Replicas) times(other Replicas) Replicas {
	product := func(a, b int) int { return int(min(int64(a)*int64(b), maxCount)) }
	return Replicas{Count: product(r.Count, other.Count), Min: product(r.Min, other.Min), Max: product(r.Max, other.Max)}
}

// Finder returns an object that a workload refers to, or nil.
type Finder func(kind, name string) *Object

// Roles returns the kinds of pod that the object runs. An error means that the object is not valid.
func (o *Object) Roles(find Finder) ([]Role, error) {
	spec := o.content.at("spec")
	switch o.GroupKind.String() {
	case "Workflow.argoproj.io", "WorkflowTemplate.argoproj.io", "ClusterWorkflowTemplate.argoproj.io":
		// A running workflow keeps a copy of the template that it refers to.
		return argoRoles(o.Name, o.content.at("status", "storedWorkflowTemplateSpec").with(spec), find)
	case "CronWorkflow.argoproj.io":
		return argoRoles(o.Name, spec.at("workflowSpec"), find)
	case "InferenceService.serving.kserve.io":
		return kserveRoles(o.content, find)
	case "SparkApplication.sparkoperator.k8s.io":
		return sparkRoles(spec)
	case "ScheduledSparkApplication.sparkoperator.k8s.io":
		return sparkRoles(spec.at("template"))
	case "TrainJob.trainer.kubeflow.org":
		return trainJobRoles(spec, find)
	}
	if o.Kind == "DaemonSet" || o.Kind == "ControllerRevision" || o.isPolicy() {
		return nil, nil
	}
	if path, ok := podSpecPaths[o.GroupKind.String()]; ok && len(o.content.at(path...).list("containers")) == 0 {
		return nil, errors.New("its pod has no containers; check the indentation")
	}
	return rolesByShape(o)
}

// podSpecPaths is for the built-in kinds, where a pod in any other place is a mistake.
var podSpecPaths = map[string][]string{
	"Pod":                   {"spec"},
	"ReplicationController": {"spec", "template", "spec"},
	"Deployment.apps":       {"spec", "template", "spec"},
	"ReplicaSet.apps":       {"spec", "template", "spec"},
	"StatefulSet.apps":      {"spec", "template", "spec"},
	"Job.batch":             {"spec", "template", "spec"},
	"CronJob.batch":         {"spec", "jobTemplate", "spec", "template", "spec"},
}

// isPolicy reports whether the object describes other objects. Its patterns can look like pods.
func (o *Object) isPolicy() bool {
	return slices.ContainsFunc([]string{"apiextensions.k8s.io", "kyverno.io", "gatekeeper.sh"}, func(group string) bool {
		return strings.HasSuffix("."+o.Group, "."+group)
	})
}

// MayRunPods reports whether an operator could start pods for the object even though it has no roles.
func (o *Object) MayRunPods() bool {
	return !scheme.Scheme.IsGroupRegistered(o.Group) && !o.isPolicy()
}

func roleError(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}
