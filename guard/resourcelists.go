package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Beside tools, a server offers prompts, resources and templates of resources.
// The lock does not pin these, so the scanner alone judges their entries.

// A listFormat names the JSON member that holds a list's entries, and the kind of entry.
type listFormat struct{ member, kind string }

var listFormats = map[string]listFormat{
	"prompts/list":             {"prompts", "prompt"},
	"resources/list":           {"resources", "resource"},
	"resources/templates/list": {"resourceTemplates", "template"},
}

// definition returns an entry as spans and suppressions know it: as a tool with
// a name such as "(prompt) NAME", in the way of a server's instructions.
func (l listFormat) definition(entry rawjson.Value) (name string, definition rawjson.Value) {
	object := rawjson.Parse(entry)
	name = strings.TrimSpace("(" + l.kind + ") " + object.String("name"))
	i := slices.IndexFunc(object, func(m rawjson.Member) bool { return m.Name == "name" })
	if i < 0 || rawjson.Kind(object[i].Value) != '"' || !rawjson.Unambiguous(entry) {
		// A malformed entry is scanned whole as text, since clients differ in which part of it they would read.
		return name, definitionOf(name, string(entry))
	}
	object[i].Value = rawjson.Quote(name)
	return name, object.JSON()
}

// filterList returns a page of prompts, resources or templates without the entries that are withheld or blocked.
func (g *Guard) filterList(ctx context.Context, l listFormat, server string, page json.RawMessage) (json.RawMessage, error) {
	if rawjson.Kind(page) != '{' || !rawjson.Valid(page) {
		if g.enforces() {
			return nil, deny(ControlResult, "the list of %ss of server %s is not a JSON object", l.kind, server)
		}
		return page, nil
	}
	r, blocks, result := g.rules(), g.blocks.Standing(), rawjson.Parse(page)
	entries := rawjson.Items(result.Get(l.member))
	var c scan.Catalogue
	for _, entry := range entries {
		name, definition := l.definition(entry)
		c.Tools = append(c.Tools, scan.Tool{Server: server, Name: name, JSON: definition})
	}
	// A list can be long, so it is scanned before g.mu is locked, and calls do not wait for it.
	findings, _ := scan.Definitions(scan.Catalogue{Tools: append(c.Tools, g.toolNames()...)})

	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.server(server)
	var shown, flagged []rawjson.Value
	var problems []string
	for i, t := range c.Tools {
		tool := record.Tool{Server: server, Name: spanName(t.Name)}
		ids, digest := r.flags(findings[i], tool, t.JSON)
		if ids != nil {
			problem := fmt.Sprintf("%s: the scanner flags its entry (%s)", tool, strings.Join(ids, ", "))
			g.warnLocked("%s %s; its digest is %s", g.inMode("withheld"), problem, digest)
			flagged, problems = append(flagged, t.JSON), append(problems, problem)
		}
		blocked := g.matchingBlock(blocks, tool, &entry{Tool: catalogue.Tool{Digest: digest}}, nil) != nil
		if !blocked && (ids == nil || !g.enforces()) {
			shown = append(shown, entries[i])
		}
	}
	if flagged != nil {
		// They are reported as tools' definitions, since those are stored verbatim and scanned by the pipeline.
		g.reportList(ctx, s, rawjson.Array(flagged...), problems)
	}
	if !g.enforces() && len(shown) == len(entries) {
		return page, nil
	}
	// This also drops a second member that a client could take for the list.
	return result.With(l.member, rawjson.Array(shown...)).JSON(), nil
}

// flags lists the unaccepted rules that flag an entry, and gives its digest if the scanner flags it at all.
func (r *rules) flags(findings []scan.Finding, tool record.Tool, definition []byte) (ids []string, digest string) {
	// Resources are told apart by URI, and honest ones share names.
	findings = slices.DeleteFunc(findings, func(f scan.Finding) bool { return f.Rule == ruleLookAlikeName })
	if !scan.Flagged(findings) {
		return nil, ""
	}
	digest, _ = catalogue.Digest(definition) // On error the digest is empty, and matches no suppression.
	return r.unaccepted(findings, tool, digest, nil), digest
}

// toolNames returns every known tool by name alone, so that claims about them are caught.
func (g *Guard) toolNames() (tools []scan.Tool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range g.servers {
		for name := range s.tools {
			tools = append(tools, scan.Tool{Server: s.name, Name: name, JSON: []byte("{}")})
		}
	}
	return tools
}
