package board

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
)

const gridWidth = 24

// built wraps a finished value as a builder, which is what the SDK's methods take.
type built[T any] struct{ value T }

func (b built[T]) Build() (T, error) { return b.value, nil }

// selected refers to the data source through a variable, so that the JSON can be
// imported into a Grafana where it has another uid.
func (s source) selected() common.DataSourceRef {
	return common.DataSourceRef{Type: &s.plugin, Uid: new("${datasource}")}
}

func option(text, value string) dashboard.VariableOption {
	return dashboard.VariableOption{Text: dashboard.StringOrArrayOfString{String: &text},
		Value: dashboard.StringOrArrayOfString{String: &value}}
}

// render uses the classic dashboard model, the one that file provisioning and
// import accept in every supported Grafana.
func (s source) render(b board) (any, error) {
	picker := dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type(s.plugin)
	if s.settings != nil {
		picker.Current(option(s.folder, string(s.set)))
	}
	d := dashboard.NewDashboardBuilder(b.title) //nolint:staticcheck // See above.
	d.Uid(s.set.UID(b.name)).Description(b.doc).Tags([]string{string(s.set)}).WithVariable(picker)
	d.Time("now-6h", "now").Refresh("1m").Tooltip(dashboard.DashboardCursorSyncCrosshair)
	if len(s.boards) > 1 {
		// The SDK's builder would put the links in a drop-down menu.
		d.Link(built[dashboard.DashboardLink]{dashboard.DashboardLink{
			Type: dashboard.DashboardLinkTypeDashboards, Title: s.folder, Tags: []string{string(s.set)}, KeepTime: true, IncludeVars: true,
		}})
	}

	var problems []error
	for _, v := range b.variables {
		variable, err := s.variable(v)
		d, problems = d.WithVariable(variable), append(problems, err)
	}
	for _, a := range annotations {
		if s.model == nil {
			break
		}
		q := b.scoped(a.query)
		q.Format = query.Annotations
		target, err := s.target(q)
		problems = append(problems, err)
		d.Annotation(dashboard.NewAnnotationQueryBuilder().Name(a.name).IconColor(a.colour).Enable(a.on).
			Datasource(s.selected()).Target(built[variants.Dataquery]{target}))
	}
	var id uint32
	for _, r := range b.rows {
		id++
		d.WithRow(dashboard.NewRowBuilder(r.title).Id(id))
		for _, panels := range r.lines {
			for i, p := range panels {
				drawn, err := s.panel(b, p)
				id++
				n := len(panels)
				drawn.Id, drawn.GridPos = new(id), &dashboard.GridPos{H: p.height, W: uint32((i+1)*gridWidth/n - i*gridWidth/n)}
				d, problems = d.WithPanel(built[dashboard.Panel]{drawn}), append(problems, err)
			}
		}
	}
	whole, err := d.Build()
	return whole, errors.Join(append(problems, err)...)
}

// scoped adds the board's filters, where they apply and the query has none of its own.
func (b board) scoped(q query.Query) query.Query {
	applies := query.Kinds[slices.IndexFunc(query.Kinds, func(k query.KindInfo) bool { return k.Kind == q.Kind })].Filters
	for name, filter := range map[string]struct {
		own   *[]string
		scope []string
	}{"agents": {&q.Agents, b.scope.Agents}, "environments": {&q.Environments, b.scope.Environments}, "tools": {&q.Tools, b.scope.Tools}} {
		if *filter.own == nil && slices.Contains(applies, name) {
			*filter.own = filter.scope
		}
	}
	if slices.Contains(applies, "incident") {
		q.Incident = cmp.Or(q.Incident, b.scope.Incident)
	}
	return q
}

func (s source) target(q query.Query) (model, error) {
	m, err := s.model(q)
	if err != nil {
		return nil, err
	}
	m["refId"] = "A"
	return m, nil
}

func (s source) variable(v variable) (cog.Builder[dashboard.VariableModel], error) {
	b := dashboard.NewQueryVariableBuilder(v.name).Label(v.label).Datasource(s.selected()).Refresh(dashboard.VariableRefreshOnTimeRangeChanged)
	if v.hidden {
		b.Hide(dashboard.VariableHideHideVariable)
	}
	if !v.single {
		// "All" is a value of its own. As a list of every option it would be huge, and miss new names.
		b.Multi(true).IncludeAll(true).AllValue(query.All).Current(option("All", "$__all")).Sort(dashboard.VariableSortAlphabeticalAsc)
	}
	v.options.Format = query.Options
	m, err := s.target(v.options)
	if err != nil {
		return b, fmt.Errorf("variable %s: %w", v.name, err)
	}
	return b.Query(s.options(m)), nil
}

func (s source) panel(b board, p panel) (dashboard.Panel, error) {
	drawn, err := p.draw(p).Build()
	if err != nil {
		return drawn, err
	}
	target := p.promTarget(drawn)
	if p.promQL == "" {
		if target, err = s.target(b.scoped(p.query)); err != nil {
			return drawn, fmt.Errorf("panel %s: %w", p.title, err)
		}
	}
	drawn.Title, drawn.Description, drawn.Datasource, drawn.Targets = &p.title, &p.doc, new(s.selected()), []variants.Dataquery{target}
	if s.decorate != nil {
		s.decorate(&drawn, p.query)
	}
	return drawn, nil
}
