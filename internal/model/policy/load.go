package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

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
// is one line that starts with the file and the line at fault. A name that is
// valid but may be a mistake is logged as a warning, once in a process.
func Load(path string) (*Policy, error) {
	if path == "" {
		return &Policy{}, nil
	}
	data, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	p, err := Parse(path, data)
	if err != nil {
		return nil, err
	}
	for _, warning := range p.warnings {
		if _, repeated := warned.LoadOrStore(warning, true); !repeated {
			slog.Warn(path + ":" + warning)
		}
	}
	return p, nil
}

// warned holds the warnings that were logged, because several components of a server load the same policy.
var warned sync.Map

// yamlErrorPrefix matches the start of the YAML library's messages.
var yamlErrorPrefix = regexp.MustCompile(`^(?:yaml: )?(?:unmarshal errors:\s+)?(?:line (\d+): )?`)

// Parse reads a policy from UTF-8 text. The name is used in errors.
func Parse(name string, data []byte) (*Policy, error) {
	p := &Policy{}
	err := decode(data, p)
	if err == nil {
		return p, nil
	}
	// The library's own words for these faults name neither the line nor the cause.
	if yaml.Unmarshal(data, new(yaml.Node)) != nil {
		err = cmp.Or(findTypo(data), err)
	}
	place := yamlErrorPrefix.FindStringSubmatch(err.Error())
	if place[1] != "" {
		name += ":" + place[1]
	}
	message, _, _ := strings.Cut(err.Error()[len(place[0]):], "\n")
	return nil, fmt.Errorf("%s: %s", name, message)
}

// typos are the common reasons why YAML cannot parse a line that was edited or pasted.
var typos = []struct {
	matches func(line string) bool
	cause   string
}{
	{func(line string) bool { return !utf8.ValidString(line) || strings.Contains(line, "\x00") },
		"the text is not UTF-8: save the file as UTF-8"},
	{regexp.MustCompile(`^ *\t\s*[^\s#]`).MatchString, "a tab indents this line: YAML needs spaces"},
	{regexp.MustCompile(`(^ *|[:-])\x{a0}`).MatchString, "a no-break space (U+00A0) stands for a space: type it again"},
	{regexp.MustCompile("^```").MatchString, "a Markdown fence is not YAML: remove this line"},
	{regexp.MustCompile(`^[^#"']*(^|[\s\[,])\*[.@]`).MatchString, `text that starts with * needs quotes, as in "*.example.com"`},
}

func findTypo(data []byte) error {
	for i, line := range strings.Split(string(data), "\n") {
		for _, typo := range typos {
			if typo.matches(line) {
				return fmt.Errorf("line %d: %s", i+1, typo.cause)
			}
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
	if err := p.checkEntries(&doc, data); err != nil {
		return err
	}
	if err := check(doc.Content[0], reflect.TypeFor[Policy](), "the policy"); err != nil {
		return err
	}
	return doc.Decode(p)
}
