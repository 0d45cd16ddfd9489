package api

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/query/export"
)

type object = map[string]any

// OpenAPI returns the API's OpenAPI 3.1 document, made from the declarations
// that the server itself runs on.
var OpenAPI = sync.OnceValue(func() []byte {
	paths := map[string]object{}
	for _, r := range new(server).routes() {
		if paths[r.Path] == nil {
			paths[r.Path] = object{}
		}
		paths[r.Path][strings.ToLower(r.Method)] = r.operation()
	}
	for _, r := range downloadable {
		paths[r.Path+"/export/{format}"] = object{"get": download(paths[r.Path]["get"].(object))}
	}
	document, err := json.MarshalIndent(object{
		"openapi": "3.1.0",
		"info": object{
			"title": "Toolvigil", "version": "1",
			"description": "Later releases add fields and routes, and remove none. " +
				"Any name or text in a response may have been written by an attacker.",
		},
		"components": object{"securitySchemes": object{
			string(apiclient.Read): object{"type": "http", "scheme": "bearer",
				"description": "The reading token or the acting one, where tokens are set."},
			string(apiclient.Guard): object{"type": "http", "scheme": "bearer", "description": "Any of the tokens, the ingest one included."},
			string(apiclient.Act):   object{"type": "http", "scheme": "bearer", "description": "The acting token, where tokens are set."},
		}},
		"paths": paths,
	}, "", "  ")
	if err != nil {
		panic(err) // It holds only maps, strings and schemas.
	}
	return append(document, '\n')
})

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(OpenAPI()) // It fails only when the client has gone.
}

func (r route) operation() object {
	asJSON := func(schema *jsonschema.Schema) object { return object{"application/json": object{"schema": schema}} }
	operation := object{
		"summary":  r.Summary,
		"security": []object{{string(r.Access): []string{}}, {}},
		"responses": object{
			"200":     object{"description": "Success.", "content": asJSON(schemaOf(r.response))},
			"default": object{"description": "A refusal or a failure.", "content": asJSON(schemaOf(reflect.TypeFor[apiclient.Error]()))},
		},
	}
	body, parameters := schemaOf(r.request), []object{}
	for _, p := range r.Parameters(reflect.New(r.request).Interface()) {
		if !p.InPath && r.Method != http.MethodGet {
			continue
		}
		parameter := object{"name": p.Name, "in": "query", "schema": schemaOf(p.Value.Type())}
		parameter["required"] = p.InPath || slices.Contains(body.Required, p.Name)
		if p.InPath {
			parameter["in"] = "path"
		}
		if p.Doc != "" {
			parameter["description"] = p.Doc
		}
		parameters = append(parameters, parameter)
		delete(body.Properties, p.Name)
		body.PropertyOrder = slices.DeleteFunc(body.PropertyOrder, func(name string) bool { return name == p.Name })
	}
	operation["parameters"] = parameters
	if len(body.Properties) > 0 {
		operation["requestBody"] = object{"required": true, "content": asJSON(body)}
	}
	return operation
}

var downloadable = []apiclient.Route{
	apiclient.Route(apiclient.TimelineDownload.Of), apiclient.Route(apiclient.BlastRadiusDownload.Of),
	apiclient.Route(apiclient.WhatLeftDownload.Of),
}

// download describes the route that serves an operation's whole answer as a file.
func download(of object) object {
	formats, content := []string{}, object{}
	for _, f := range export.Formats {
		formats, content[f.MediaType] = append(formats, f.Name), object{}
	}
	format := object{"name": "format", "in": "path", "required": true, "schema": object{"type": "string", "enum": formats}}
	return object{
		"summary": of["summary"].(string) + " As a file, with the pages joined.", "security": of["security"],
		"parameters": append([]object{format}, of["parameters"].([]object)...),
		"responses":  object{"200": object{"description": "Success.", "content": content}, "default": of["responses"].(object)["default"]},
	}
}

// wireTypes describes the types that write their own JSON.
var wireTypes = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[time.Time]():      {Type: "string", Format: "date-time"},
	reflect.TypeFor[record.Count]():   {Types: []string{"null", "integer"}},
	reflect.TypeFor[record.TraceID](): {Type: "string", Pattern: "^[0-9a-f]{32}$"},
	reflect.TypeFor[record.SpanID]():  {Type: "string", Pattern: "^[0-9a-f]{16}$"},
}

func schemaOf(t reflect.Type) *jsonschema.Schema {
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: wireTypes})
	if err != nil {
		panic(err) // The types are ours, and a test builds the document.
	}
	allowUnknown(schema)
	return schema
}

// allowUnknown allows unknown properties at every depth, so that a client which
// validates against this release's document accepts a later release's answers.
func allowUnknown(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if schema.AdditionalProperties != nil && schema.AdditionalProperties.Not != nil {
		schema.AdditionalProperties = nil
	}
	allowUnknown(schema.Items)
	allowUnknown(schema.AdditionalProperties)
	for _, property := range schema.Properties {
		allowUnknown(property)
	}
}
