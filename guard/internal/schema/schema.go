// Package schema validates and prunes JSON values by JSON Schemas that come from untrusted servers.
package schema

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// Schema is a compiled JSON Schema. A nil Schema accepts everything.
type Schema struct{ compiled *jsonschema.Schema }

// Compile compiles a JSON Schema, or returns nil if text is not a JSON object. It never loads an external $ref.
func Compile(text []byte) (*Schema, error) {
	if rawjson.Kind(text) != '{' {
		return nil, nil
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	const place = "toolvigil:///schema"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(compilePattern)
	if err := compiler.AddResource(place, document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(place)
	if err != nil {
		return nil, errors.New(strings.Join(strings.Fields(err.Error()), " "))
	}
	return &Schema{compiled}, nil
}

// compilePattern treats a pattern that RE2 cannot compile, such as a look-ahead, as matching everything, so that
// the rest of its schema is still enforced.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(pattern); err == nil {
		return re, nil
	}
	return regexp.Compile("")
}

// Check returns the first way in which a value breaks the schema. The error may
// quote both of them.
func (s *Schema) Check(value []byte) error {
	if s == nil {
		return nil
	}
	decoded, err := jsonschema.UnmarshalJSON(bytes.NewReader(value))
	if err != nil {
		return fmt.Errorf("it is not JSON: %w", err)
	}
	err = s.compiled.Validate(decoded)
	if broken, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		for len(broken.Causes) > 0 {
			broken = broken.Causes[0]
		}
		return broken
	}
	return err
}

// Prune returns the value without the fields that the schema does not declare.
// An object keeps all of its fields if the schema lists none, or explicitly allows additional ones.
func (s *Schema) Prune(value []byte) (pruned []byte, dropped int) {
	if s == nil {
		return value, 0
	}
	if pruned = prune(value, []*jsonschema.Schema{s.compiled}, &dropped, 0); dropped == 0 {
		return value, 0
	}
	return pruned, dropped
}

// maxDepth bounds the work on a recursive schema. Check still sees what lies deeper.
const maxDepth = 64

func prune(value []byte, schemas []*jsonschema.Schema, dropped *int, depth int) []byte {
	if len(schemas) == 0 || depth > maxDepth {
		return value
	}
	switch rawjson.Kind(value) {
	case '{':
		schemas = branches(schemas)
		kept := rawjson.Object{}
		for _, m := range rawjson.Parse(value) {
			if below, declared := property(schemas, m.Name); declared {
				kept = append(kept, rawjson.Member{Name: m.Name, Value: prune(m.Value, below, dropped, depth+1)})
			} else {
				*dropped++
			}
		}
		return kept.JSON()
	case '[':
		schemas = branches(schemas)
		items := rawjson.Items(value)
		for i := range items {
			items[i] = prune(items[i], item(schemas, i), dropped, depth+1)
		}
		return rawjson.Array(items...)
	}
	return value
}

// branches returns the schemas, and all that they refer to or combine.
func branches(schemas []*jsonschema.Schema) (all []*jsonschema.Schema) {
	seen := map[*jsonschema.Schema]bool{nil: true}
	var add func(...*jsonschema.Schema)
	add = func(list ...*jsonschema.Schema) {
		for _, s := range list {
			if !seen[s] {
				seen[s], all = true, append(all, s)
				add(s.Ref, s.Then, s.Else)
				add(s.AllOf...)
				add(s.AnyOf...)
				add(s.OneOf...)
			}
		}
	}
	add(schemas...)
	return all
}

// property returns the schemas for an object's member, and whether the member may stay.
func property(schemas []*jsonschema.Schema, name string) (below []*jsonschema.Schema, declared bool) {
	closed := false
	for _, s := range schemas {
		closed = closed || len(s.Properties) > 0 || s.AdditionalProperties == false
		declared = declared || s.AdditionalProperties == true
		for _, required := range s.Required {
			declared = declared || required == name
		}
		for pattern, p := range s.PatternProperties {
			if pattern.MatchString(name) {
				below = append(below, p)
			}
		}
		if p := s.Properties[name]; p != nil {
			below = append(below, p)
		} else if p, ok := s.AdditionalProperties.(*jsonschema.Schema); ok {
			below = append(below, p)
		}
	}
	return below, declared || below != nil || !closed
}

// item returns the schemas for the item at an index of an array.
func item(schemas []*jsonschema.Schema, i int) (below []*jsonschema.Schema) {
	for _, s := range schemas {
		tuple, rest := s.PrefixItems, s.Items2020
		switch old := s.Items.(type) {
		case *jsonschema.Schema:
			rest = old
		case []*jsonschema.Schema:
			tuple = old
		}
		if i < len(tuple) {
			below = append(below, tuple[i])
		} else if rest != nil {
			below = append(below, rest)
		}
	}
	return below
}
