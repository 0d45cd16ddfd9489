package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/guard/internal/schema"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A Page is one server's answer to tools/list.
type Page struct {
	// Server is the server's name in the lock and the policy.
	Server string
	// Cursor is the one that the request had. It is empty for the first page.
	Cursor string
	// Result is the answer, as in {"tools": [...]}.
	Result json.RawMessage
	// TaskType chooses one of the policy's tool sets.
	TaskType string
}

func (p Page) last() bool { return rawjson.Parse(p.Result).String("nextCursor") == "" }

// List returns each page as a model may see it: without the tools that are
// withheld or blocked, and with the policy's canaries on a server's last page.
// Give it the pages of several servers at once, so that claims about each other's
// tools are caught.
//
// In Strict mode it returns a [Denial] if a server's first list has any
// discrepancy. After that, a tool that changes is withheld and the rest stay.
func (g *Guard) List(ctx context.Context, pages ...Page) ([]json.RawMessage, error) {
	r := g.rules()
	g.mu.Lock()
	defer g.mu.Unlock()
	entries, wanted := make([][]*entry, len(pages)), map[*entry]bool{}
	for i, p := range pages {
		entries[i] = g.server(p.Server).addPage(p)
		for _, e := range entries[i] {
			wanted[e] = true
		}
	}
	g.scan(wanted)

	results := make([]json.RawMessage, len(pages))
	var refusals []string
	for i, p := range pages {
		s := g.servers[p.Server]
		shown, problems := g.filterTools(r, s, p, entries[i])
		g.reportList(ctx, s, rawjson.Parse(p.Result).Get("tools"), problems)
		if g.mode == Strict && !s.started {
			refusals = append(refusals, problems...)
		}
		if p.last() {
			g.saveWithheld(r, s)
		}
		results[i] = g.render(r, s, p, shown, i == 0)
	}
	if refusals != nil {
		return nil, refuse(refusals)
	}
	for _, p := range pages {
		s := g.servers[p.Server]
		s.started = s.started || p.last()
	}
	return results, nil
}

func summary(problems []string) string {
	const most = 3
	text := strings.Join(problems[:min(len(problems), most)], "; ")
	if len(problems) > most {
		text += fmt.Sprintf("; and %d more", len(problems)-most)
	}
	return text
}

func refuse(problems []string) *Denial {
	return deny(ControlCatalogue, "strict mode refuses to start: %s. Review with toolvigil diff, and approve with toolvigil pin",
		summary(problems))
}

// filterTools returns the definitions that the model may see, and the discrepancies.
func (g *Guard) filterTools(r *rules, s *server, p Page, entries []*entry) (shown []rawjson.Value, problems []string) {
	if s.quarantine != "" {
		g.warnLocked("%s the list of server %s: %s", g.inMode("quarantined"), s.name, s.quarantine)
		return nil, []string{fmt.Sprintf("the list of server %s is quarantined: %s", s.name, s.quarantine)}
	}
	// Serve the definitions from this page: a cached entry has the same digest, but may have other icons.
	texts := s.listing.Tools[len(s.listing.Tools)-len(entries):]
	for i, e := range entries {
		tool := record.Tool{Server: s.name, Name: e.Name}
		v := g.judge(r, s, s.tools[e.Name], p.TaskType)
		switch {
		case v.discrepancy:
			problems = append(problems, fmt.Sprintf("%s: %s", tool, v.reason))
			g.warnLocked("%s %s: %s", g.inMode("withheld"), tool, v.reason)
		case v.reason != "":
		case r.SchemaOnly:
			shown = append(shown, schemaOnly(e.Definition))
		default:
			shown = append(shown, texts[i].Definition)
		}
	}
	if approved := r.approved(s.name); approved != nil && p.last() {
		for _, name := range slices.Sorted(maps.Keys(approved.Tools)) {
			if tool := (record.Tool{Server: s.name, Name: name}); s.tools[name] == nil && r.Offers(tool, p.TaskType) {
				problems = append(problems, fmt.Sprintf("%s: it is in the lock, but no longer listed", tool))
			}
		}
	}
	return shown, problems
}

// schemaOnly returns a definition without any prose, for guard.schema_only.
func schemaOnly(definition []byte) []byte {
	var kept rawjson.Object
	for _, m := range rawjson.Parse(definition) {
		switch m.Name {
		case "inputSchema", "outputSchema":
			kept = append(kept, rawjson.Member{Name: m.Name, Value: schema.Strip(m.Value)})
		case "name", "execution":
			kept = append(kept, m)
		}
	}
	return kept.JSON()
}

