package main

import (
	"cmp"
	"iter"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// typeSchemas gives the schemas of the types that are stricter in a file than in Go, or that are written differently there.
var typeSchemas = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[time.Time]():           {Type: "string", Format: "date-time"},
	reflect.TypeFor[time.Duration]():       {Type: "string"},
	reflect.TypeFor[jsontext.Value]():      {Type: "object"},
	reflect.TypeFor[policy.Ratio]():        {Type: "number", ExclusiveMinimum: new(1.0)},
	reflect.TypeFor[policy.DetectorName](): enum(detector.Names()...),
	reflect.TypeFor[policy.Severity]():     enum(record.Info, record.Warning, record.Critical),
}

func enum[T ~string](values ...T) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		s.Enum = append(s.Enum, value)
	}
	return s
}

// schemaOf returns the JSON Schema of the file that is decoded into t.
func schemaOf(title string, t reflect.Type) (*jsonschema.Schema, error) {
	s, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: typeSchemas})
	if err == nil {
		s.Schema, s.Title = "https://json-schema.org/draft/2020-12/schema", title
		applyTags(s, t)
	}
	return s, err
}

// applyTags adds what the library does not read: the yaml, doc and required tags, and the names that a map allows.
func applyTags(s *jsonschema.Schema, t reflect.Type) {
	if s.Types != nil { // The library allows null for each pointer and slice.
		s.Type, s.Types = s.Types[1], nil
	}
	switch {
	case typeSchemas[t] != nil:
	case t.Kind() == reflect.Pointer:
		applyTags(s, t.Elem())
	case t.Kind() == reflect.Slice:
		applyTags(s.Items, t.Elem())
	case t.Kind() == reflect.Map:
		s.PropertyNames = typeSchemas[t.Key()]
		applyTags(s.AdditionalProperties, t.Elem())
	case t.Kind() == reflect.Struct:
		inferred := s.Properties
		s.Properties, s.PropertyOrder, s.Required = map[string]*jsonschema.Schema{}, nil, nil
		for k := range keysOf(t) {
			property := cmp.Or(inferred[k.name], inferred[k.Name]) // Without a json tag, the library uses the Go name.
			applyTags(property, k.Type)
			s.Properties[k.name], property.Description = property, k.doc
			if k.required {
				s.Required = append(s.Required, k.name)
			} else if k.Tag.Get("yaml") != "" && property.Enum == nil {
				// YAML reads a key with nothing under it as null.
				property.Type, property.Types = "", []string{property.Type, "null"}
			}
		}
	}
}

// key is a field as a file spells it.
type key struct {
	reflect.StructField
	name, doc string
	required  bool
}

// keysOf yields a struct's keys in order. A YAML key is required if its tag says
// so, and a JSON key if it is always written.
func keysOf(t reflect.Type) iter.Seq[key] {
	return func(yield func(key) bool) {
		for _, field := range reflect.VisibleFields(t) {
			name, options, _ := strings.Cut(cmp.Or(field.Tag.Get("yaml"), field.Tag.Get("json")), ",")
			required := field.Tag.Get("required") == "true" || field.Tag.Get("json") != "" && options == ""
			if name != "" && name != "-" && !yield(key{field, name, field.Tag.Get("doc"), required}) {
				return
			}
		}
	}
}
