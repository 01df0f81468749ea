package workload

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// maxCalls bounds the calls from one template to another that are followed in a workflow.
const maxCalls = 10000

// argoWalk follows a workflow from its entrypoint, because a step's pod depends on the arguments that it is called with.
type argoWalk struct {
	name      string
	spec      fields
	find      Finder
	templates map[string]fields
	global    parameters

	// active holds the templates on the way to the current one, so that recursion ends.
	active, reached map[string]bool
	calls           int
	roles           []Role
}

// argoCall is one use of a template.
type argoCall struct {
	template fields
	// caller is the steps or DAG template that makes the call, or nil.
	caller    fields
	arguments parameters
	// count is how many copies run at once.
	count int
}

func argoRoles(name string, spec fields, find Finder) ([]Role, error) {
	if reference := spec.at("workflowTemplateRef"); reference != nil && spec["templates"] == nil {
		template := findWorkflowTemplate(reference, find)
		if template == nil {
			return []Role{missingWorkflowTemplate("", reference)}, nil
		}
		arguments := slices.Concat(template.at("arguments").list("parameters"), spec.at("arguments").list("parameters"))
		spec = template.with(spec, fields{"arguments": fields{"parameters": arguments}})
	}
	if len(spec.list("templates")) == 0 {
		return nil, errors.New("it has no templates; check the indentation")
	}
	w := &argoWalk{name: name, spec: spec, find: find, active: map[string]bool{}, reached: map[string]bool{}}
	w.global = parameters{"workflow.name": name}.declare("workflow.parameters.", spec.at("arguments"), nil)
	w.templates = templatesByName(spec)
	if entrypoint := w.templates[spec.text("entrypoint")]; entrypoint != nil {
		arguments := parameters{}.declare(inputPrefix, spec.at("arguments"), w.global)
		if err := w.visit(argoCall{template: entrypoint, arguments: arguments, count: 1}); err != nil {
			return nil, err
		}
	}
	// Exit handlers, and templates that other workflows call, go by their defaults.
	// Those with steps come first, since they give arguments to the others.
	callers := slices.DeleteFunc(slices.Clone(spec.list("templates")), func(t fields) bool { return len(stepsOf(t)) == 0 })
	for _, template := range slices.Concat(callers, spec.list("templates")) {
		if !w.reached[template.text("name")] {
			if err := w.visit(argoCall{template: template, count: 1}); err != nil {
				return nil, err
			}
		}
	}
	return w.roles, nil
}

func templatesByName(spec fields) map[string]fields {
	templates := map[string]fields{}
	for _, template := range spec.list("templates") {
		templates[template.text("name")] = template
	}
	return templates
}

func findWorkflowTemplate(reference fields, find Finder) fields {
	if template := find(workflowTemplateKind(reference), reference.text("name")); template != nil {
		return template.content.at("spec")
	}
	return nil
}

func workflowTemplateKind(reference fields) string {
	if reference.text("clusterScope") == "true" {
		return "ClusterWorkflowTemplate"
	}
	return "WorkflowTemplate"
}

func missingWorkflowTemplate(role string, reference fields) Role {
	return describedElsewhere(role, workflowTemplateKind(reference), reference.text("name"))
}

func (w *argoWalk) visit(call argoCall) error {
	name := call.template.text("name")
	w.calls++
	if w.calls > maxCalls {
		return fmt.Errorf("its templates call each other more often than the limit of %d", maxCalls)
	}
	if w.active[name] {
		return nil
	}
	w.active[name], w.reached[name] = true, true
	defer delete(w.active, name)

	scope := w.global.declare(inputPrefix, call.template.at("inputs"), w.global).with(call.arguments)
	for _, step := range stepsOf(call.template) {
		if err := w.visitStep(call, step, scope); err != nil {
			return err
		}
	}
	roles, err := w.podRoles(call, scope)
	for _, role := range roles {
		w.add(role)
	}
	return err
}

func stepsOf(template fields) []fields {
	steps := template.at("dag").list("tasks")
	groups, _ := template["steps"].([]any)
	for _, group := range groups {
		steps = append(steps, fields{"group": group}.list("group")...)
	}
	return steps
}

func (w *argoWalk) visitStep(from argoCall, step fields, scope parameters) error {
	template := w.templates[scope.expand(step.text("template"))]
	if inline := step.at("inline"); inline != nil {
		template = inline.with(step.only("name"))
	}
	if reference := step.at("templateRef"); reference != nil {
		library := templatesByName(findWorkflowTemplate(reference, w.find))
		called := library[reference.text("template")]
		if called == nil {
			w.add(missingWorkflowTemplate(step.text("name"), reference))
			return nil
		}
		// The steps of that template call the other templates of its own WorkflowTemplate.
		defer func(own map[string]fields) { w.templates = own }(w.templates)
		w.templates = library
		template = called.with(fields{"name": reference.text("name") + "/" + reference.text("template")})
	}
	if template == nil {
		return nil
	}
	// A count that is only known at run time counts as one.
	var lenient counter
	items, _ := step["withItems"].([]any)
	count := cmp.Or(len(items), lenient.read(fields{"count": scope.expand(step.at("withSequence").text("count"))}, 1, "count"))
	count = min(count, cmp.Or(lenient.read(from.template, 0, "parallelism"), maxCount))
	count = min(exactly(count).times(exactly(from.count)).Count, cmp.Or(lenient.read(w.spec, 0, "parallelism"), maxCount))
	for _, item := range itemScopes(items, step.at("arguments")) {
		arguments := parameters{}.declare(inputPrefix, step.at("arguments"), scope.with(item))
		if err := w.visit(argoCall{template: template, caller: from.template, arguments: arguments, count: count}); err != nil {
			return err
		}
	}
	return nil
}

// add keeps one role for the calls of a template that give the same pod, and numbers the others.
func (w *argoWalk) add(role Role) {
	name, variant := role.Name, 1
	for i := range w.roles {
		known := &w.roles[i]
		if known.Name != role.Name {
			continue
		}
		if known.Unread == role.Unread && reflect.DeepEqual(known.Template.Spec, role.Template.Spec) {
			known.Replicas.Count = max(known.Replicas.Count, role.Replicas.Count)
			known.Replicas.Max = max(known.Replicas.Max, role.Replicas.Max)
			return
		}
		variant++
		role.Name = fmt.Sprintf("%s#%d", name, variant)
	}
	w.roles = append(w.roles, role)
}
