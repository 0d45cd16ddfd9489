package catalogue

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// schemaPath is a place in a schema.
type schemaPath struct {
	path string
	// parameter is the dotted name of the property that the place describes.
	parameter string
	output    bool
}

func (s schemaPath) at(key string) schemaPath {
	s.path = child(s.path, key)
	return s
}

func (s schemaPath) property(name string) schemaPath {
	return schemaPath{child(s.path+".properties", name), child(s.parameter, name), s.output}
}

// subject is what a person would call the place.
func (s schemaPath) subject() string {
	switch {
	case s.parameter == "" && s.output:
		return "the output"
	case s.parameter == "":
		return "the input"
	case s.output:
		return `output field "` + shown(s.parameter) + `"`
	}
	return `parameter "` + shown(s.parameter) + `"`
}

// kind returns k, or the less severe KindOutput for a change in the output schema, which cannot affect what a
// model sends.
func (s schemaPath) kind(k Kind) Kind {
	if s.output && k != KindCosmetic {
		return KindOutput
	}
	return k
}

// Keywords that compare in the same way.
var (
	lowerBounds  = []string{"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "minContains"}
	upperBounds  = []string{"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains"}
	restrictions = []string{"pattern", "format", "const", "multipleOf", "uniqueItems", "not"}
	subschemas   = []string{"items", "additionalProperties", "unevaluatedProperties", "propertyNames", "contains"}
	schemaMaps   = []string{"$defs", "definitions", "patternProperties"}
	choices      = []string{"anyOf", "oneOf"}
	// notes say nothing about which values are valid.
	notes = []string{"description", "title", "default", "examples", "$comment", "$schema", "$defs", "definitions"}
)

// schema compares two JSON Schemas by what they allow.
func (d *differ) schema(s schemaPath, before, after any) {
	if equal(before, after) {
		return
	}
	old, okOld := schemaMembers(before)
	now, okNew := schemaMembers(after)
	if !okOld || !okNew {
		kind := KindOther
		if before == false {
			kind = KindLoosened
		} else if after == false {
			kind = KindTightened
		}
		d.keyword(kind, s, before, after)
		return
	}
	old, now = asChoice(old, now), asChoice(now, old)
	d.properties(s, old, now)
	for _, key := range keys(old, now) {
		if !equal(old[key], now[key]) {
			d.schemaKey(s.at(key), key, old[key], now[key])
		}
	}
}

// schemaMembers takes true as the empty schema, as JSON Schema does.
func schemaMembers(schema any) (map[string]any, bool) {
	if schema == true {
		return nil, true
	}
	return members(schema)
}

func (d *differ) schemaKey(s schemaPath, key string, old, now any) {
	oldMap, wasMap := members(old)
	newMap, isMap := members(now)
	switch {
	case key == "properties" && wasMap && isMap, key == "required" && isList(old) && isList(now):
		// d.properties has already compared these two keywords.
	case key == "type", key == "enum":
		d.set(s, old, now)
	case key == "default":
		d.keyword(KindDefault, s, old, now)
	case key == "$schema":
		d.keyword(KindCosmetic, s, old, now)
	case slices.Contains(lowerBounds, key), slices.Contains(upperBounds, key):
		d.keyword(boundKind(slices.Contains(lowerBounds, key), old, now), s, old, now)
	case slices.Contains(restrictions, key):
		d.keyword(restrictionKind(old, now), s, old, now)
	case slices.Contains(subschemas, key):
		d.schema(s, old, now)
	case slices.Contains(choices, key):
		d.alternatives(s, items(old), items(now), KindLoosened, KindTightened)
	case key == "allOf":
		d.alternatives(s, items(old), items(now), KindOther, KindLoosened)
	case slices.Contains(schemaMaps, key) && wasMap && isMap:
		for _, name := range keys(oldMap, newMap) {
			d.schema(schemaPath{child(s.path, name), child(s.parameter, name), s.output}, oldMap[name], newMap[name])
		}
	default:
		d.keyword(KindOther, s, old, now)
	}
}

func (d *differ) keyword(kind Kind, s schemaPath, old, now any) {
	what := shown(lastKey(s.path)) + " of " + s.subject()
	if kind == KindLoosened || kind == KindTightened {
		what += " " + string(kind)
	}
	d.value(s.kind(kind), s.path, what, old, now)
}

func isList(value any) bool {
	_, ok := value.([]any)
	return ok || value == nil
}

func restrictionKind(old, now any) Kind {
	switch {
	case old == nil:
		return KindTightened
	case now == nil:
		return KindLoosened
	}
	return KindOther
}

func boundKind(lower bool, old, now any) Kind {
	a, wasNumber := old.(float64)
	b, isNumber := now.(float64)
	switch {
	case !wasNumber || !isNumber:
		return restrictionKind(old, now)
	case (b < a) == lower:
		return KindLoosened
	}
	return KindTightened
}

// set compares the values that enum or type allows.
func (d *differ) set(s schemaPath, old, now any) {
	if old == nil || now == nil {
		d.keyword(restrictionKind(old, now), s, old, now)
		return
	}
	what := s.subject()
	if lastKey(s.path) == "type" {
		what = "type of " + what
	}
	if added := without(items(now), items(old)); len(added) > 0 {
		d.add(s.kind(KindLoosened), s.path, what+" now also allows "+brief(added), unshown(added)...)
	}
	if removed := without(items(old), items(now)); len(removed) > 0 {
		d.add(s.kind(KindTightened), s.path, what+" no longer allows "+brief(removed))
	}
}

func (d *differ) properties(s schemaPath, oldSchema, newSchema map[string]any) {
	old, okOld := members(oldSchema["properties"])
	now, okNew := members(newSchema["properties"])
	if !okOld || !okNew {
		old, now = nil, nil // schemaKey reports these whole.
	}
	wasRequired, isRequired := required(oldSchema), required(newSchema)
	names := slices.Concat(keys(old, now), keys(wasRequired, isRequired))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		p := s.property(name)
		_, had := old[name]
		_, has := now[name]
		switch {
		case !had && has && isRequired[name]:
			d.add(s.kind(KindRequired), p.path, "new required "+p.subject()+typeNote(now[name]), proseLines("", now[name])...)
		case !had && has:
			d.add(s.kind(KindParameterAdded), p.path, "new optional "+p.subject()+typeNote(now[name]), proseLines("", now[name])...)
		case had && !has:
			d.add(s.kind(KindParameterRemoved), p.path, p.subject()+" removed")
		case isRequired[name] && !wasRequired[name]:
			d.add(s.kind(KindRequired), p.path, p.subject()+" is now required")
		case wasRequired[name] && !isRequired[name]:
			d.add(s.kind(KindLoosened), p.path, p.subject()+" is no longer required")
		}
		if had && has {
			d.schema(p, old[name], now[name])
		}
	}
}

