package policy

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

func at(node *yaml.Node, err error) error { return fmt.Errorf("line %d: %w", node.Line, err) }

// allowLists are the types of the lists that allow everything when their key is left out. YAML reads a key whose entries are
// all commented out as null, which check turns into an empty list: removing the last entry must not allow everything.
var allowLists = []reflect.Type{reflect.TypeFor[[]Destination](), reflect.TypeFor[ToolKeys]()}

// check validates a node against the Go type that it will be decoded into, so that an
// error can speak of keys and lines instead of Go types. Errors call the node what.
// It also rewrites the node, so that each item of a list holds one name.
func check(node *yaml.Node, t reflect.Type, what string) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if node.Tag == "!!null" {
		if slices.Contains(allowLists, t) {
			*node = yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Line: node.Line}
		} else if t == reflect.TypeFor[map[string]ToolKeys]() {
			*node = yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: node.Line}
		}
		return nil
	}
	err := checkPasted(node)
	if err != nil {
		return err
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		err = checkMapping(node, t, what)
	case reflect.Slice:
		err = checkList(node, t, what)
	default:
	}
	if err != nil {
		return err
	}
	value := reflect.New(t).Interface()
	// The library would cut 2.5 down to 2.
	var number float64
	fraction := reflect.Zero(t).CanUint() && node.Decode(&number) == nil && number != math.Trunc(number)
	if fraction || node.Decode(value) != nil {
		return at(node, fmt.Errorf("%s must be %s", what, describe(t)))
	}
	if v, ok := value.(interface{ Validate() error }); ok {
		if err := v.Validate(); err != nil {
			return at(node, err)
		}
	}
	return nil
}

func checkList(node *yaml.Node, t reflect.Type, what string) error {
	if node.Kind != yaml.SequenceNode {
		return at(node, fmt.Errorf("%s must be a list, such as [one, two]", what))
	}
	var items []*yaml.Node
	for _, written := range node.Content {
		meant, err := itemsIn(cmp.Or(written.Alias, written), t)
		if err != nil {
			return err
		} else if len(meant) == 0 {
			return at(written, fmt.Errorf("%s has an empty item", what))
		}
		for _, item := range meant {
			if err := check(item, t.Elem(), "an item of "+what); err != nil {
				return err
			}
		}
		items = append(items, meant...)
	}
	node.Content = items
	return nil
}

// nameChecks gives, for each type of list or map that holds names, the check that refuses a name which could never match.
var nameChecks = map[reflect.Type]func(string) error{
	reflect.TypeFor[Canaries]():         checkCanary,
	reflect.TypeFor[ToolKeys]():         checkTool,
	reflect.TypeFor[map[string]Tool]():  checkTool,
	reflect.TypeFor[map[string]Agent](): func(string) error { return nil },
	reflect.TypeFor[[]string]():         checkAttribute,
}

func checkNames(node *yaml.Node, container reflect.Type) error {
	checkName, ok := nameChecks[container]
	if !ok {
		return nil
	}
	err := checkSyntax(node.Value)
	for _, name := range namesIn(node.Value) {
		err = cmp.Or(err, checkName(name))
	}
	if err != nil {
		return at(node, err)
	}
	return nil
}

// itemsIn returns the items that one item of a list stands for: none if it is empty, and in a list of names one for each name in it.
func itemsIn(item *yaml.Node, list reflect.Type) (items []*yaml.Node, err error) {
	switch {
	case item.Tag == "!!null":
		return nil, nil
	case item.Kind != yaml.ScalarNode || list.Elem().Kind() != reflect.String:
		return []*yaml.Node{item}, nil
	}
	for _, name := range namesIn(item.Value) {
		items = append(items, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: item.Style, Value: name, Line: item.Line})
	}
	return items, cmp.Or(checkPasted(item), checkNames(item, list))
}

func checkMapping(node *yaml.Node, t reflect.Type, what string) error {
	if node.Kind != yaml.MappingNode {
		return at(node, fmt.Errorf("%s must be a set of \"key: value\" lines", what))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Tag == "!!merge" {
			merged := []*yaml.Node{value}
			if value.Kind == yaml.SequenceNode {
				merged = value.Content
			}
			for _, m := range merged {
				if err := check(m, t, what); err != nil {
					return err
				}
			}
			continue
		}
		valueType, err := typeOfValue(key, t)
		if err != nil {
			return err
		}
		if err := check(value, valueType, fmt.Sprintf("%q", key.Value)); err != nil {
			return err
		}
	}
	return nil
}

