// Package apiclient defines Toolvigil's HTTP API, and calls it. Each endpoint is
// declared once, here. The server, the client and the OpenAPI document all work
// from that declaration.
package apiclient

import (
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Access is the token that an endpoint needs, where tokens are set.
type Access string

// The levels of access. The acting token may also read.
const (
	Read Access = "read"
	Act  Access = "act"
	// Guard is like Read, and the ingest token will do too.
	Guard Access = "guard"
)

// Route is the part of an endpoint that does not depend on its types.
type Route struct {
	Method, Path string
	Access       Access
	Summary      string
}

// Endpoint takes a Q and answers with an R as JSON.
//
// Q is a struct whose json tags name its parameters, and whose jsonschema tags
// describe them. A field that the path names, as in {id}, is sent there. The
// others are sent in the query of a GET, and in the JSON body of anything else.
// A field in a path or a query is a string, an integer, a bool or a time. In
// a query it may also be a list of strings, which is sent as a repeated parameter.
type Endpoint[Q, R any] Route

// Error is the body of every response that is not a success.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Parameter is one field of a request.
type Parameter struct {
	Name, Doc string
	InPath    bool
	Value     reflect.Value
}

// Parameters returns the fields of the struct that request points to.
func (r Route) Parameters(request any) []Parameter {
	value := reflect.ValueOf(request).Elem()
	var all []Parameter
	for _, field := range reflect.VisibleFields(value.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			all = append(all, Parameter{
				Name: name, Doc: field.Tag.Get("jsonschema"),
				InPath: strings.Contains(r.Path, "{"+name+"}"), Value: value.FieldByIndex(field.Index),
			})
		}
	}
	return all
}

// List returns the field of a parameter that may be repeated, and nil for any other.
func (p Parameter) List() *[]string {
	list, _ := p.Value.Addr().Interface().(*[]string)
	return list
}

// String formats the parameter for a path or a query.
func (p Parameter) String() string {
	if t, ok := p.Value.Interface().(time.Time); ok {
		return t.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprint(p.Value.Interface())
}

// Set parses the parameter from a path or a query.
func (p Parameter) Set(text string) error {
	var err error
	var want string
	switch v := p.Value.Addr().Interface().(type) {
	case *time.Time:
		// The plus sign of an offset arrives as a space if nobody escaped it.
		*v, err = time.Parse(time.RFC3339Nano, strings.ReplaceAll(text, " ", "+"))
		want = "an RFC 3339 time, such as 2026-09-22T14:07:00Z"
	case *bool:
		*v, err = strconv.ParseBool(text)
		want = "true or false"
	case *int:
		var n uint64
		n, err = strconv.ParseUint(text, 10, 31)
		*v, want = int(n), "a whole number, not negative"
	default:
		p.Value.SetString(text)
	}
	if err != nil {
		return fmt.Errorf("%s=%q must be %s", p.Name, text, want)
	}
	return nil
}

// Target returns the path and query that ask for a request, as for a link.
func (e Endpoint[Q, R]) Target(request Q) string {
	path, query := e.Path, url.Values{}
	for _, p := range Route(e).Parameters(&request) {
		if p.InPath {
			path = strings.Replace(path, "{"+p.Name+"}", url.PathEscape(p.String()), 1)
		} else if list := p.List(); e.Method == http.MethodGet && list != nil {
			query[p.Name] = *list
		} else if e.Method == http.MethodGet && !p.Value.IsZero() {
			query.Set(p.Name, p.String())
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}