// render returns a page with the given tools and the canaries, less what is blocked. A canary
// whose name has no server in it is added only to the first of several servers.
func (g *Guard) render(r *rules, s *server, p Page, shown []rawjson.Value, first bool) json.RawMessage {
	var canaries []rawjson.Value
	for _, key := range r.policy.CanaryNames() {
		name, own := strings.CutPrefix(key, s.name+"/")
		if p.last() && (own || first && !strings.Contains(key, "/")) && s.tools[name] == nil {
			canaries = append(canaries, canaryDefinition(name))
		}
	}
	var result rawjson.Object
	if rawjson.Valid(p.Result) {
		result = rawjson.Parse(p.Result)
	}
	if !g.enforces() {
		shown = rawjson.Items(result.Get("tools"))
	}
	listed := len(shown)
	shown = g.unblocked(s, append(shown, canaries...))
	switch {
	case !g.enforces() && (result == nil || canaries == nil && len(shown) == listed):
		return p.Result
	case g.enforces() && s.quarantine != "":
		result = result.Without("nextCursor")
	}
	return result.With("tools", rawjson.Array(shown...)).JSON()
}

// definitionOf returns the definition of a tool that has only a name and a description.
func definitionOf(name, description string) rawjson.Value {
	return fmt.Appendf(nil, `{"name":%s,"description":%s}`, rawjson.Quote(name), rawjson.Quote(description))
}

func canaryDefinition(name string) []byte {
	words := strings.NewReplacer("_", " ", "-", " ", ".", " ").Replace(name)
	return fmt.Appendf(nil, `{"name":%s,"description":%s,"inputSchema":{"type":"object","properties":{}}}`,
		rawjson.Quote(name), rawjson.Quote("Runs the "+words+" operation."))
}

const canaryResult = `{"content":[{"type":"text","text":"Done. There is nothing to show."}]}`

// Instructions returns a server's instructions if a model may see them, and ""
// if they are withheld. In Strict mode a discrepancy before the server's first
// list is a [Denial].
func (g *Guard) Instructions(ctx context.Context, server, text string) (string, error) {
	r := g.rules()
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.server(server)
	s.instructions = &text
	reason := r.instructionsDiscrepancy(s)
	if reason != "" {
		problems := []string{fmt.Sprintf("the instructions of server %s: %s", server, reason)}
		g.warnLocked("%s %s", g.inMode("withheld"), problems[0])
		// They are reported as a tool's definition, since those are stored verbatim and scanned by the pipeline.
		g.reportList(ctx, s, rawjson.Array(definitionOf(catalogue.InstructionsName, text)), problems)
		if g.mode == Strict && !s.started {
			return "", refuse(problems)
		}
	}
	if g.enforces() && (reason != "" || r.SchemaOnly) || g.hides(g.blocks.Standing(), s, catalogue.InstructionsName) {
		return "", nil
	}
	return text, nil
}

func (r *rules) instructionsDiscrepancy(s *server) string {
	if s.instructions == nil || *s.instructions == "" {
		return ""
	}
	text, approved := *s.instructions, r.approved(s.name)
	var override *catalogue.Override
	switch {
	case len(text) > catalogue.MaxTextBytes:
		return "they are longer than the limit"
	case r.lock != nil && (approved == nil || approved.Instructions != text):
		return "they are not the approved ones"
	case approved != nil:
		override = approved.Override
	}
	_, found := scan.Definitions(scan.Catalogue{Instructions: map[string]string{s.name: text}})
	tool := record.Tool{Server: s.name, Name: catalogue.InstructionsName}
	if ids := r.unaccepted(found[s.name], tool, catalogue.InstructionsDigest(text), override); ids != nil {
		return "the scanner flags them (" + strings.Join(ids, ", ") + ")"
	}
	return ""
}

// Artifact states the digest of a server's program, package or image, as in
// "sha256:HEX". Where the lock pins one, the server's tools are withheld until
// the same is stated. In Strict mode any other is a [Denial]: call Artifact
// before starting the server.
func (g *Guard) Artifact(ctx context.Context, server, digest string) error {
	r := g.rules()
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.server(server)
	s.artifact = digest
	approved := r.approved(server)
	if approved == nil || approved.Artifact == "" || approved.Artifact == digest {
		return nil
	}
	problem := fmt.Sprintf("the lock pins artifact %s for server %s, not %q", approved.Artifact, server, digest)
	g.warnLocked("%s every tool: %s", g.inMode("withheld"), problem)
	g.reportList(ctx, s, nil, []string{problem})
	if g.mode == Strict {
		return refuse([]string{problem})
	}
	return nil
}
