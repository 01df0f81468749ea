package rig

import (
	"fmt"
	"net/http"
	"strconv"
)

// filter is one of the Filters of an Auto Scaling call. Any of its values will do.
type filter struct {
	name   string
	values []string
}

func (r *request) filters() (filters []filter) {
	for i, name := range r.list("Filters.member.%d.Name") {
		filters = append(filters, filter{name, r.list(fmt.Sprintf("Filters.member.%d.Values.member.%%d", i+1))})
	}
	return filters
}

// paginate returns the page that the call asks for, and a NextToken element if there are more.
func paginate[T any](r *request, items []T, pageSize int) (page []T, nextToken []*element) {
	start, _ := strconv.Atoi(r.Params.Get("NextToken"))
	page = items[min(start, len(items)):]
	if len(page) <= pageSize {
		return page, nil
	}
	return page[:pageSize], []*element{leaf("NextToken", fmt.Sprint(start+pageSize))}
}

// result answers an Auto Scaling call.
func (r *request) result(fields ...*element) reply {
	action := r.Params.Get("Action")
	return branch(action+"Response", branch(action+"Result", fields...)).reply()
}

func (r *request) invalid(format string, args ...any) reply {
	code := "ValidationError"
	if r.service == "eks" {
		code = "InvalidParameterException"
	}
	return r.refuse(http.StatusBadRequest, code, format, args...)
}

// broken reports a fault of the rig's own, with a status that is not retried.
func (r *request) broken(err error) reply {
	return r.refuse(http.StatusBadRequest, "RigError", "%v", err)
}
