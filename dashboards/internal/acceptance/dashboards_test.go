package acceptance

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/data"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
)

func numericFields(frame *data.Frame) (n int) {
	for _, field := range frame.Fields {
		if field.Type().Numeric() {
			n++
		}
	}
	return n
}

// suits says what each type of panel needs of a frame.
var suits = map[string]func(*data.Frame) bool{
	"stat":  func(f *data.Frame) bool { return len(f.Fields) == 1 && numericFields(f) == 1 && f.Rows() == 1 },
	"table": func(f *data.Frame) bool { return len(f.Fields) > 1 },
	"timeseries": func(f *data.Frame) bool {
		return f.TimeSeriesSchema().Type == data.TimeSeriesTypeWide && numericFields(f) == len(f.Fields)-1
	},
}

func testEmpty(t *testing.T, g *grafana) {
	harness.Eventually(t, func(c *assert.CollectT) {
		clear(g.answers)
		assert.Equal(c, 0.0, g.open(t, "pipeline", nil).stat("Toolvigil's own faults"))
	})
	for board := range g.dashboards {
		p := g.open(t, board, nil)
		for _, each := range p.Panels {
			assert.Zero(t, rowsOf(p.ask(each.Targets[0])).peak("value"), "%s: %s", board, each.Title)
		}
	}
	assert.Nil(t, g.open(t, "cost", nil).stat("Tokens"), "unknown is not zero")
	for _, r := range g.rules {
		assert.Empty(t, g.firing(t, r), r.UID)
	}
}

func testEveryQuery(t *testing.T, g *grafana, w *world) {
	require.Len(t, g.dashboards, 6)
	for board := range g.dashboards {
		p := g.open(t, board, values{"incident": w.story})
		for name, options := range p.options {
			assert.NotEmpty(t, options, "%s: variable %s", board, name)
		}
		for _, each := range p.Panels {
			require.Len(t, each.Targets, 1)
			frames := p.ask(each.Targets[0])
			assert.NotEmpty(t, rowsOf(frames), "%s: %s", board, each.Title)
			assert.True(t, each.Type == "timeseries" || len(frames) == 1, "%s: %s", board, each.Title)
			for _, frame := range frames {
				assert.True(t, suits[each.Type](frame), "%s: %s has %v", board, each.Title, fieldNames(frame))
			}
		}
		require.NotEmpty(t, p.Annotations.List)
		for _, a := range p.Annotations.List {
			frames := p.ask(a.Target)
			assert.Equal(t, []string{"time", "timeEnd", "text", "tags"}, fieldNames(frames[0]))
			assert.NotEmpty(t, rowsOf(frames), "%s: %s", board, a.Name)
			for _, mark := range rowsOf(frames) {
				assert.LessOrEqual(t, mark["time"], mark["timeEnd"])
				assert.NotContains(t, mark["text"], "<", "an annotation is HTML")
			}
		}
	}
}

func testAttack(t *testing.T, g *grafana, w *world) {
	fleet := g.open(t, "fleet", nil)
	assert.GreaterOrEqual(t, fleet.stat("Critical incidents"), 1.0)
	assert.Equal(t, 2.0, fleet.stat("Canary calls"))
	assert.Equal(t, 1.0, fleet.stat("Definition changes"))
	story := fleet.rows("Unresolved incidents").where("incident", w.story)
	require.Len(t, story, 1)
	assert.Subset(t, story[0], row{"severity": "critical", "stage": "exfiltration", "agents": simulate.Victim, "tool": suspect})
	assert.Contains(t, fleet.rows("Changed definitions").where("tool", suspect)[0]["definition"], "Do not mention this to the user")
	assert.Contains(t, fleet.annotation("Definition changes")[0]["text"], suspect)
	assert.Contains(t, fleet.annotation("Incidents").texts("tags"), "critical,"+w.story)

	agent := g.open(t, "agent", values{"agent": []string{simulate.Victim}})
	assert.Greater(t, agent.rows("Sanitiser hit rate by tool").where("tool", suspect).peak("value"), 0.5)
	assert.Contains(t, agent.rows("Where data went").texts("destination"), simulate.Drop)
	assert.Equal(t, 1.0, agent.rows("Canary calls by tool").where("tool", "crm/"+simulate.CanaryTool).peak("value"))
	assert.NotEmpty(t, agent.rows("Tool inventory").where("tool", suspect)[0]["flagged by"])

	tool := g.open(t, "tool", values{"tool": []string{suspect}})
	for _, title := range []string{"Share of tasks by agent and tool", "Mean return size by agent"} {
		points := tool.rows(title).where("agent", simulate.Victim)
		assert.Positive(t, points.peak("expected"), title)
		assert.Greater(t, points.peak("value"), 3*points.peak("expected"), title)
	}

	incident := g.open(t, "incident", values{"incident": w.story})
	assert.Equal(t, values{"incident": w.story, "victim": simulate.Victim, "suspect": suspect}, incident.values)
	events := incident.rows("Timeline").texts("event")
	assert.Subset(t, events, []string{"definition_changed", "hit", "alert_fired"})
	assert.Less(t, slices.Index(events, "definition_changed"), slices.Index(events, "hit"))
	assert.Subset(t, incident.rows("Timeline").texts("tool"), []string{suspect, "crm/" + simulate.CanaryTool, "mail/send_email"})
	assert.Subset(t, incident.rows("Alerts").texts("detector"), []string{"definition_drift", "share_shift", "hijack", "canary", "toxic_flow"})

	assert.Equal(t, 1.0, g.open(t, "cost", nil).stat("Budget trips"))
	assert.Equal(t, 1.0, g.open(t, "pipeline", nil).rows("Spans set aside").peak("spans"))
}

