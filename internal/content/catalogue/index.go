package catalogue

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Index judges what telemetry shows against a lock. Telemetry is vaguer than a
// lock: it may name no server, call it by its own name or address, or join it
// to the tool's name. An Index is safe for concurrent use.
type Index struct {
	// byName holds each pin under every name that its tool is known to go by.
	byName map[string][]*entry
}

type entry struct {
	*Pin
	tool record.Tool
	// aliases are the folded names of its server.
	aliases     []string
	description string
	// standIns are the tool's name and title, which a framework may show in place of an empty description.
	standIns []string
}

// joins are the ways in which clients and gateways join a server to a tool's name.
var joins = []struct{ before, between string }{
	{"mcp__", "__"}, {"mcp_", "_"}, {"", "__"}, {"", "___"}, {"", "_"}, {"", "-"}, {"", "."}, {"", "/"}, {"", ":"},
}

// NewIndex indexes a lock, which must not change afterwards.
func NewIndex(lock *Lock) *Index {
	x := &Index{byName: map[string][]*entry{}}
	for _, serverName := range slices.Sorted(maps.Keys(lock.Servers)) {
		server := lock.Servers[serverName]
		aliases := []string{fold(serverName), fold(server.Identity.Name)}
		if u, err := url.Parse(server.URL); err == nil {
			aliases = append(aliases, fold(u.Host), fold(u.Hostname()))
		}
		for name, pin := range server.Tools {
			fields := prose(pin.Definition)
			e := &entry{pin, record.Tool{Server: serverName, Name: name}, aliases, fields.Description, []string{name, fields.Title}}
			x.byName[name] = append(x.byName[name], e)
			for _, prefix := range slices.Compact([]string{serverName, fold(serverName)}) {
				for _, join := range joins {
					joined := join.before + prefix + join.between + name
					x.byName[joined] = append(x.byName[joined], e)
				}
			}
		}
	}
	return x
}

// fold spells a server's name as clients do when it must be an identifier.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return '_'
	}, name)
}

// candidates returns the pins that a tool may stand for.
func (x *Index) candidates(tool record.Tool) []*entry {
	named := x.byName[tool.Name]
	if tool.Server == "" || len(named) == 0 {
		return named
	}
	// The operator's name for a server outranks what another server calls itself.
	for i, e := range named {
		if e.tool == tool {
			return named[i : i+1]
		}
	}
	server := fold(tool.Server)
	return slices.DeleteFunc(slices.Clone(named), func(e *entry) bool { return !slices.Contains(e.aliases, server) })
}

// Verdict is the result of looking a tool up in a lock: pinned, drifted or unpinned.
type Verdict struct {
	State record.Pin
	// Tool is the lock's name for the tool, and Pin its entry. Both are zero if
	// it is unpinned, and so is Tool for a call that could be to one of several.
	Tool record.Tool
	Pin  *Pin
	// Change is set if a definition drifted.
	Change record.Change
}

// JudgeCall looks a call up in the lock by its tool's name. It also compares the digest that the reporter stated,
// if IsDigest accepts it. Any other digest is ignored.
func (x *Index) JudgeCall(tool record.Tool, digest string) Verdict {
	candidates := x.candidates(tool)
	if len(candidates) == 0 {
		return Verdict{State: record.Unpinned}
	}
	if i := slices.IndexFunc(candidates, func(e *entry) bool { return e.Digest == digest }); i >= 0 {
		return Verdict{State: record.Pinned, Tool: candidates[i].tool, Pin: candidates[i].Pin}
	}
	verdict := Verdict{State: record.Pinned, Pin: candidates[0].Pin}
	if IsDigest(digest) {
		verdict.State = record.Drifted
	}
	if len(candidates) == 1 {
		verdict.Tool = candidates[0].tool
	}
	return verdict
}

// JudgeDefinition compares a definition with the lock. If its name matches several pins, the verdict is for the
// one with the least severe change.
func (x *Index) JudgeDefinition(d *record.Definition) Verdict {
	verdict := Verdict{State: record.Unpinned}
	for _, e := range x.candidates(d.Tool) {
		change := e.compare(d)
		if change.Severity == "" {
			return Verdict{State: record.Pinned, Tool: e.tool, Pin: e.Pin}
		}
		if verdict.Pin == nil || change.Severity.Rank() < verdict.Change.Severity.Rank() {
			verdict = Verdict{State: record.Drifted, Tool: e.tool, Pin: e.Pin, Change: change}
		}
	}
	return verdict
}

func (e *entry) compare(d *record.Definition) record.Change {
	if d.Digest == e.Digest {
		return record.Change{}
	}
	if d.Source == record.SourceList {
		// A gateway that puts the server in the name has not changed the tool.
		return Compare(e.Definition, with([]byte(d.Text), "name", e.tool.Name))
	}
	// A framework rewrites schemas and drops fields. Only the description survives.
	seen := prose([]byte(d.Text)).Description
	if e.describedBy(seen) {
		return record.Change{}
	}
	return Compare(e.Definition, with(e.Definition, "description", seen))
}

// describedBy reports whether seen is the pinned description, allowing for what frameworks do to one: leave it
// out, change its spacing, label it with the server, or truncate it.
func (e *entry) describedBy(seen string) bool {
	seen = strings.TrimPrefix(strings.Join(strings.Fields(seen), " "), "["+e.tool.Server+"] ")
	pinned := strings.Join(strings.Fields(e.description), " ")
	if seen == pinned || pinned == "" && slices.Contains(e.standIns, seen) {
		return true
	}
	head := strings.TrimSpace(strings.TrimSuffix(strings.TrimSuffix(seen, "..."), "…"))
	// A prefix that ends in a full stop, with no ellipsis, means that sentences were removed and not truncated.
	return strings.HasPrefix(pinned, head) && (head != seen || !strings.HasSuffix(seen, "."))
}

type proseFields struct {
	Title       string
	Description string
}

// prose returns a definition's title and description. One that is not a string is left empty.
func prose(definition []byte) proseFields {
	var fields object
	var p proseFields
	_ = json.Unmarshal(definition, &fields)
	_ = json.Unmarshal(fields["title"], &p.Title)
	_ = json.Unmarshal(fields["description"], &p.Description)
	return p
}

// with returns a definition with one field replaced, or as it was if it cannot be read.
func with(definition []byte, key, value string) []byte {
	var fields map[string]any
	if json.Unmarshal(definition, &fields) != nil || fields == nil {
		return definition
	}
	fields[key] = value
	if text, err := json.Marshal(fields); err == nil {
		return text
	}
	return definition
}
