package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/dashboards"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// A panelQuery is a query as a provisioned dashboard holds it, for either data source.
type panelQuery struct {
	RawSQL string

	QueryType, Incident string
	// Format is a word for the plugin, and a number beside SQL.
	Format                 any
	Metric                 apiclient.Metric
	GroupBy, Agents, Tools []string
	Changed                bool
	Limit                  int
	maxPoints              int
}

// queriesOf returns the queries of a dashboard's panels, annotations and variables by name.
func queriesOf(file string) (map[string]panelQuery, error) {
	text, err := dashboards.Provisioning.ReadFile(file)
	if err != nil {
		return nil, err
	}
	type named struct {
		Name, Title, Type string
		MaxDataPoints     int
		Targets           []json.RawMessage
		Target, Query     json.RawMessage
	}
	var d struct {
		Panels                  []named
		Annotations, Templating struct{ List []named }
	}
	if err := json.Unmarshal(text, &d); err != nil {
		return nil, err
	}
	queries := map[string]panelQuery{}
	for _, n := range slices.Concat(d.Panels, d.Annotations.List, d.Templating.List) {
		name, model := n.Title, n.Target
		switch {
		case len(n.Targets) > 0:
			model = n.Targets[0]
		case n.Type == "query":
			name, model = "$"+n.Name, n.Query
		case model != nil:
			name = n.Name + " (annotation)"
		default:
			continue
		}
		q := panelQuery{maxPoints: n.MaxDataPoints}
		var into any = &q
		if model[0] == '"' { // A variable's query is a plain string of SQL.
			into = &q.RawSQL
		}
		if err := json.Unmarshal(model, into); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", file, name, err)
		}
		queries[name] = q
	}
	return queries, nil
}

// variables holds the values of the dashboard variables that are not set to All.
type variables map[string]string

// dashboards adds every query of every dashboard, with its default variables and with those that a link to it sets.
func (a asker) dashboards(p period, add func(kind, period, name, request string)) error {
	for _, visit := range []struct {
		board string
		variables
	}{
		{"fleet", nil}, {"cost", nil}, {"pipeline", nil}, {"agent", nil}, {"tool", nil},
		{"agent", variables{"$agent": victim}}, {"tool", variables{"$tool": suspect.String()}},
		{"incident", variables{"$incident": a.incident, "$victim": victim, "$suspect": suspect.String()}},
	} {
		prefix := visit.board + "/"
		if visit.variables != nil {
			prefix = "one " + prefix
		}
		for _, source := range [][2]string{{"plugin", "plugin/dashboards/toolvigil"}, {"sql", "clickhouse/dashboards/toolvigil-clickhouse"}} {
			queries, err := queriesOf("provisioning/" + source[1] + "/" + visit.board + ".json")
			if err != nil {
				return err
			}
			for _, name := range slices.Sorted(maps.Keys(queries)) {
				request := a.expand(queries[name].RawSQL, visit.variables, p)
				if request == "" {
					if request, err = a.request(queries[name], visit.variables, p); err != nil {
						return err
					}
				}
				add(source[0], p.name, prefix+name, request)
			}
		}
	}
	return nil
}

// request returns what the plugin asks the API for a query. The plugin applies
// the other filters itself.
func (a asker) request(q panelQuery, v variables, p period) (string, error) {
	one := func(names []string) string { return v[strings.Join(names, "")] }
	span, chosen := a.within(p), apiclient.Selection{Agents: strings.Fields(one(q.Agents)), Tools: strings.Fields(one(q.Tools))}
	list := apiclient.ListRequest{Range: span, Agent: one(q.Agents), Tool: one(q.Tools)}
	switch q.QueryType {
	case "metric":
		r := apiclient.SeriesRequest{Metric: q.Metric, Range: span, Selection: chosen, GroupBy: q.GroupBy, MaxSeries: q.Limit, MaxPoints: 1}
		if q.Format != "number" {
			r.Step, r.MaxPoints = int(p.interval.Seconds()), q.maxPoints
		}
		return apiclient.TimeSeries.Target(r), nil
	case "incidents":
		return apiclient.Incidents.Target(list), nil
	case "alerts":
		return apiclient.Alerts.Target(apiclient.AlertsRequest{ListRequest: list, Incident: v[q.Incident]}), nil
	case "timeline":
		return apiclient.Timeline.Target(apiclient.TimelineRequest{Range: span, Incident: v[q.Incident]}), nil
	case "tools":
		return apiclient.Tools.Target(apiclient.ToolsRequest{Range: span, Selection: chosen}), nil
	case "definitions":
		return apiclient.Definitions.Target(apiclient.DefinitionsRequest{Range: span, Selection: chosen, Changed: q.Changed}), nil
	case "agents", "readiness", "set_aside":
		return apiclient.Status.Target(struct{}{}), nil
	case "health":
		return apiclient.Health.Target(struct{}{}), nil
	}
	return "", fmt.Errorf("a dashboard has a query of the unknown type %q", q.QueryType)
}

var (
	conditionalAll = regexp.MustCompile(`\$__conditionalAll\((.*?), (\$\w+)\)`)
	encoded        = regexp.MustCompile(`\$\{(\w+):percentencode\}`)
	timeFilter     = regexp.MustCompile(`\$__timeFilter(_ms)?\((.*?)\)`)
	timeInterval   = regexp.MustCompile(`\$__timeInterval\((.*?)\)`)
)

// expand fills in variables and macros, as Grafana and its ClickHouse data source do.
func (a asker) expand(sql string, v variables, p period) string {
	sql = conditionalAll.ReplaceAllStringFunc(sql, func(call string) string {
		if parts := conditionalAll.FindStringSubmatch(call); v[parts[2]] != "" {
			return parts[1]
		}
		return "1=1"
	})
	sql = encoded.ReplaceAllStringFunc(sql, func(use string) string { return url.QueryEscape(v["$"+encoded.FindStringSubmatch(use)[1]]) })
	sql = timeFilter.ReplaceAllString(sql, "$2 >= $$__fromTime$1 AND $2 <= $$__toTime$1")
	sql = timeInterval.ReplaceAllString(sql, "toStartOfInterval(toDateTime($1), INTERVAL $$__interval_s second)")
	span := a.within(p)
	return strings.NewReplacer(
		"$__fromTime_ms", fmt.Sprintf("fromUnixTimestamp64Milli(%d)", span.From.UnixMilli()),
		"$__toTime_ms", fmt.Sprintf("fromUnixTimestamp64Milli(%d)", span.To.UnixMilli()),
		"$__fromTime", fmt.Sprintf("toDateTime(%d)", span.From.Unix()),
		"$__toTime", fmt.Sprintf("toDateTime(%d)", span.To.Unix()),
		"$__interval_s", fmt.Sprint(p.interval.Seconds()),
	).Replace(sql)
}
