package workload

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"
)

const (
	inputPrefix = "inputs.parameters."
	// maxExpansion bounds the text that parameters add to one value. Parameters that refer to each other could double it at each step.
	maxExpansion = 64 << 10
	// maxItems is how many items of a loop are tried as arguments.
	maxItems = 20
)

// parameters holds the values of Argo's placeholders, by names such as inputs.parameters.gpus.
type parameters map[string]string

var placeholder = regexp.MustCompile(`\{\{[^{}]*\}\}`)

func (p parameters) with(others parameters) parameters {
	merged := parameters{}
	maps.Copy(merged, p)
	maps.Copy(merged, others)
	return merged
}

// declare returns a copy with the parameters of an arguments or inputs block. Their values may use those of the scope.
func (p parameters) declare(prefix string, block fields, scope parameters) parameters {
	declared := parameters{}
	for _, parameter := range block.list("parameters") {
		if parameter["value"] != nil || parameter["default"] != nil {
			declared[prefix+parameter.text("name")] = scope.expand(cmp.Or(parameter.text("value"), parameter.text("default")))
		}
	}
	return p.with(declared)
}

// expand replaces the placeholders that have a value, and leaves the others.
func (p parameters) expand(text string) string {
	if !strings.Contains(text, "{{") {
		return text
	}
	added := 0
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		value, known := p[strings.Trim(found, "{} ")]
		added += len(value)
		if !known || added > maxExpansion {
			return found
		}
		return value
	})
}

// expandAll returns a copy of a JSON value with all its text expanded.
func (p parameters) expandAll(value any) any {
	switch value := value.(type) {
	case string:
		return p.expand(value)
	case []any:
		return expandList(p, value)
	case []fields:
		return expandList(p, value)
	case map[string]any, fields:
		object := map[string]any{}
		for key, child := range asFields(value) {
			object[p.expand(key)] = p.expandAll(child)
		}
		return object
	default:
		return value
	}
}

func expandList[T any](p parameters, items []T) []any {
	expanded := make([]any, len(items))
	for i, item := range items {
		expanded[i] = p.expandAll(item)
	}
	return expanded
}

// itemScopes returns the values of {{item}} that a loop gives to its arguments. A step that is no loop has one empty scope.
func itemScopes(items []any, arguments fields) []parameters {
	if len(items) == 0 || len(items) > maxItems || !strings.Contains(fmt.Sprint(arguments), "item") {
		return []parameters{nil}
	}
	scopes := make([]parameters, len(items))
	for i, item := range items {
		scopes[i] = parameters{"item": fields{"item": item}.text("item")}
		for key := range asFields(item) {
			scopes[i]["item."+key] = asFields(item).text(key)
		}
	}
	return scopes
}

// unresolved returns the first placeholder that is left in a JSON value, or nothing.
func unresolved(value any) string { return placeholder.FindString(fmt.Sprint(value)) }