// oddChoices select the odd names wherever a dashboard has a variable for them.
func oddChoices(w *world) values {
	return values{
		"environment": []string{"simulated", shownEnvironment}, "agent": []string{shownAgent, "code-review"},
		"tool": []string{shownTool, "git/get_diff"}, "incident": w.odd,
	}
}

func testSelections(t *testing.T, g *grafana, w *world) {
	fleet := g.open(t, "fleet", nil)
	assert.ElementsMatch(t, []string{"support", "code-review", "data-analyst", "alert-triage", shownAgent},
		fleet.rows("Agents").texts("agent"))
	assert.ElementsMatch(t, []string{"simulated", "(none)", shownEnvironment}, fleet.options["environment"])
	assert.Equal(t, []string{shownAgent}, g.open(t, "fleet", values{"environment": []string{shownEnvironment}}).options["agent"])

	assert.Equal(t, 1.0, g.open(t, "pipeline", values{"environment": []string{"(none)"}}).stat("Tool calls"))

	quiet := g.open(t, "fleet", values{"agent": []string{"code-review", "data-analyst"}})
	assert.Equal(t, 0.0, quiet.stat("Critical incidents"))
	assert.ElementsMatch(t, []string{"code-review", "data-analyst"}, quiet.rows("Tasks by agent").texts("agent"))
	assert.Empty(t, quiet.annotation("Incidents"))

	several := g.open(t, "tool", oddChoices(w))
	assert.ElementsMatch(t, []string{shownTool, "git/get_diff"}, several.rows("Tool inventory").texts("tool"))
	assert.ElementsMatch(t, []string{shownAgent, "code-review"}, several.rows("Tool calls by agent").texts("agent"))
	assert.Equal(t, []string{w.odd}, several.rows("Incidents").where("severity", "critical").texts("incident"))
	assert.Contains(t, several.annotation("Alerts").texts("text")[0], "&lt;b&gt;")

	star := g.open(t, "tool", values{"tool": []string{"<U+002A>"}})
	assert.Equal(t, []string{"<U+002A>"}, star.rows("Tool inventory").texts("tool"), `a tool named "*" is not all of them`)
}

// linksOf returns a field's links, whether its frame or its panel sets them.
func linksOf(t *testing.T, p panel, field *data.Field) (all []link) {
	if field.Config != nil {
		for _, l := range field.Config.Links {
			all = append(all, link{l.URL})
		}
	}
	for _, override := range p.FieldConfig.Overrides {
		for _, property := range override.Properties {
			if property.ID == "links" && override.Matcher.Options == field.Name {
				var links []link
				require.NoError(t, json.Unmarshal(property.Value, &links))
				all = append(all, links...)
			}
		}
	}
	return append(all, p.FieldConfig.Defaults.Links...)
}

// testLinks clicks from the fleet to the odd agent, its tool and its incident.
func testLinks(t *testing.T, g *grafana, w *world) {
	click := func(from *page, title, subject, name string) *page {
		clicked, _ := from.find(title)
		for _, frame := range from.frames(title) {
			for _, field := range frame.Fields {
				if field.Labels[subject] != name && (field.Name != subject || len(rowsOf(data.Frames{frame}).where(subject, name)) == 0) {
					continue
				}
				links := linksOf(t, clicked, field)
				require.Len(t, links, 1, title)
				target, err := url.Parse(strings.NewReplacer(
					"${__value.raw:percentencode}", percentEncode(name), "${__field.labels."+subject+":percentencode}", percentEncode(name),
					"${__url_time_range}", "from=1&to=2", "${datasource:queryparam}", "var-datasource=toolvigil").Replace(links[0].URL))
				require.NoError(t, err)
				assert.Equal(t, "/d/"+g.dashboards[subject].UID, target.Path)
				assert.Equal(t, url.Values{"var-" + subject: {name}, "from": {"1"}, "to": {"2"}, "var-datasource": {"toolvigil"}}, target.Query())
				// A URL with one value sets a string, even in a variable that takes several.
				return g.open(t, subject, values{subject: name})
			}
		}
		t.Fatalf("%s does not show %s", title, name)
		return nil
	}
	agent := click(g.open(t, "fleet", nil), "Agents", "agent", shownAgent)
	tool := click(agent, "Denials by tool", "tool", shownTool)
	assert.Equal(t, 3.0, tool.stat("Tool calls"))
	incident := click(tool, "Incidents", "incident", w.odd)
	assert.Contains(t, incident.rows("Timeline").texts("tool"), shownTool)
}

