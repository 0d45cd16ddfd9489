package main

import (
	"cmp"
	"iter"
	"reflect"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// schema is the part of JSON Schema that the files need.
type schema struct {
	Dialect              string             `json:"$schema,omitempty"`
	Title                string             `json:"title,omitempty"`
	Description          string             `json:"description,omitempty"`
	Type                 any                `json:"type"`
	Format               string             `json:"format,omitempty"`
	Enum                 []string           `json:"enum,omitempty"`
	Minimum              *int               `json:"minimum,omitempty"`
	ExclusiveMinimum     *int               `json:"exclusiveMinimum,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	Required             []string           `json:"required,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	PropertyNames        *schema            `json:"propertyNames,omitempty"`
	AdditionalProperties any                `json:"additionalProperties,omitzero"`
}

// special holds the types of which reflection tells too little.
var special = map[reflect.Type]schema{
	reflect.TypeFor[time.Time]():           {Type: "string", Format: "date-time"},
	reflect.TypeFor[time.Duration]():       {Type: "string"},
	reflect.TypeFor[jsontext.Value]():      {Type: "object"},
	reflect.TypeFor[policy.Ratio]():        {Type: "number", ExclusiveMinimum: new(1)},
	reflect.TypeFor[policy.DetectorName](): {Type: "string", Enum: policy.DetectorNames},
	reflect.TypeFor[policy.Severity]():     {Type: "string", Enum: []string{string(record.Info), string(record.Warning), string(record.Critical)}},
}

func document(title string, t reflect.Type) *schema {
	s := schemaOf(t)
	s.Dialect, s.Title = "https://json-schema.org/draft/2020-12/schema", title
	return s
}

func schemaOf(t reflect.Type) *schema {
	if s, ok := special[t]; ok {
		return &s
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem())
	case t.Kind() == reflect.Slice:
		return &schema{Type: "array", Items: schemaOf(t.Elem())}
	case t.Kind() == reflect.Map:
		s := &schema{Type: "object", AdditionalProperties: schemaOf(t.Elem())}
		if names := schemaOf(t.Key()); names.Enum != nil {
			s.PropertyNames = names
		}
		return s
	case t.Kind() == reflect.Struct:
		return objectSchema(t)
	case t.Kind() == reflect.Bool:
		return &schema{Type: "boolean"}
	case zero.CanUint():
		return &schema{Type: "integer", Minimum: new(0)}
	case zero.CanInt():
		return &schema{Type: "integer"}
	case zero.CanFloat():
		return &schema{Type: "number"}
	}
	return &schema{Type: "string"}
}

func objectSchema(t reflect.Type) *schema {
	s := &schema{Type: "object", Properties: map[string]*schema{}, AdditionalProperties: false}
	for k := range keysOf(t) {
		property := schemaOf(k.Type)
		property.Description = k.doc
		if k.required {
			s.Required = append(s.Required, k.name)
		} else if k.Tag.Get("yaml") != "" && property.Enum == nil {
			// A YAML key with nothing under it is the same as no key.
			property.Type = []any{property.Type, "null"}
		}
		s.Properties[k.name] = property
	}
	return s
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
