// Package clicksql turns a query into SQL over the documented views, in the
// dialect of Grafana's ClickHouse data source: with its macros, and with
// dashboard variables left for Grafana to fill in.
package clicksql

import (
	"cmp"
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
)

//go:embed sql
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{"join": strings.Join}).ParseFS(files, "sql/*.sql"))

// For returns the SQL for a query. A filter is a list of literal names, or one
// variable, as in "$agent".
func For(q query.Query) (string, error) {
	q, err := q.Complete()
	if err != nil {
		return "", err
	}
	s, outer := statement{Query: q}, "list.sql"
	if q.Kind == query.Metric {
		var known bool
		if s.Figure, known = figures[q.Metric]; !known {
			return "", fmt.Errorf("no SQL for the metric %q", q.Metric)
		}
		outer = "metric.sql"
	} else if s.Rows, err = s.render(string(q.Kind) + ".sql"); err != nil {
		return "", err
	}
	sql, err := s.render(outer)
	return withFunctions(sql), err
}

// statement is what the templates see.
type statement struct {
	query.Query
	Figure figure
	// Rows is the SQL of a list's rows.
	Rows string
}

var blankLines = regexp.MustCompile(`\n\s*\n`)

func (s statement) render(name string) (string, error) {
	var sql strings.Builder
	err := templates.ExecuteTemplate(&sql, name, s)
	return strings.TrimSpace(blankLines.ReplaceAllString(sql.String(), "\n")), err
}

// In returns the condition that an expression is among the selected.
//
// No SQL format of Grafana's escapes a backslash, and its data source expands
// macros even inside strings. So a variable enters SQL percent-encoded, which
// leaves nothing that either could misread.
func (statement) In(selected []string, expression string) string {
	if query.Names(selected) == nil {
		return "true"
	}
	if name, isVariable := strings.CutPrefix(selected[0], "$"); isVariable {
		return fmt.Sprintf("$__conditionalAll(%[2]s IN chosen('${%[1]s:percentencode}'), $%[1]s)", name, expression)
	}
	var quoted []string
	for _, name := range query.Names(selected) {
		quoted = append(quoted, quote(name))
	}
	return expression + " IN (" + strings.Join(quoted, ", ") + ")"
}

func quote(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}

// And is In as a further line of a WHERE clause, or nothing if all are selected.
func (s statement) And(selected []string, expression string) string {
	if len(selected) == 0 {
		return ""
	}
	return "\n    AND " + s.In(selected, expression)
}

// OfAgents, OfTools and OfIncident filter a view that is aliased v.
func (s statement) OfAgents() string {
	return s.And(s.Agents, "v.agent") + s.And(s.Environments, "v.environment")
}

func (s statement) OfTools() string { return s.And(s.Tools, "full_name(v.server, v.tool)") }

func (s statement) OfIncident(column string) string {
	if s.Incident == "" {
		return ""
	}
	return s.And([]string{s.Incident}, column)
}

// TheIncident is the id of a timeline's incident. With none chosen it matches nothing.
func (s statement) TheIncident() string {
	return "decodeURLComponent('${" + strings.TrimPrefix(s.Incident, "$") + ":percentencode}')"
}

// Mark returns the columns of an annotation, before its text is escaped.
func (s statement) Mark() (string, error) {
	mark, known := marks[s.Kind]
	if !known {
		return "", fmt.Errorf("no annotations for %s", s.Kind)
	}
	// Grafana renders an annotation as HTML.
	return fmt.Sprintf("%s AS time, %s AS timeEnd, encodeXMLComponent(%s) AS text, %s AS tags", mark.from, cmp.Or(mark.to, mark.from),
		mark.text, mark.tags), nil
}

var marks = map[query.Kind]struct{ from, to, text, tags string }{
	query.Incidents:   {"opened", "ifNull(resolved, $__toTime)", "title", "concat(severity, ',', incident)"},
	query.Alerts:      {"fired", "", "summary", "concat(severity, ',', detector)"},
	query.Definitions: {"`first seen`", "", "concat(tool, ': ', change)", "'definition'"},
}

// invisible matches what safetext.Invisible does.
const invisible = `[^\pL\pM\pN\pP\pS ]|[\x{34F}\x{115F}\x{1160}\x{17B4}\x{17B5}\x{180B}-\x{180F}\x{2800}\x{3164}` +
	`\x{FE00}-\x{FE0F}\x{FFA0}\x{E0100}-\x{E01EF}]`

// functions are defined at the head of each statement that uses them, since a
// read-only user can create none. Each may use those before it.
var functions = []struct{ name, sql string }{
	{"hidden", "s -> match(s, " + quote(invisible) + ")"},
	{"code_point", "c -> replaceRegexpOne(hex(convertCharset(c, 'UTF-8', 'UTF-32BE')), '^0{0,4}', '')"},
	{"visible", "s -> if(hidden(s), arrayStringConcat(arrayMap(c -> if(hidden(c), concat('<U+', code_point(c), '>'), c), " +
		"ngrams(toString(s), 1))), toString(s))"},
	{"spell", "s -> if(s = " + quote(query.All) + ", " + quote(query.Escape(query.All)) + ", replaceAll(visible(s), ',', " +
		quote(query.Escape(",")) + "))"},
	{"spell_environment", "s -> if(s = '', " + quote(query.NoEnvironment) + ", spell(s))"},
	{"full_name", "(s, t) -> concat(s, if(s = '', '', '/'), t)"},
	{"spell_tool", "(s, t) -> spell(full_name(s, t))"},
	{"character", "c -> if(startsWith(c, '<U+'), convertCharset(unhex(leftPad(substring(c, 4, -1), 8, '0')), 'UTF-32BE', 'UTF-8'), c)"},
	{"unspelt", "s -> if(s = " + quote(query.NoEnvironment) +
		`, '', arrayStringConcat(arrayMap(c -> character(c), extractAll(s, '<U[+][0-9A-F]{4,6}>|.'))))`},
	// Grafana writes several selections as {a,b}. As in query.Names, each is matched both as given and unescaped.
	{"chosen", `s -> arrayFlatten(arrayMap(n -> [n, unspelt(n)], ` +
		`splitByChar(',', replaceRegexpOne(decodeURLComponent(s), '^[{](.*)[}]\\z', '\\1'))))`},
}

func withFunctions(sql string) string {
	var used []string
	for _, f := range slices.Backward(functions) {
		if strings.Contains(sql+strings.Join(used, ""), f.name+"(") {
			used = slices.Insert(used, 0, "("+f.sql+") AS "+f.name)
		}
	}
	if len(used) == 0 {
		return sql
	}
	head := "WITH\n    " + strings.Join(used, ",\n    ")
	if rest, merges := strings.CutPrefix(sql, "WITH"); merges {
		return head + "," + rest
	}
	return head + "\n" + sql
}
