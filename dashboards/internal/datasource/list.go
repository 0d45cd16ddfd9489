package datasource

import (
	"context"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/data"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// maxRows bounds what one query reads from the API.
const maxRows = 4 * apiclient.MaxLimit

// A list is a kind of query whose answer is rows of T. It can be shown as a
// table, counted, listed as options or drawn as annotations.
type list[T any] struct {
	// fetch returns the page at a cursor.
	fetch func(context.Context, request, apiclient.Page) (page[T], error)
	// keep applies the filters that the API lacks. It may be nil.
	keep       func(filter, T) bool
	columns    []column[T]
	annotation func(request, T) annotation
	// caption, if set, returns the text that a variable's picker shows for an incident's id.
	caption func(T) string
}

type page[T any] struct {
	rows  []T
	next  string
	notes []string
}

// A column reads one value from a row. Exactly one of text, number and time is set.
type column[T any] struct {
	name   string
	text   func(T) string
	number func(T) *float64
	time   func(T) *time.Time
}

// An annotation marks a time or a period on Grafana's charts.
type annotation struct {
	from, to time.Time
	text     string
	tags     []string
}

func (l list[T]) answer(ctx context.Context, r request) (data.Frames, error) {
	rows, notes, err := l.read(ctx, r)
	if err != nil {
		return nil, err
	}
	shapes := map[query.Format]func(request, []T) *data.Frame{
		query.Table: l.table, query.Number: l.count, query.Options: l.options, query.Annotations: l.annotations,
	}
	frame := shapes[r.Format](r, rows)
	for _, note := range notes {
		frame.AppendNotices(data.Notice{Severity: data.NoticeSeverityInfo, Text: safetext.Visible(note)})
	}
	return data.Frames{frame}, nil
}

func (l list[T]) read(ctx context.Context, r request) (rows []T, notes []string, err error) {
	limit, f := maxRows, r.filter()
	if r.Format == query.Table || r.Format == query.Annotations {
		limit = min(r.Limit, maxRows)
	}
	at := apiclient.Page{Limit: min(max(limit, apiclient.DefaultLimit), apiclient.MaxLimit)}
	for read := 0; ; {
		p, err := l.fetch(ctx, r, at)
		if err != nil {
			return nil, nil, err
		}
		read += max(1, len(p.rows))
		rows = append(rows, slices.DeleteFunc(p.rows, func(row T) bool { return l.keep != nil && !l.keep(f, row) })...)
		if p.next == "" && len(rows) <= limit {
			return rows, p.notes, nil
		}
		if len(rows) >= limit || read >= maxRows {
			rows = rows[:min(limit, len(rows))]
			return rows, append(p.notes,
				fmt.Sprintf("Only the first %d rows were used. Narrow the range or the selection for the rest.", len(rows))), nil
		}
		at.Cursor = p.next
	}
}

func each[T, V any](rows []T, read func(T) V) []V {
	values := make([]V, len(rows))
	for i, row := range rows {
		values[i] = read(row)
	}
	return values
}

func (l list[T]) table(r request, rows []T) *data.Frame {
	frame := data.NewFrame(string(r.Kind)).SetMeta(&data.FrameMeta{Type: data.FrameTypeTable, PreferredVisualization: data.VisTypeTable})
	for _, c := range l.columns {
		var values any
		switch {
		case c.number != nil:
			values = each(rows, c.number)
		case c.time != nil:
			values = each(rows, c.time)
		default:
			values = each(rows, c.cell)
		}
		frame.Fields = append(frame.Fields, r.field(c.name, values))
	}
	return frame
}

func (c column[T]) cell(row T) string { return safetext.Visible(c.text(row)) }

func (l list[T]) column(name string) column[T] {
	return l.columns[slices.IndexFunc(l.columns, func(c column[T]) bool { return c.name == name })]
}

// field gives a column the unit and the link that its name implies.
func (r request) field(name string, values any) *data.Field {
	config := &data.FieldConfig{Unit: query.Units[query.ColumnUnits[name]]}
	if slices.Contains(query.LinkSubjects, name) {
		config.Links = []data.DataLink{r.dataLink(query.PluginDashboards.FromCell(name))}
	}
	return data.NewField(name, nil, values).SetConfig(config)
}

func (r request) dataLink(l query.Link) data.DataLink {
	l = l.Through(url.QueryEscape(r.uid))
	return data.DataLink{Title: l.Title, URL: l.URL}
}

// count returns the rows in each group. Without groups, no rows count as zero.
func (l list[T]) count(r request, rows []T) *data.Frame {
	if len(r.GroupBy) == 0 {
		return r.numbers(nil, nil, []*float64{new(float64(len(rows)))}, apiclient.UnitCount)
	}
	var groups [][]string
	var counts []*float64
	columns, seen := each(r.GroupBy, l.column), map[string]*float64{}
	for _, row := range rows {
		group := each(columns, func(c column[T]) string { return c.cell(row) })
		key := strings.Join(group, "\n") // No cell holds a newline.
		if seen[key] == nil {
			seen[key] = new(0.0)
			groups, counts = append(groups, group), append(counts, seen[key])
		}
		*seen[key]++
	}
	return r.numbers(r.GroupBy, groups, counts, apiclient.UnitCount)
}

func (l list[T]) options(r request, rows []T) *data.Frame {
	c, seen := l.column(r.Column), map[string]bool{"": true}
	texts, values := []string{}, []string{}
	for _, row := range rows {
		value := c.cell(row)
		if seen[value] {
			continue
		}
		text := value
		if l.caption != nil && r.Column == "incident" {
			text = safetext.Visible(l.caption(row))
		}
		seen[value], texts, values = true, append(texts, text), append(values, value)
	}
	return data.NewFrame("", data.NewField("value", nil, values), data.NewField("text", nil, texts))
}

// annotations escapes its text, because Grafana renders an annotation as HTML.
func (l list[T]) annotations(r request, rows []T) *data.Frame {
	all := each(rows, func(row T) annotation { return l.annotation(r, row) })
	return data.NewFrame("",
		data.NewField("time", nil, each(all, func(m annotation) time.Time { return m.from })),
		data.NewField("timeEnd", nil, each(all, func(m annotation) time.Time { return m.to })),
		data.NewField("text", nil, each(all, func(m annotation) string { return html.EscapeString(safetext.Visible(m.text)) })),
		data.NewField("tags", nil, each(all, func(m annotation) string {
			return strings.Join(slices.DeleteFunc(each(m.tags, query.Escape), func(tag string) bool { return tag == "" }), ",")
		})),
	)
}

// A choice is the names that a filter admits. Nil admits all.
type choice []string

func (c choice) admits(names ...string) bool {
	return c == nil || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(c, name) })
}

// only returns the one name chosen, which the API can filter by, or else "".
func (c choice) only() string {
	if len(c) == 1 {
		return c[0]
	}
	return ""
}

type filter struct{ agents, environments, tools, detectors, severities, states, incidents choice }

func (r request) filter() filter {
	return filter{
		agents: query.Names(r.Agents), environments: query.Names(r.Environments), tools: query.Names(r.Tools),
		detectors: query.Names(r.Detectors), severities: query.Names(r.Severities), states: query.Names(r.States),
		incidents: query.Names([]string{r.Incident}),
	}
}

func (f filter) agent(a record.Agent) bool {
	return f.agents.admits(a.Name) && f.environments.admits(a.Environment)
}

func (f filter) tool(t record.Tool) bool { return f.tools.admits(t.Name, t.String()) }

func number[N int | int64 | uint64](n N) *float64 { return new(float64(n)) }

func count(c record.Count) *float64 {
	if !c.Known {
		return nil
	}
	return number(c.N)
}

func agentNames(all []record.Agent) string {
	names := each(all, func(a record.Agent) string { return query.Escape(a.Name) })
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
