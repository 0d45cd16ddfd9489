package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/base/textfile"
)

// Name is the usual name of a policy file.
const Name = "toolvigil.yaml"

// Nearby returns the policy in the current folder, or the empty path if there is none. Every command uses it
// when no policy is named. A broken link counts, so that it is reported instead of being taken for no policy.
func Nearby() string {
	for _, name := range []string{Name, "toolvigil.yml"} {
		if _, err := os.Lstat(name); err == nil {
			return name
		}
	}
	return ""
}

// Load reads the policy at path. An empty path gives the zero Policy. An error
// is one line that starts with the file and the line at fault.
func Load(path string) (*Policy, error) {
	if path == "" {
		return &Policy{}, nil
	}
	data, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	return Parse(path, data)
}

// yamlPlace matches the start of the YAML library's messages.
var yamlPlace = regexp.MustCompile(`^(?:yaml: )?(?:unmarshal errors:\s+)?(?:line (\d+): )?`)

// Parse reads a policy from UTF-8 text. The name is used in errors.
func Parse(name string, data []byte) (*Policy, error) {
	p := &Policy{}
	err := decode(data, p)
	if err == nil {
		return p, nil
	}
	// The library's own words for these faults name neither the line nor the cause.
	if yaml.Unmarshal(data, new(yaml.Node)) != nil {
		err = cmp.Or(findSlip(data), err)
	}
	place := yamlPlace.FindStringSubmatch(err.Error())
	if place[1] != "" {
		name += ":" + place[1]
	}
	message, _, _ := strings.Cut(err.Error()[len(place[0]):], "\n")
	return nil, fmt.Errorf("%s: %s", name, message)
}

// slips are what editors and pasting do to a line, that YAML then cannot parse.
var slips = []struct {
	seen  func(line string) bool
	cause string
}{
	{func(line string) bool { return !utf8.ValidString(line) }, "the text is not UTF-8: save the file as UTF-8"},
	{regexp.MustCompile(`^ *\t\s*[^\s#]`).MatchString, "a tab indents this line: YAML needs spaces"},
	{regexp.MustCompile(`(^ *|[:-])\x{a0}`).MatchString, "a no-break space (U+00A0) stands for a space: type it again"},
	{regexp.MustCompile("^```").MatchString, "a Markdown fence is not YAML: remove this line"},
	{regexp.MustCompile(`^[^#"']*(^|[\s\[,])\*[.@]`).MatchString, `text that starts with * needs quotes, as in "*.example.com"`},
}

func findSlip(data []byte) error {
	for i, line := range strings.Split(string(data), "\n") {
		for _, slip := range slips {
			if slip.seen(line) {
				return fmt.Errorf("line %d: %s", i+1, slip.cause)
			}
		}
	}
	return nil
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
	case safetext.Invisible(first), safetext.Invisible(last) && !unicode.Is(unicode.Variation_Selector, last), strings.Contains(node.Value, ":\u00a0"):
		return at(node, fmt.Errorf("%s has an invisible character: remove it, or put the text in quotes", safetext.Visible(node.Value)))
	case strings.ContainsRune("“‘", first) && strings.ContainsRune("”’", last):
		return at(node, fmt.Errorf("%s has curly quotes: use straight ones", safetext.Visible(node.Value)))
	}
	return nil
}

// checkFolded refuses a list item that YAML has joined with the next line, as it does when a comma is missing or a dash is indented too far.
func checkFolded(node *yaml.Node, data []byte) error {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Value == "output_schema" {
			continue
		}
		plainItem := node.Kind == yaml.SequenceNode && child.Kind == yaml.ScalarNode && child.Style == 0
		if plainItem && strings.Contains(child.Value, " ") && !bytes.Contains(data, []byte(child.Value)) {
			return at(child, fmt.Errorf("%q runs over several lines: line up the dashes, or put commas between the names", child.Value))
		}
		if err := checkFolded(child, data); err != nil {
			return err
		}
	}
	return nil
}

func decode(data []byte, p *Policy) error {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var doc yaml.Node
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	for {
		var next yaml.Node
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		} else if next.Content[0].Tag != "!!null" {
			return at(&next, errors.New("a policy is one YAML document: remove the --- line"))
		}
	}
	// Decoding into plain values first lets the library refuse duplicate keys
	// and runaway aliases before check walks them.
	if err := doc.Decode(new(any)); err != nil {
		return err
	}
	if err := checkFolded(&doc, data); err != nil {
		return err
	}
	if err := check(doc.Content[0], reflect.TypeFor[Policy](), "the policy"); err != nil {
		return err
	}
	return doc.Decode(p)
}

func at(node *yaml.Node, err error) error { return fmt.Errorf("line %d: %w", node.Line, err) }

// allowLists are the types of the lists that allow everything when their key is left out. YAML reads a key whose entries are
// all commented out as null, which check turns into an empty list: removing the last entry must not allow everything.
var allowLists = []reflect.Type{reflect.TypeFor[[]Destination](), reflect.TypeFor[ToolKeys]()}

// check holds a node to the Go type that it will be decoded into, so that an
// error can speak of keys and lines instead of Go types.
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

// nameChecks hold the names in a list or the keys of a map, by its type, to what can match something.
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
		field, err := fieldOfKey(key, t)
		if err != nil {
			return err
		}
		if err := check(value, field.Type, fmt.Sprintf("%q", key.Value)); err != nil {
			return err
		}
		// The zero of such a field stands for its default, which is not what somebody who writes 0 means.
		if given := reflect.New(field.Type); field.Tag.Get("nonzero") != "" && value.Tag != "!!null" &&
			value.Decode(given.Interface()) == nil && given.Elem().IsZero() {
			return at(value, fmt.Errorf("%q cannot be 0: leave it out for the default", key.Value))
		}
	}
	return nil
}

func fieldOfKey(key *yaml.Node, t reflect.Type) (reflect.StructField, error) {
	if t.Kind() == reflect.Map {
		err := check(key, t.Key(), "a key")
		if err == nil && key.Style != yaml.DoubleQuotedStyle { // Double quotes let a key be any name that telemetry holds.
			err = checkNames(key, t)
		}
		return reflect.StructField{Type: t.Elem()}, err
	}
	known := map[string]reflect.StructField{}
	for field := range t.Fields() {
		if name := field.Tag.Get("yaml"); name != "" && name != "-" {
			known[name] = field
		}
	}
	if field, ok := known[key.Value]; ok {
		return field, nil
	}
	return reflect.StructField{}, at(key, unknown("key", key.Value, slices.Sorted(maps.Keys(known))))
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
