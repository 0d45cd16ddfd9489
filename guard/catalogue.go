package guard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/toolvigil/toolvigil/guard/internal/schema"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// ruleLookAlikeName is the scanner's rule for names that can be taken for each other.
const ruleLookAlikeName = "look_alike_name"

// server is the latest known state of one MCP server. Guard.mu guards it.
type server struct {
	name string
	// artifact is the digest that was given to [Guard.Artifact].
	artifact string
	// instructions is nil until they are seen.
	instructions *string
	tools        map[string]*entry
	// listing is the list that is being paged through, and listed holds the names on its pages so far.
	listing *catalogue.List
	listed  map[string]bool
	// quarantine says why the server's last tool list was rejected entirely, or is "".
	quarantine string
	// started is set once a whole list has been accepted.
	started bool
}

// entry is the latest definition of a tool.
type entry struct {
	catalogue.Tool
	findings []scan.Finding
	// duplicated is set if the list held another definition of the same name.
	duplicated    bool
	input, output func() (*schema.Schema, error)
}

func newEntry(tool catalogue.Tool) *entry {
	compiled := func(name string) func() (*schema.Schema, error) {
		return sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(rawjson.Parse(tool.Definition).Get(name)) })
	}
	return &entry{Tool: tool, input: compiled("inputSchema"), output: compiled("outputSchema")}
}

func (g *Guard) server(name string) *server {
	if g.servers[name] == nil {
		g.servers[name] = &server{name: name, tools: map[string]*entry{}}
	}
	return g.servers[name]
}

// addPage adds a page to what is known, and returns its entries in order.
func (s *server) addPage(p Page) (entries []*entry) {
	if p.Cursor == "" || s.listing == nil {
		s.listing, s.listed, s.quarantine = &catalogue.List{}, map[string]bool{}, ""
	}
	if s.quarantine != "" {
		return nil
	}
	before := len(s.listing.Tools)
	// Only the tools are read, so that no other member can make a page pass for something else.
	err := errors.New(`it is not a JSON object with "tools"`)
	if tools := rawjson.Parse(p.Result).Get("tools"); tools != nil && rawjson.Valid(p.Result) {
		err = s.listing.Add(fmt.Appendf(nil, `{"result":{"tools":%s}}`, tools))
	}
	if err != nil {
		s.quarantine, s.tools = err.Error(), map[string]*entry{}
		return nil
	}
	for _, tool := range s.listing.Tools[before:] {
		e := s.tools[tool.Name]
		if changed := e == nil || e.Digest != tool.Digest; changed || !s.listed[tool.Name] && e.duplicated {
			e = newEntry(tool)
			e.duplicated = changed && s.listed[tool.Name]
		}
		s.tools[tool.Name], s.listed[tool.Name] = e, true
		entries = append(entries, e)
	}
	if p.last() {
		maps.DeleteFunc(s.tools, func(name string, _ *entry) bool { return !s.listed[name] })
	}
	return entries
}

// scan runs the scanner on the given entries. It is also given the name of every other known tool, so that it can
// find look-alike names and claims about other tools.
func (g *Guard) scan(wanted map[*entry]bool) {
	var c scan.Catalogue
	var entries []*entry
	for _, s := range g.servers {
		for _, name := range slices.Sorted(maps.Keys(s.tools)) {
			e, text := s.tools[name], []byte("{}")
			if wanted[e] {
				text = e.Definition
			}
			entries, c.Tools = append(entries, e), append(c.Tools, scan.Tool{Server: s.name, Name: name, JSON: text})
		}
	}
	findings, _ := scan.Definitions(c)
	for i, e := range entries {
		if wanted[e] {
			e.findings = findings[i]
		}
	}
}

// unaccepted lists the flagging rules that the operator has not accepted for this version.
func (r *rules) unaccepted(findings []scan.Finding, tool record.Tool, digest string, override *catalogue.Override) (ids []string) {
	for _, f := range findings {
		_, suppressed := r.policy.Suppressed(f.Rule, tool, digest)
		if f.Flags && !suppressed && !override.Covers(f.Rule) && !slices.Contains(ids, f.Rule) {
			ids = append(ids, f.Rule)
		}
	}
	return ids
}

