package guard

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/renameio/v2/maybe"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

// saveWithheld saves a server's catalogue for diff and pin while any of it is withheld.
// They get the very text that was refused, which the server may never show again.
func (g *Guard) saveWithheld(r *rules, s *server) {
	if !g.enforces() || g.files.reviewDir == "" || s.quarantine != "" {
		return
	}
	withheld := r.instructionsDiscrepancy(s) != ""
	var tools []rawjson.Value
	for _, name := range slices.Sorted(maps.Keys(s.tools)) {
		tools = append(tools, s.tools[name].Definition)
		withheld = withheld || r.discrepancy(s, s.tools[name]) != ""
	}
	if !withheld {
		return
	}
	var saved rawjson.Object
	if s.instructions != nil {
		saved = saved.With("instructions", rawjson.Quote(*s.instructions))
	}
	text := jsontext.Value(saved.With("tools", rawjson.Array(tools...)).JSON())
	_ = text.Indent(jsontext.WithIndent("  ")) // It is valid, and would serve on one line.
	path := filepath.Join(g.files.reviewDir, catalogue.WithheldFile(s.name))
	data := append(catalogue.EscapeInvisible(text), '\n')
	if err := cmp.Or(os.MkdirAll(g.files.reviewDir, 0o755), maybe.WriteFile(path, data, 0o600)); err != nil {
		g.warnLocked("cannot queue the withheld definitions of server %s: %v", s.name, err)
		return
	}
	g.warnLocked("review what was withheld with: toolvigil diff --server %s %s", shellWord(s.name), shellWord(path))
}

// shellWord quotes text for a command line. A server may have chosen its own name.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

var plainWord = regexp.MustCompile(`^[\w./][\w./-]*$`)