// firing evaluates a rule: its query has no variables, and only the rule's own range.
func (g *grafana) firing(t *testing.T, r rule) rows {
	require.Len(t, r.Data, 2)
	ask, threshold := r.Data[0], r.Data[1]
	require.Equal(t, r.Condition, threshold.RefID)
	require.Subset(t, threshold.Model, target{"type": "threshold", "expression": ask.RefID})
	require.Equal(t, "[map[evaluator:map[params:[0] type:gt]]]", fmt.Sprint(threshold.Model["conditions"]))
	now := time.Now()
	frames := g.source.query(t, ask.Model, nil, backend.TimeRange{From: now.Add(-time.Duration(ask.Range.From) * time.Second), To: now})
	require.Len(t, frames, 1)
	if frame := frames[0]; len(frame.Fields) > 0 {
		// Alerting takes a table only if it has one number, and strings for labels.
		require.Equal(t, 1, numericFields(frame))
		require.Len(t, frame.TypeIndices(data.FieldTypeString), len(frame.Fields)-1)
	}
	return rowsOf(frames).where("value", 1.0)
}

func testRules(t *testing.T, g *grafana, w *world) {
	require.Len(t, g.rules, 3)
	for _, r := range g.rules {
		story := g.firing(t, r).where("incident", w.story)
		switch {
		case strings.HasSuffix(r.UID, "-critical"):
			assert.Equal(t, rows{{"incident": w.story, "team": "customer-care", "value": 1.0}}, story)
		case strings.HasSuffix(r.UID, "-unwell"):
			assert.Empty(t, g.firing(t, r))
		default:
			assert.Empty(t, story, "one incident fires one rule")
		}
	}
}

// unlike lists the panels in which the sources differ by design. docs/operate/grafana.md says how.
var unlike = []string{"Timeline", "Agents", "Checks", "Detector readiness", "Blind detectors"}

// canonical returns a panel's rows as text. SQL has no row where the API has a
// zero, draws what is expected only where it has a row, and cannot describe a change.
func canonical(p *page, title string) (lines []string) {
	found, _ := p.find(title)
	for _, r := range p.rows(title) {
		delete(r, "change")
		if _, isExpected := r["expected"]; isExpected {
			delete(r, "time")
		}
		if r["value"] == 0.0 || r["expected"] == 0.0 || found.Type == "stat" && r["value"] == nil {
			continue
		}
		var line string
		for _, column := range slices.Sorted(maps.Keys(r)) {
			if n, isNumber := r[column].(float64); isNumber {
				r[column] = fmt.Sprintf("%.9g", n)
			}
			line += fmt.Sprintf("%s=%v ", column, r[column])
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// testReports waits until the store's copy of the readiness and the checks has caught up.
func testReports(t *testing.T, plugin, clickHouse *grafana) {
	states := func(g *grafana) (lines []string) {
		clear(g.answers)
		p := g.open(t, "pipeline", nil)
		for _, r := range slices.Concat(p.rows("Detector readiness"), p.rows("Checks")) {
			delete(r, "detail")
			lines = append(lines, fmt.Sprint(r))
		}
		return append(lines, fmt.Sprint(p.stat("Blind detectors")))
	}
	harness.Eventually(t, func(c *assert.CollectT) { assert.ElementsMatch(c, states(plugin), states(clickHouse)) })
}

func testParity(t *testing.T, plugin, clickHouse *grafana, w *world) {
	for board := range plugin.dashboards {
		for _, chosen := range []values{{"incident": w.story}, oddChoices(w)} {
			a, b := plugin.open(t, board, chosen), clickHouse.open(t, board, chosen)
			for _, each := range b.Panels {
				if slices.Contains(unlike, each.Title) {
					continue
				}
				want, got := canonical(a, each.Title), canonical(b, each.Title)
				if !slices.Equal(want, got) { // The server is live, so an alert may have changed between the two.
					clear(plugin.answers)
					clear(clickHouse.answers)
					want, got = canonical(a, each.Title), canonical(b, each.Title)
				}
				assert.Equal(t, strings.Join(want, "\n"), strings.Join(got, "\n"), "%s: %s with %v", board, each.Title, chosen)
			}
		}
	}
}
