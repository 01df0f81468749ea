package workload

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/fit"
)

// maxDepth is far beyond the depth of any real object.
const maxDepth = 100

// step is one object on the way from the top of a workload to a pod's spec.
type step struct {
	// key is the field that holds the object, or the list that the object is in.
	key string
	// index is the object's place in that list, or -1.
	index  int
	fields fields
}

// path starts at the workload itself.
type path []step

func (p path) last() step { return p[len(p)-1] }

func (p path) String() string {
	var parts []string
	for _, s := range p[1:] {
		if s.index >= 0 {
			s.key = fmt.Sprintf("%s[%d]", s.key, s.index)
		}
		parts = append(parts, s.key)
	}
	return strings.Join(parts, ".")
}

// shapeSearch finds pods in an object of any kind: a pod's spec is whatever has a list of containers.
type shapeSearch struct {
	pods []path
	// partial are the places that describe a pod, but have no containers.
	partial []path
	tooDeep bool
}

func (s *shapeSearch) visit(p path) {
	here := p.last().fields
	if len(here.list("containers")) > 0 {
		s.pods = append(s.pods, slices.Clone(p))
		return
	}
	if len(p) > maxDepth {
		s.tooDeep = true
		return
	}
	found := len(s.pods) + len(s.partial)
	for _, key := range slices.Sorted(maps.Keys(here)) {
		if key == "metadata" || key == "status" {
			continue
		}
		if child := here.at(key); child != nil {
			s.visit(append(p, step{key, -1, child}))
		}
		for i, item := range here.list(key) {
			s.visit(append(p, step{key, i, item}))
		}
	}
	if found == len(s.pods)+len(s.partial) && describesPod(p) {
		s.partial = append(s.partial, slices.Clone(p))
	}
}

// describesPod reports whether an object without containers asks for a device, or is a template that has lost its containers.
func describesPod(p path) bool {
	here := p.last()
	if here.key == "spec" && len(p) > 2 && strings.HasSuffix(strings.ToLower(p[len(p)-2].key), "template") {
		_, hasKey := here.fields["containers"]
		return hasKey || len(here.fields.only("container", "nodeSelector", "tolerations", "restartPolicy")) > 0
	}
	for name := range asked(here.fields) {
		if name == "gpu" || fit.IsExtended(corev1.ResourceName(name)) {
			return true
		}
	}
	return false
}

func rolesByShape(o *Object) ([]Role, error) {
	var search shapeSearch
	search.visit(path{{index: -1, fields: o.content}})
	if search.tooDeep {
		return nil, fmt.Errorf("its fields are nested deeper than the limit of %d", maxDepth)
	}
	var roles []Role
	names := roleNames(slices.Concat(search.pods, search.partial))
	for i, p := range search.pods {
		role, err := roleAt(p, names[i], o.Name)
		if err != nil {
			return nil, err
		}
		roles = append(roles, role)
	}
	for i, p := range search.partial {
		reason := fmt.Sprintf("%s describes a pod, but has no list of containers", cmp.Or(p.String(), "it"))
		roles = append(roles, Role{Name: names[len(search.pods)+i], Unread: reason})
	}
	return roles, nil
}

// metadata returns that of the pod whose spec is at the end of the path.
func (p path) metadata() fields {
	if p.last().key == "spec" {
		return p[len(p)-2].fields.at("metadata")
	}
	return p.last().fields.at("metadata")
}

func roleAt(p path, name, workload string) (Role, error) {
	replicas, err := replicasAt(p)
	if err != nil {
		return Role{}, roleError(name, err)
	}
	role, err := newRole(name, p.metadata(), p.last().fields, replicas)
	if err != nil || len(p) < 4 {
		return role, err
	}
	// A StatefulSet's first pod stands for all of them. Its claims may be bound to a zone already.
	set := p[len(p)-3].fields
	var counts counter
	first := counts.read(set.at("ordinals"), 0, "start")
	for _, claim := range set.list("volumeClaimTemplates") {
		if err := role.addClaim(claim, fmt.Sprintf("%s-%s-%d", claim.at("metadata").text("name"), workload, first)); err != nil {
			return role, err
		}
	}
	return role, counts.err
}

// roleNames names each pod by the last step that tells something, or by its path where two would get the same name.
func roleNames(paths []path) []string {
	names, uses := make([]string, len(paths)), map[string]int{}
	for i, p := range paths {
		for _, s := range p[1:] {
			names[i] = cmp.Or(s.roleName(), names[i])
		}
		uses[names[i]]++
	}
	for i, p := range paths {
		if uses[names[i]] > 1 {
			names[i] = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(p.String(), "spec."), ".spec"), ".template")
		}
	}
	return names
}

func (s step) roleName() string {
	if s.index >= 0 {
		return cmp.Or(s.fields.text("groupName"), s.fields.text("name"), fmt.Sprintf("%s[%d]", s.key, s.index))
	}
	name := s.key
	for _, suffix := range []string{"Spec", "Template", "Pod", "Group"} {
		name = strings.TrimSuffix(name, suffix)
	}
	if slices.Contains([]string{"spec", "template", "pod", "job", "jobTargetRef", "extra"}, name) {
		return ""
	}
	return name
}
