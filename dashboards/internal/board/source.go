package board

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/toolvigil/toolvigil/dashboards/internal/clicksql"
	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// model is a query as a data source saves it.
type model = variants.UnknownDataquery

// A source is a data source that the dashboards are rendered for.
type source struct {
	// name is the source's folder under provisioning/.
	name           string
	set            query.DashboardSet
	plugin, folder string
	boards         []board
	// settings provision the data source. If nil, the data source is assumed to exist.
	settings map[string]any
	model    func(query.Query) (model, error)
	// options turns a model into the query of a variable.
	options func(model) dashboard.StringOrMap
	// decorate adds to a panel the legends and links that the data source does not supply. It may be nil.
	decorate func(*dashboard.Panel, query.Query)
}

var sources = []source{
	{
		name: "plugin", set: query.PluginDashboards, plugin: query.PluginID, folder: "Toolvigil", boards: boards,
		settings: map[string]any{
			"url":            "http://" + apiclient.DefaultAddr,
			"secureJsonData": map[string]any{"token": "$TOOLVIGIL_READ_TOKEN"},
		},
		model:   pluginModel,
		options: func(m model) dashboard.StringOrMap { return dashboard.StringOrMap{Map: m} },
	},
	{
		name: "clickhouse", set: query.ClickHouseDashboards, plugin: "grafana-clickhouse-datasource", folder: "Toolvigil (ClickHouse)",
		boards: boards,
		settings: map[string]any{
			"jsonData": map[string]any{
				"host": "127.0.0.1", "port": 8123, "protocol": "http", "secure": false, "username": "reader", "defaultDatabase": "toolvigil",
			},
			"secureJsonData": map[string]any{"password": "$TOOLVIGIL_READER_PASSWORD"},
		},
		model: sqlModel,
		// Every version of that data source takes a variable's SQL as a string.
		options:  func(m model) dashboard.StringOrMap { return dashboard.StringOrMap{String: new(m["rawSql"].(string))} },
		decorate: decorateSQL,
	},
	{name: "prometheus", set: query.PrometheusDashboards, plugin: "prometheus", folder: "Toolvigil (Prometheus)", boards: []board{overview}},
}

func pluginModel(q query.Query) (m model, err error) {
	if _, err := q.Complete(); err != nil {
		return nil, err
	}
	text, err := json.Marshal(q)
	if err != nil {
		return nil, err
	}
	return m, json.Unmarshal(text, &m)
}

func sqlModel(q query.Query) (model, error) {
	sql, err := clicksql.For(q)
	m := model{"editorType": "sql", "rawSql": sql, "queryType": "table", "format": 1}
	if q.Format == query.Series {
		m["queryType"], m["format"] = "timeseries", 0
	}
	return m, err
}

func dataLinks(all ...query.Link) (links []dashboard.DashboardLink) {
	for _, l := range all {
		links = append(links, dashboard.DashboardLink{Type: dashboard.DashboardLinkTypeLink, Title: l.Title, Url: &l.URL, Tags: []string{}})
	}
	return links
}

// decorateSQL gives a panel the legends and links that the plugin puts in its frames.
func decorateSQL(p *dashboard.Panel, q query.Query) {
	override := func(name string, properties ...dashboard.DynamicConfigValue) {
		p.FieldConfig.Overrides = append(p.FieldConfig.Overrides, dashboard.DashboardFieldConfigSourceOverrides{
			Matcher: dashboard.MatcherConfig{Id: "byName", Options: name}, Properties: properties,
		})
	}
	if p.Type == "table" {
		for _, subject := range query.LinkSubjects {
			override(subject, set("links", dataLinks(query.ClickHouseDashboards.FromCell(subject))))
		}
	}
	if q.Format != query.Series {
		return
	}
	var parts []string
	for _, label := range q.Labels() {
		parts = append(parts, "${__field.labels."+label+"}")
		if slices.Contains(query.LinkSubjects, label) {
			p.FieldConfig.Defaults.Links = append(p.FieldConfig.Defaults.Links, dataLinks(query.ClickHouseDashboards.FromLabel(label))...)
		}
	}
	legend := strings.Join(parts, " ")
	p.FieldConfig.Defaults.DisplayName = &legend
	if q.Expected {
		override("expected", set("displayName", legend+" expected"),
			set("custom.lineStyle", map[string]any{"fill": "dash", "dash": []int{10, 10}}), set("custom.showPoints", "never"))
	}
}

// columnsIn returns a pattern for the columns that have a unit.
func columnsIn(unit apiclient.Unit) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(query.ColumnUnits)), func(name string) bool { return query.ColumnUnits[name] != unit })
	return "/^(" + strings.Join(names, "|") + ")$/"
}