// serverProblem says what is wrong with a server as a whole, or "".
func (r *rules) serverProblem(s *server) string {
	approved := r.approved(s.name)
	switch {
	case s.quarantine != "":
		return "its server's list is quarantined"
	case approved == nil || approved.Artifact == "" || approved.Artifact == s.artifact:
		return ""
	case s.artifact == "":
		return "the lock pins its server's artifact, and none was given to compare"
	}
	return "its server's artifact is not the approved one"
}

// discrepancy says why a definition must not reach the model, or "". The reason quotes no text from the server,
// since a model may be shown it.
func (r *rules) discrepancy(s *server, e *entry) string {
	tool := record.Tool{Server: s.name, Name: e.Name}
	pin := r.pin(tool)
	var override *catalogue.Override
	switch {
	case r.serverProblem(s) != "":
		return r.serverProblem(s)
	case e.duplicated:
		return "its server lists two definitions of it"
	case r.lock != nil && pin == nil:
		return "it is not in the lock"
	case pin != nil && pin.Digest != e.Digest:
		return "its definition has changed since it was approved"
	case pin != nil:
		override = pin.Override
	}
	ids := r.unaccepted(e.findings, tool, e.Digest, override)
	if pin != nil {
		// A pinned tool stays listed when another server imitates its name. Only the imitation is withheld.
		ids = slices.DeleteFunc(ids, func(id string) bool { return id == ruleLookAlikeName })
	}
	if len(ids) > 0 {
		return "the scanner flags its definition (" + strings.Join(ids, ", ") + ")"
	}
	return ""
}

// A verdict says why a tool is withheld from the model. The zero value allows the tool.
type verdict struct {
	reason string
	// discrepancy is false for a tool that the operator left out on purpose.
	discrepancy bool
}

// judge is the one place that decides whether a tool is withheld, for lists and calls alike.
func (g *Guard) judge(r *rules, s *server, e *entry, taskType string) verdict {
	tool := record.Tool{Server: s.name, Name: e.Name}
	if !r.Offers(tool, taskType) {
		return verdict{reason: "it is outside the allow-list or the task's tool set"}
	}
	reason := r.discrepancy(s, e)
	if reason == "" && r.RefuseLethalThree && g.completesLethalThree(r, tool, taskType) {
		reason = "it is a way out, beside untrusted input and private data (guard.refuse_lethal_three)"
	}
	return verdict{reason, reason != ""}
}

// completesLethalThree reports whether exit can send data out while the model also has tools that return untrusted
// input and private data.
func (g *Guard) completesLethalThree(r *rules, exit record.Tool, taskType string) bool {
	if !r.settings(exit).can.MaySend() {
		return false
	}
	var untrusted, private bool
	for _, s := range g.servers {
		for _, e := range s.tools {
			tool := record.Tool{Server: s.name, Name: e.Name}
			if r.Offers(tool, taskType) && r.discrepancy(s, e) == "" {
				can := r.settings(tool).can
				untrusted = untrusted || can.Any(record.Untrusted)
				private = private || can.Any(record.Private) && !r.allowsFlow(tool, exit)
			}
			if untrusted && private {
				return true
			}
		}
	}
	return false
}

// toolStatus says whether a called tool is listed, is a canary, or must be denied as withheld.
type toolStatus struct {
	// entry is nil for a tool that was not listed.
	entry  *entry
	canary bool
	denial *Denial
}

func (g *Guard) toolStatus(r *rules, tool record.Tool, taskType string) (st toolStatus) {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := cmp.Or(g.servers[tool.Server], &server{name: tool.Server})
	st.entry, st.canary = s.tools[tool.Name], r.policy.IsCanary(tool)
	reason := ""
	switch {
	case st.entry != nil:
		reason = g.judge(r, s, st.entry, taskType).reason
	case st.canary:
	// In Observe mode no list is fetched for a client that has its own, so an unknown tool counts only once a list was seen.
	case g.enforces() || s.started:
		reason = cmp.Or(r.serverProblem(s), "its server has not listed it")
	}
	if reason != "" {
		st.denial = deny(ControlCatalogue, "%s is withheld: %s", tool, reason)
	}
	return st
}
