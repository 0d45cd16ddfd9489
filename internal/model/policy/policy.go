// Package policy reads toolvigil.yaml, in which the operator says what
// Toolvigil cannot learn from telemetry. Everything works without one: the zero
// Policy is valid.
package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Policy is the content of toolvigil.yaml. It is not changed once loaded.
//
// The doc tags are the source of the JSON Schema and the reference page. A type
// with a Validate method is checked as it is read, and its error gets a line number.
type Policy struct {
	Canaries    Canaries         `yaml:"canaries" doc:"Tools that no real task needs, each as NAME or SERVER/NAME, with wildcards if you like. Any call to one pages."`
	Lock        string           `yaml:"lock" doc:"Path of the lock, relative to this file. The default is toolvigil.lock beside it, if that exists."`
	Tools       map[string]Tool  `yaml:"tools" doc:"Settings by tool. A key is SERVER/NAME or NAME, with wildcards if you like, and the most specific key that has a setting wins."`
	Agents      map[string]Agent `yaml:"agents" doc:"Settings by agent name, with wildcards if you like."`
	Detectors   Detectors        `yaml:"detectors" doc:"Settings by detector, for the whole fleet."`
	Egress      Egress           `yaml:"egress" doc:"Where tools may send data."`
	Attributes  Attributes       `yaml:"attributes" doc:"Your own attribute names, tried before the built-in ones."`
	Inspect     Inspect          `yaml:"inspect" doc:"What is looked for in content, and what is kept of it."`
	Suppress    []Suppression    `yaml:"suppress" doc:"Scanner findings that were reviewed and accepted."`
	Containment Containment      `yaml:"containment" doc:"Short blocks that the server places by itself. There are none unless detectors are listed."`
	Guard       Guard            `yaml:"guard" doc:"What the guard enforces."`

	// toolPatterns and agentPatterns index the keys of Tools and Agents that are not plain names.
	toolPatterns, agentPatterns []keyPattern
	indexed                     sync.Once
	// warnings are about names that are valid, but may not mean what their author meant.
	warnings []string
}

func (p *Policy) index() {
	p.indexed.Do(func() { p.toolPatterns, p.agentPatterns = keyPatterns(p.Tools), keyPatterns(p.Agents) })
}

// Canaries lists names and patterns of tools.
type Canaries []string

// Tool holds the operator's settings for a tool.
type Tool struct {
	Capabilities  []Capability   `yaml:"capabilities" doc:"What the tool can do: untrusted, private, external, write, destructive. An empty list declares it harmless."`
	ReturnCeiling *uint32        `yaml:"max_return_tokens" doc:"The largest result that is normal for the tool. 0 allows none."`
	Approval      Approval       `yaml:"approval" doc:"always or never: whether the guard asks before a call, whatever the tool's capabilities."`
	OutputSchema  map[string]any `yaml:"output_schema" doc:"A JSON Schema that the guard holds the tool's results to, in place of the pinned one."`
	Detectors     Detectors      `yaml:"detectors" doc:"Settings by detector, for this tool."`
}

// Agent holds the operator's settings for an agent.
type Agent struct {
	Team      string    `yaml:"team" doc:"The owning team. Alerts carry it as a routing label."`
	Detectors Detectors `yaml:"detectors" doc:"Settings by detector, for this agent."`
}

// Capability is the policy's name for one of record.Capabilities.
type Capability string

var capabilities = map[Capability]record.Capabilities{
	"untrusted":   record.Untrusted,
	"private":     record.Private,
	"external":    record.External,
	"write":       record.Write,
	"destructive": record.Destructive,
}

// Validate rejects an unknown name.
func (c Capability) Validate() error {
	if _, ok := capabilities[c]; !ok {
		return fmt.Errorf("unknown capability %q: use one of %v", string(c), slices.Sorted(maps.Keys(capabilities)))
	}
	return nil
}

// IsCanary reports whether the policy names the tool as a canary. Where the telemetry
// names no server, only the NAME of SERVER/NAME is compared. SERVER/* is the exception,
// since it would then make every tool a canary.
func (p *Policy) IsCanary(tool record.Tool) bool {
	return slices.ContainsFunc(p.Canaries, func(key string) bool {
		if !IsPattern(key) {
			return tool.Is(key)
		}
		if _, name := splitKey(key); tool.Server == "" && strings.Trim(name, "*") != "" {
			return Matches(name, tool)
		}
		return Matches(key, tool)
	})
}

// CanaryNames returns the canaries that are not patterns, which are those that a guard can offer.
func (p *Policy) CanaryNames() []string {
	return slices.DeleteFunc(slices.Clone(p.Canaries), IsPattern)
}

// LooseKeys returns the keys of Tools that match a tool without being exactly its NAME
// or SERVER/NAME, such as wildcards and lists of names. The most specific comes first.
func (p *Policy) LooseKeys(tool record.Tool) (keys []string) {
	p.index()
	for _, k := range p.toolPatterns {
		if Matches(k.pattern, tool) {
			keys = append(keys, k.key)
		}
	}
	return keys
}

// agentSettings returns the entries that apply to an agent, most specific first.
func (p *Policy) agentSettings(agent string) []Agent {
	p.index()
	found := []Agent{p.Agents[agent]}
	for _, k := range p.agentPatterns {
		if agent != "" && glob(k.pattern, agent) {
			found = append(found, p.Agents[k.key])
		}
	}
	return found
}

// Team returns the team that owns an agent, or "".
func (p *Policy) Team(agent string) string {
	for _, a := range p.agentSettings(agent) {
		if a.Team != "" {
			return a.Team
		}
	}
	return ""
}

// ToolSettings returns the entries that apply to a tool, most specific first.
func (p *Policy) ToolSettings(tool record.Tool) []Tool {
	if len(p.Tools) == 0 {
		return nil
	}
	keys := []string{tool.Name}
	if tool.Server != "" {
		keys = []string{tool.String(), tool.Name}
	}
	var found []Tool
	for _, key := range append(keys, p.LooseKeys(tool)...) {
		if t, ok := p.Tools[key]; ok {
			found = append(found, t)
		}
	}
	return found
}

// Capabilities returns what the operator declared of a tool: zero if nothing.
func (p *Policy) Capabilities(tool record.Tool) record.Capabilities {
	for _, t := range p.ToolSettings(tool) {
		if t.Capabilities == nil {
			continue
		}
		set := record.Declared
		for _, c := range t.Capabilities {
			set |= capabilities[c]
		}
		return set
	}
	return 0
}
