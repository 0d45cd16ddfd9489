package guard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/guard/internal/schema"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// rules is an immutable snapshot of the policy and the lock.
type rules struct {
	policy.Guard
	policy *policy.Policy
	// lock is nil if there is none.
	lock *catalogue.Lock
	// schemas holds the operator's output schemas, by key in the policy.
	schemas       map[string]*schema.Schema
	customSecrets []secretPattern
}

type secretPattern struct {
	class   string
	pattern *regexp.Regexp
}

// loadPolicy returns rules with no lock.
func loadPolicy(path string) (*rules, error) {
	p, err := policy.Load(path)
	if err != nil {
		return nil, err
	}
	r := &rules{Guard: p.Guard.WithDefaults(), policy: p, schemas: map[string]*schema.Schema{}}
	for key, tool := range p.Tools {
		if tool.OutputSchema == nil {
			continue
		}
		text, err := json.Marshal(tool.OutputSchema)
		if err == nil {
			r.schemas[key], err = schema.Compile(text)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: the output_schema of %q is not a JSON Schema: %w", path, key, err)
		}
	}
	for _, class := range slices.Sorted(maps.Keys(p.Inspect.Secrets)) {
		pattern, err := p.Inspect.Secrets[class].Compile()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		r.customSecrets = append(r.customSecrets, secretPattern{record.SecretClass + string(class), pattern})
	}
	return r, nil
}

// approved returns what the lock holds of a server, or nil.
func (r *rules) approved(server string) *catalogue.Server {
	if r.lock == nil {
		return nil
	}
	return r.lock.Servers[server]
}

func (r *rules) pin(tool record.Tool) *catalogue.Pin {
	if server := r.approved(tool.Server); server != nil {
		return server.Tools[tool.Name]
	}
	return nil
}

// settingKeys lists the policy's keys for a tool, most specific first. A tool named "other/name" does not get the
// settings of the tool "name" on the server "other".
func (r *rules) settingKeys(tool record.Tool) []string {
	keys := []string{tool.String()}
	if !strings.Contains(tool.Name, "/") {
		keys = append(keys, tool.Name)
	}
	return append(keys, r.policy.LooseKeys(tool)...)
}

// undeclaredCapabilities assumes the worst of a tool whose capabilities the policy does not state.
const undeclaredCapabilities = record.Untrusted | record.Private | record.External

// settings is what the policy says of one tool.
type settings struct {
	can       record.Capabilities
	approval  policy.Approval
	maxTokens uint32
	output    *schema.Schema
}

func (r *rules) settings(tool record.Tool) (s settings) {
	var ceiling *uint32
	for _, key := range r.settingKeys(tool) {
		t := r.policy.Tools[key]
		if t.Capabilities != nil && s.can == 0 {
			s.can = r.policy.Capabilities(record.Tool{Name: key})
		}
		s.approval, s.output = cmp.Or(s.approval, t.Approval), cmp.Or(s.output, r.schemas[key])
		ceiling = cmp.Or(ceiling, t.ReturnCeiling)
	}
	s.can, s.maxTokens = cmp.Or(s.can, undeclaredCapabilities), *cmp.Or(ceiling, r.Returns.MaxTokens)
	return s
}

// allowsFlow reports whether a rule lets one tool's private data go to another.
func (r *rules) allowsFlow(from, to record.Tool) bool {
	return slices.ContainsFunc(r.Flows, func(f policy.Flow) bool { return f.To.Has(to) && (f.From == nil || f.From.Has(from)) })
}

func (r *rules) allowsSecrets(to record.Tool) bool {
	return slices.ContainsFunc(r.Flows, func(f policy.Flow) bool { return f.To.Has(to) && f.Secrets })
}

// secrets finds the matches of the built-in secret patterns and of the policy's inspect.secrets, in text order.
func (r *rules) secrets(text string) []sensitive.Match {
	found := sensitive.Secrets(text)
	for _, kind := range r.customSecrets {
		var own []sensitive.Match
		for _, at := range kind.pattern.FindAllStringIndex(text, -1) {
			own = append(own, sensitive.Match{Class: kind.class, Start: at[0], End: at[1]})
		}
		found = sensitive.Merge(own, found)
	}
	return found
}