func required(schema map[string]any) map[string]bool {
	names := map[string]bool{}
	list, _ := schema["required"].([]any)
	for _, item := range list {
		name, ok := item.(string)
		if !ok {
			name = spelled(item)
		}
		names[name] = true
	}
	return names
}

// typeNote says in brief what a new property or alternative holds.
func typeNote(schema any) string {
	fields, _ := members(schema)
	var parts []string
	if fields["type"] != nil {
		parts = append(parts, strings.Trim(brief(fields["type"]), `"`))
	}
	if names := propertyNames(fields); names != "" {
		parts = append(parts, "with "+shown(names))
	}
	for _, key := range []string{"enum", "const", "default"} {
		if fields[key] != nil {
			parts = append(parts, key+" "+brief(fields[key]))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

func parameterNote(schema any) string {
	fields, _ := members(schema)
	if names := propertyNames(fields); names != "" {
		return " (parameters: " + names + ")"
	}
	return ""
}

func propertyNames(schema map[string]any) string {
	properties, _ := members(schema["properties"])
	return strings.Join(slices.Sorted(maps.Keys(properties)), ", ")
}

// asChoice restates a plain schema as a choice of one if the other version is a
// choice, so that "X" to "X or Y" reads as one new alternative.
func asChoice(schema, other map[string]any) map[string]any {
	offers := func(s map[string]any) int {
		return slices.IndexFunc(choices, func(key string) bool { return s[key] != nil })
	}
	i := offers(other)
	if i < 0 || offers(schema) >= 0 {
		return schema
	}
	outer, inner := map[string]any{}, map[string]any{}
	for key, value := range schema {
		if other[key] != nil || slices.Contains(notes, key) {
			outer[key] = value
		} else {
			inner[key] = value
		}
	}
	if len(inner) == 0 {
		return schema
	}
	outer[choices[i]] = []any{inner}
	return outer
}

// alternatives compares lists of schemas whose order means nothing. Those that
// changed are paired with the first of the same type.
func (d *differ) alternatives(s schemaPath, old, now []any, added, removed Kind) {
	if len(old) == 0 || len(now) == 0 {
		d.keyword(KindOther, s, old, now)
		return
	}
	typeOf := func(schema any) string {
		fields, _ := members(schema)
		return spelled(fields["type"])
	}
	unchanged := map[string]bool{}
	for _, schema := range old {
		unchanged[spelled(schema)] = true
	}
	gone := map[string][]any{}
	for _, schema := range without(old, now) {
		gone[typeOf(schema)] = append(gone[typeOf(schema)], schema)
	}
	for i, schema := range now {
		at, t := s, typeOf(schema)
		at.path = fmt.Sprintf("%s[%d]", s.path, i)
		switch {
		case unchanged[spelled(schema)]:
		case len(gone[t]) > 0:
			d.schema(at, gone[t][0], schema)
			gone[t] = gone[t][1:]
		default:
			d.add(s.kind(added), at.path, s.subject()+" has a new alternative"+typeNote(schema), proseLines("", schema)...)
		}
	}
	for _, t := range slices.Sorted(maps.Keys(gone)) {
		for _, schema := range gone[t] {
			d.add(s.kind(removed), s.path, s.subject()+" lost an alternative"+typeNote(schema))
		}
	}
}
