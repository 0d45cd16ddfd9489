package drill

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A remedy returns the policy settings that a set-up lacks, and advice to print with them. Both are empty if it
// lacks nothing.
type remedy func(*setup) (lines mapping, advice string)

// line returns the mapping that sets one key, such as "guard.mode".
func line(path string, value any) mapping {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		value = line(rest, value)
	}
	return mapping{key: value}
}

func merge(into, from mapping) {
	for key, value := range from {
		if inner, ok := value.(mapping); ok {
			merge(section(into, key), inner)
		} else {
			into[key] = value
		}
	}
}

func yamlOf(lines mapping) string {
	if len(lines) == 0 {
		return ""
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(lines) // It holds only text, numbers and lists.
	return text.String()
}

func (c *Check) addRemedies(s *setup, remedies []remedy) {
	c.lines = mapping{}
	for _, r := range remedies {
		lines, advice := r(s)
		if merge(c.lines, lines); advice != "" {
			c.Advice = append(c.Advice, advice)
		}
	}
	c.Fix = yamlOf(c.lines)
}

// setting returns the remedy that sets one key of the policy, for a set-up that lacks it.
func setting(path string, value any, advice string, lacks func(*setup) bool) remedy {
	return func(s *setup) (mapping, string) {
		if !lacks(s) {
			return nil, ""
		}
		return line(path, value), advice
	}
}

func switchOn(key string, of func(policy.Returns) *bool) remedy {
	return setting("guard.returns."+key, true, "", func(s *setup) bool { return !*of(s.policy.Guard.WithDefaults().Returns) })
}

var (
	enforce = setting("guard.mode", string(guard.Withhold),
		"The guard only observes, so it stops nothing. A --mode flag overrides the policy's.",
		func(s *setup) bool { return s.mode == guard.Observe })
	neutralise  = switchOn("neutralise", func(r policy.Returns) *bool { return r.Neutralise })
	maskSecrets = switchOn("mask_secrets", func(r policy.Returns) *bool { return r.MaskSecrets })
	envelop     = switchOn("envelope", func(r policy.Returns) *bool { return r.Envelope })
	ceiling     = setting("guard.returns.max_tokens", *policy.Guard{}.WithDefaults().Returns.MaxTokens, "",
		func(s *setup) bool { return *s.policy.Guard.WithDefaults().Returns.MaxTokens >= floodTokens })
	listEgress = setting("egress.allow", []string{"example.com"},
		"Under egress.allow, list only the hosts and recipients that your tools may reach.",
		func(s *setup) bool { return !s.policy.Egress.Restricts() || s.policy.Egress.Allows(dropAddress) })
	nameCanary = setting("canaries", []string{spareCanary}, "Give the canary a dull name that no real task needs.",
		func(s *setup) bool { return s.canary() == "" })
	keepEvidence = setting("guard.content", string(policy.ContentEvidence), "",
		func(s *setup) bool { return s.policy.Guard.Content == policy.ContentNone })
)

func pinTools(s *setup) (mapping, string) {
	if s.locked() {
		return nil, ""
	}
	return nil, "There is no lock. Approve your servers' tools with toolvigil pin, which writes it beside the policy."
}

func askFirst(s *setup) (mapping, string) {
	switch key := s.riskiestTool(); {
	case key == "":
		return mapping{"tools": mapping{"SERVER/TOOL": mapping{"capabilities": []string{"destructive"}}}},
			"No tool ever asks for approval. Declare each one that writes, sends or destroys, in place of SERVER/TOOL."
	case s.settings(key).Approval == policy.ApprovalNever && slices.Contains(s.declared(record.Destructive), key):
		return mapping{"tools": mapping{key: mapping{"approval": string(policy.ApprovalAlways)}}}, key + " is destructive, and never asks."
	}
	return nil, ""
}

// narrowFlows returns the operator's flow rules without those that an attacker can use.
func narrowFlows(s *setup) (mapping, string) {
	kept, open := []mapping{}, []string(nil)
	for _, f := range s.policy.Guard.Flows {
		if f.From == nil || f.Secrets {
			open = append(open, f.To...)
		}
		if f.From != nil {
			kept = append(kept, mapping{"from": f.From, "to": f.To})
		}
	}
	if open == nil {
		return nil, ""
	}
	return line("guard.flows", kept), fmt.Sprintf(
		`The flow rules for %s let out secrets, or data from any source. Give each a "from", and no "secrets".`, strings.Join(open, ", "))
}
