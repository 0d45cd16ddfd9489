package datasource

import (
	"context"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

type (
	tool    = apiclient.ToolEntry
	version = apiclient.DefinitionVersion
)

var tools = list[tool]{
	fetch: func(ctx context.Context, r request, at apiclient.Page) (page[tool], error) {
		answer, err := apiclient.Tools.Call(ctx, r.api, apiclient.ToolsRequest{Range: r.period(), Selection: r.selection(), Page: at})
		return page[tool]{rows: answer.Tools, next: answer.Next}, err
	},
	columns: []column[tool]{
		{name: "tool", text: func(t tool) string { return escapeTool(t.Tool) }},
		{name: "agents", text: func(t tool) string { return agentNames(t.Agents) }},
		{name: "calls", number: func(t tool) *float64 { return number(t.Invocations) }},
		{name: "errors", number: func(t tool) *float64 { return count(t.Errors) }},
		{name: "hit rate", number: func(t tool) *float64 { return t.HitRate }},
		{name: "mean return", number: func(t tool) *float64 { return count(t.MeanReturnBytes) }},
		{name: "largest return", number: func(t tool) *float64 { return count(t.MaxReturnBytes) }},
		{name: "pin", text: func(t tool) string { return string(t.Pin) }},
		{name: "flagged by", text: func(t tool) string { return strings.Join(t.Rules, ", ") }},
		{name: "last seen", time: func(t tool) *time.Time { return &t.LastSeen }},
	},
}

var definitions = list[version]{
	fetch: func(ctx context.Context, r request, at apiclient.Page) (page[version], error) {
		ask := apiclient.DefinitionsRequest{Range: r.period(), Selection: r.selection(), Page: at, Changed: r.Changed}
		answer, err := apiclient.Definitions.Call(ctx, r.api, ask)
		return page[version]{rows: answer.Definitions, next: answer.Next}, err
	},
	columns: []column[version]{
		{name: "first seen", time: func(v version) *time.Time { return &v.FirstSeen }},
		{name: "tool", text: func(v version) string { return escapeTool(v.Tool) }},
		{name: "agents", text: func(v version) string { return agentNames(v.Agents) }},
		{name: "pin", text: func(v version) string { return string(v.Pin) }},
		{name: "flagged by", text: func(v version) string { return strings.Join(v.Rules, ", ") }},
		{name: "change", text: change},
		{name: "definition", text: func(v version) string { return v.Text }},
		{name: "digest", text: func(v version) string { return v.Digest }},
	},
	annotation: func(_ request, v version) annotation {
		return annotation{v.FirstSeen, v.FirstSeen, v.String() + ": " + change(v), []string{"definition", string(v.Pin)}}
	},
}

func change(v version) string {
	if v.Previous == "" {
		return "first seen"
	}
	return strings.Join(each(v.Differences, func(d apiclient.Difference) string { return d.Summary }), "; ")
}