// typeOfValue checks a key of a map or struct, and returns the type that its value must have.
func typeOfValue(key *yaml.Node, t reflect.Type) (reflect.Type, error) {
	if t.Kind() == reflect.Map {
		err := check(key, t.Key(), "a key")
		if err == nil && key.Style != yaml.DoubleQuotedStyle { // Double quotes let a key be any name that telemetry holds.
			err = checkNames(key, t)
		}
		return t.Elem(), err
	}
	known := map[string]reflect.Type{}
	for field := range t.Fields() {
		if name := field.Tag.Get("yaml"); name != "" && name != "-" {
			known[name] = field.Type
		}
	}
	if valueType, ok := known[key.Value]; ok {
		return valueType, nil
	}
	return nil, at(key, unknown("key", key.Value, slices.Sorted(maps.Keys(known))))
}

// unknown returns an error that offers the nearest known word, or lists them all.
func unknown(what, word string, known []string) error {
	distance := func(k string) int { return levenshtein.ComputeDistance(strings.ToLower(word), k) }
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= len(nearest)/2 {
		return fmt.Errorf("unknown %s %q (did you mean %q?)", what, word, nearest)
	}
	return fmt.Errorf("unknown %s %q (use one of: %s)", what, word, strings.Join(known, ", "))
}

func describe(t reflect.Type) string {
	switch value := reflect.Zero(t); {
	case t.String() == "time.Duration":
		return "a duration, such as 30m"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case value.CanUint(), value.CanInt():
		return "a whole number, not negative, without quotes or commas"
	case value.CanFloat():
		return "a number"
	}
	return "text"
}

// checkPasted refuses what YAML takes as part of a name though a reader would
// not: a canary with a pasted space or curly quotes would never match.
func checkPasted(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode || node.Style != 0 || node.Value == "" {
		return nil
	}
	first, _ := utf8.DecodeRuneInString(node.Value)
	last, _ := utf8.DecodeLastRuneInString(node.Value)
	switch {
	case safetext.Invisible(first), safetext.Invisible(last) && !unicode.Is(unicode.Variation_Selector, last),
		strings.Contains(node.Value, ":\u00a0"):
		return at(node, fmt.Errorf("%s has an invisible character: remove it, or put the text in quotes", safetext.Visible(node.Value)))
	case strings.ContainsRune("“‘", first) && strings.ContainsRune("”’", last):
		return at(node, fmt.Errorf("%s has curly quotes: use straight ones", safetext.Visible(node.Value)))
	}
	return nil
}

// checkEntries looks at the list items and keys under a node for names that YAML reads
// otherwise than a person would. It refuses an item that YAML has joined with the next
// line, as happens when a comma is missing or a dash is indented too far. A name that
// could be a real one only gets a warning.
func (p *Policy) checkEntries(node *yaml.Node, data []byte) error {
	for i, child := range node.Content {
		isItem, isKey := node.Kind == yaml.SequenceNode, node.Kind == yaml.MappingNode && i%2 == 0
		if node.Kind == yaml.MappingNode && !isKey && node.Content[i-1].Value == "output_schema" {
			continue // A JSON Schema holds no names.
		}
		spaced := isItem && slices.ContainsFunc(namesIn(child.Value), func(name string) bool { return strings.ContainsAny(name, " \t") })
		warn := func(advice string) {
			p.warnings = append(p.warnings, fmt.Sprintf("%d: %q is taken as one name: %s, or put it in double quotes if that is right",
				child.Line, child.Value, advice))
		}
		switch {
		case child.Kind != yaml.ScalarNode:
			if err := p.checkEntries(child, data); err != nil {
				return err
			}
		case !isItem && !isKey, child.Style == yaml.DoubleQuotedStyle:
		case isItem && child.Style == 0 && strings.Contains(child.Value, " ") && !bytes.Contains(data, []byte(child.Value)):
			return at(child, fmt.Errorf("%q runs over several lines: line up the dashes, or put commas between the names", child.Value))
		case spaced:
			warn("put commas between several names")
		case strings.Contains(child.Value, `\`) || strings.HasSuffix(child.Value, "$"):
			warn("write * and ? in place of a regular expression")
		}
	}
	return nil
}
