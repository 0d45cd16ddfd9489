package discover

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

// Config is a client's list of MCP servers.
type Config struct {
	path    string
	servers map[string]entry
}

// entry is one server in a client's file. It has the keys that all clients share, and the synonyms that some use.
type entry struct {
	Command   string                    `json:"command"`
	Args      []jsontext.Value          `json:"args"`
	Env       map[string]jsontext.Value `json:"env"`
	Dir       string                    `json:"cwd"`
	URL       string                    `json:"url"`
	ServerURL string                    `json:"serverUrl"`
	HTTPURL   string                    `json:"httpUrl"`
	Headers   map[string]jsontext.Value `json:"headers"`
	Disabled  bool                      `json:"disabled"`
	Enabled   *bool                     `json:"enabled"`
}

// LoadConfig reads a client's file, in which comments and trailing commas are
// allowed. The servers are under "mcpServers", "servers" or "mcp"."servers".
func LoadConfig(path string) (*Config, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the MCP configuration: %w", err)
	}
	return ParseConfig(path, data)
}

// ParseConfig is LoadConfig for the UTF-8 text of the file at path.
func ParseConfig(path string, data []byte) (*Config, error) {
	servers, err := parseServers(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", path, safetext.Visible(err.Error()))
	}
	return &Config{path, servers}, nil
}

// maxConfigBrackets bounds nesting, so that hujson's recursive parser cannot overflow the stack.
const maxConfigBrackets = 100_000

func parseServers(data []byte) (map[string]entry, error) {
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxConfigBrackets {
		return nil, errors.New("it is too large to be a list of servers")
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	// The added line break ends a comment on the last line, which hujson would otherwise refuse.
	data, err := hujson.Standardize(slices.Concat(data, []byte("\n")))
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	}
	var file struct {
		MCPServers map[string]entry `json:"mcpServers"`
		Servers    map[string]entry `json:"servers"`
		MCP        struct {
			Servers map[string]entry `json:"servers"`
		} `json:"mcp"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, catalogue.JSONError(data, err)
	}
	for _, servers := range []map[string]entry{file.MCPServers, file.Servers, file.MCP.Servers} {
		maps.DeleteFunc(servers, func(_ string, e entry) bool { return e.Disabled || e.Enabled != nil && !*e.Enabled })
		if len(servers) > 0 {
			return servers, nil
		}
	}
	return nil, errors.New(`it has no enabled server under "mcpServers" or "servers"`)
}

// Names lists the servers that are not disabled, in order.
func (c *Config) Names() []string { return slices.Sorted(maps.Keys(c.servers)) }

// Target returns one server, with the variables in its entry replaced.
func (c *Config) Target(name string) (Target, error) {
	e, ok := c.servers[name]
	if !ok {
		return Target{}, fmt.Errorf("%s has no such server: it has %s", c.path, safetext.Visible(strings.Join(c.Names(), ", ")))
	}
	written := &catalogue.Origin{URL: cmp.Or(e.URL, e.ServerURL, e.HTTPURL)}
	if (e.Command == "") == (written.URL == "") {
		return Target{}, fmt.Errorf(`its entry in %s needs either "command" or "url"`, c.path)
	}
	x := &expander{workspace: workspace(c.path)}
	t := Target{Name: name, URL: x.expand(written.URL), Dir: x.expand(e.Dir), written: written}
	t.Env, t.Headers = x.expandAll(e.Env), x.expandAll(e.Headers)
	if e.Command != "" {
		written.Command = []string{e.Command}
		for _, argument := range e.Args {
			written.Command = append(written.Command, text(argument))
		}
	}
	for _, argument := range written.Command {
		t.Command = append(t.Command, x.expand(argument))
	}
	return t, x.err
}

// text returns a JSON string's value, and any other value, such as a number, as it is written. Clients do the same.
func text(value jsontext.Value) string {
	var s string
	if json.Unmarshal(value, &s) != nil {
		return string(value)
	}
	return s
}

// workspace returns the value of ${workspaceFolder}: the file's folder, or its parent if that folder is hidden, as .vscode is.
func workspace(path string) string {
	dir, _ := filepath.Abs(filepath.Dir(path))
	if strings.HasPrefix(filepath.Base(dir), ".") {
		return filepath.Dir(dir)
	}
	return dir
}

// variable matches ${NAME}, ${env:NAME}, ${input:NAME} and ${NAME:-DEFAULT}.
var variable = regexp.MustCompile(`\$\{(?:env:|input:)?([\w.-]+)(:-[^}]*)?\}`)

// expander replaces variables, and remembers the first that has no value.
type expander struct {
	workspace string
	err       error
}

func (x *expander) expand(s string) string {
	return variable.ReplaceAllStringFunc(s, func(reference string) string {
		parts := variable.FindStringSubmatch(reference)
		name, fallback := parts[1], parts[2]
		value, set := os.LookupEnv(name)
		switch {
		case name == "workspaceFolder":
			return x.workspace
		case name == "userHome":
			value, _ = os.UserHomeDir()
		case set && environ.IsCredential(name):
			x.err = cmp.Or(x.err, fmt.Errorf("its entry uses %s, a credential of Toolvigil's that no server is given",
				safetext.Visible(reference)))
			return ""
		case value == "" && fallback != "":
			return strings.TrimPrefix(fallback, ":-")
		case !set && x.err == nil:
			x.err = fmt.Errorf("its entry uses %s: set the environment variable %s", safetext.Visible(reference), name)
		}
		return value
	})
}

func (x *expander) expandAll(values map[string]jsontext.Value) map[string]string {
	expanded := make(map[string]string, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		expanded[name] = x.expand(text(values[name]))
	}
	return expanded
}
