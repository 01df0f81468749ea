package rig

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// request is a call on its way through the proxy.
type request struct {
	Call
	http            *http.Request
	service, region string
	// quota is the most node groups that the caller may have; 0 is any number.
	quota int
}

type reply struct {
	status    int
	errorType string
	body      []byte
}

func (r reply) ok() bool { return r.status == http.StatusOK }

var (
	credentialScope = regexp.MustCompile(`Credential=[^/]*/\d+/([^/]+)/([^/]+)/`)
	eksPath         = regexp.MustCompile(`^/clusters/[^/]+(?:/node-groups/([^/]+))?`)
	eksTagsPath     = regexp.MustCompile(`^/tags/arn:.*:nodegroup/[^/]+/([^/]+)/[^/]+$`)
	eksActions      = map[string]string{
		"POST /clusters":             "CreateCluster",
		"GET /clusters":              "ListClusters",
		"GET {cluster}":              "DescribeCluster",
		"GET {cluster}/node-groups":  "ListNodegroups",
		"POST {cluster}/node-groups": "CreateNodegroup",
		"GET {group}":                "DescribeNodegroup",
		"DELETE {group}":             "DeleteNodegroup",
		"POST {group}/update-config": "UpdateNodegroupConfig",
		"POST {group}/tags":          "TagResource",

		"GET {cluster}/fargate-profiles": "ListFargateProfiles",
	}
)

func readRequest(in *http.Request) (*request, error) {
	scope := credentialScope.FindStringSubmatch(in.Header.Get("Authorization"))
	if scope == nil {
		return nil, errors.New("the request is not signed")
	}
	body, err := io.ReadAll(in.Body)
	if err != nil {
		return nil, err
	}
	r := &request{Call: Call{Body: body}, http: in, region: scope[1], service: scope[2]}
	if r.service == "eks" {
		return r, r.readREST()
	}
	if _, operation, isJSON := strings.Cut(in.Header.Get("X-Amz-Target"), "."); isJSON {
		r.Action = r.service + ":" + operation
		return r, nil
	}
	return r, r.readQuery()
}

func (r *request) readREST() error {
	route := r.http.URL.Path
	if match := eksPath.FindStringSubmatch(route); match != nil {
		route = "{cluster}" + route[len(match[0]):]
		if match[1] != "" {
			route, r.NodeGroups = strings.Replace(route, "cluster", "group", 1), []string{match[1]}
		}
	}
	if match := eksTagsPath.FindStringSubmatch(route); match != nil {
		route, r.NodeGroups = "{group}/tags", []string{match[1]}
	}
	action, known := eksActions[r.http.Method+" "+route]
	if !known {
		return fmt.Errorf("the rig does not know the EKS call %s %s", r.http.Method, route)
	}
	r.Action, r.Params = "eks:"+action, r.http.URL.Query()
	if action != "CreateNodegroup" && action != "TagResource" {
		return nil
	}
	var input struct {
		NodegroupName string
		Tags          map[string]string
	}
	err := json.Unmarshal(r.Body, &input)
	if r.Tags = input.Tags; action == "CreateNodegroup" {
		r.NodeGroups = []string{input.NodegroupName}
	}
	return err
}

func (r *request) readQuery() (err error) {
	if r.Params, err = url.ParseQuery(string(r.Body)); err != nil {
		return err
	}
	r.Action = r.service + ":" + r.Params.Get("Action")
	r.ASGs = append(r.list("AutoScalingGroupNames.member.%d"), r.Params["AutoScalingGroupName"]...)
	r.Tags = map[string]string{}
	for _, tag := range r.tagParams() {
		r.Tags[tag.key] = tag.value
		if tag.asg != "" && (len(r.ASGs) == 0 || r.ASGs[len(r.ASGs)-1] != tag.asg) {
			r.ASGs = append(r.ASGs, tag.asg)
		}
	}
	return nil
}

// list returns a numbered parameter, whose name is given as a format.
func (r *request) list(format string) (values []string) {
	for i := 1; r.Params.Has(fmt.Sprintf(format, i)); i++ {
		values = append(values, r.Params.Get(fmt.Sprintf(format, i)))
	}
	return values
}

type tagParam struct {
	asg, resourceType, key, value string
	hasValue                      bool
}

func (r *request) tagParams() (tags []tagParam) {
	for i, key := range r.list("Tags.member.%d.Key") {
		member := fmt.Sprintf("Tags.member.%d.", i+1)
		tags = append(tags, tagParam{
			asg: r.Params.Get(member + "ResourceId"), resourceType: r.Params.Get(member + "ResourceType"),
			key: key, value: r.Params.Get(member + "Value"), hasValue: r.Params.Has(member + "Value"),
		})
	}
	return tags
}

// context outlives the caller: AWS finishes a call whose caller has died.
func (r *request) context() context.Context { return context.WithoutCancel(r.http.Context()) }

// refuse answers with an error in the service's own protocol.
func (r *request) refuse(status int, code, format string, args ...any) reply {
	message := fmt.Sprintf(format, args...)
	detail := branch("Error", leaf("Code", code), leaf("Message", message))
	var answer reply
	switch r.service {
	case "eks", "servicequotas":
		answer = jsonReply(map[string]string{"message": message})
	case "ec2":
		answer = branch("Response", branch("Errors", detail)).reply()
	default:
		answer = branch("ErrorResponse", detail).reply()
	}
	return reply{status, code, answer.body}
}

// jsonObject is edited without types, so that what moto sent passes unchanged.
type jsonObject = map[string]any

func jsonReply(value any) reply {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return reply{status: http.StatusOK, body: body}
}

// editJSON changes the object that a successful EKS answer holds under key.
func editJSON(answer reply, key string, edit func(jsonObject)) reply {
	var body map[string]jsonObject
	if !answer.ok() || json.Unmarshal(answer.body, &body) != nil {
		return answer
	}
	edit(body[key])
	return jsonReply(body)
}

// element is any XML element without attributes.
type element struct {
	XMLName  xml.Name
	Text     string     `xml:",chardata"`
	Children []*element `xml:",any"`
}

func leaf(name, text string) *element { return &element{XMLName: xml.Name{Local: name}, Text: text} }

func branch(name string, children ...*element) *element {
	return &element{XMLName: xml.Name{Local: name}, Children: children}
}

// at follows a path of names. Where it ends early, the result is an empty
// element outside the tree.
func (e *element) at(path ...string) *element {
	if len(path) == 0 {
		return e
	}
	for _, child := range e.Children {
		if child.XMLName.Local == path[0] {
			return child.at(path[1:]...)
		}
	}
	return &element{}
}

// put adds a child, or replaces the one of that name.
func (e *element) put(child *element) {
	if old := e.at(child.XMLName.Local); old.XMLName.Local != "" {
		*old = *child
		return
	}
	e.Children = append(e.Children, child)
}

func (e *element) reply() reply {
	e.dropNamespaces()
	body, err := xml.Marshal(e)
	if err != nil {
		panic(err)
	}
	return reply{status: http.StatusOK, body: body}
}

// dropNamespaces keeps encoding/xml from repeating xmlns on every element.
func (e *element) dropNamespaces() {
	e.XMLName.Space = ""
	for _, child := range e.Children {
		child.dropNamespaces()
	}
}
