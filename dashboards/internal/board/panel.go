package board

import (
	"slices"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The colours for critical and for warning states.
const (
	alarm = "red"
	warn  = "orange"
)

const (
	// rankingRows is how many rows a ranking shows.
	rankingRows = 50
	// minStep is the shortest step of a chart. A shorter one would compute ratios from one or two tasks.
	minStep = "5m"
	// chartPoints makes the steps of a week or more whole hours, which are quick to read.
	chartPoints = 200
)

type panel struct {
	title, doc, unit string
	height           uint32
	draw             func(panel) cog.Builder[dashboard.Panel]
	// colour is that of a stat above zero. Without one, a stat is neutral.
	colour string
	// bars draws a chart as bars, which suits counts that are absent between events.
	bars bool

	query query.Query
	// promQL and legend take the query's place on the Prometheus dashboard.
	promQL, legend string
}

func (p panel) with(adjustments ...func(*query.Query)) panel {
	p.query.GroupBy = slices.Clone(p.query.GroupBy)
	for _, adjust := range adjustments {
		adjust(&p.query)
	}
	return p
}

func (p panel) sized(height uint32) panel {
	p.height = height
	return p
}

func ofMetric(metric apiclient.Metric, format query.Format) panel {
	info, _ := metric.Info()
	return panel{title: info.Title, doc: info.Doc, unit: query.Units[info.Unit],
		query: query.Query{Kind: query.Metric, Metric: metric, Format: format}}
}

// chart draws a metric over time.
func chart(metric apiclient.Metric, adjustments ...func(*query.Query)) panel {
	info, _ := metric.Info()
	p := ofMetric(metric, query.Series).with(adjustments...)
	p.draw, p.height, p.bars = drawChart, 9, info.Unit == apiclient.UnitCount
	if by := slices.DeleteFunc(p.query.Labels(), func(label string) bool { return label == query.LabelEnvironment }); len(by) > 0 {
		p.title += " by " + strings.Join(by, " and ")
	}
	if p.query.Expected {
		p.doc += " A dashed line is the figure for the day before the range: a guide, and not the detector's own baseline."
	}
	return p
}

// total shows a metric over the whole range.
func total(metric apiclient.Metric, colour string) panel {
	p := ofMetric(metric, query.Number)
	p.draw, p.height, p.colour, p.doc = drawStat, 4, colour, p.doc+" Over the whole range."
	return p
}

// ranking lists the groups with the highest figure.
func ranking(metric apiclient.Metric, title string, adjustments ...func(*query.Query)) panel {
	p := ofMetric(metric, query.Number).with(adjustments...)
	p.draw, p.height, p.query.Limit = drawTable, 9, rankingRows
	p.title, p.doc = title, p.title+" over the whole range, the highest first. "+p.doc
	return p
}

// countPanel counts the rows of a list.
func countPanel(title, doc, colour string, q query.Query) panel {
	q.Format = query.Number
	return panel{title: title, doc: doc, unit: query.Units[apiclient.UnitCount], draw: drawStat, height: 4, colour: colour, query: q}
}

func tablePanel(title, doc string, q query.Query) panel {
	q.Format = query.Table
	return panel{title: title, doc: doc, unit: query.Units[apiclient.UnitCount], draw: drawTable, height: 8, query: q}
}

func drawStat(p panel) cog.Builder[dashboard.Panel] {
	steps, mode := []dashboard.Threshold{{Color: "text"}}, common.BigValueColorModeNone
	if p.colour != "" {
		// A threshold includes its value, and anything above zero counts.
		steps, mode = []dashboard.Threshold{{Color: "green"}, {Color: p.colour, Value: new(1e-9)}}, common.BigValueColorModeValue
	}
	return stat.NewPanelBuilder().Unit(p.unit).NoValue("unknown").ColorMode(mode).GraphMode(common.BigValueGraphModeNone).
		TextMode(common.BigValueTextModeValue).Orientation(common.VizOrientationAuto).
		Mappings([]dashboard.ValueMapping{{SpecialValueMap: &dashboard.SpecialValueMap{
			// Unknown must not look like all is well.
			Type: dashboard.MappingTypeSpecialValue, Options: dashboard.DashboardSpecialValueMapOptions{
				Match: dashboard.SpecialValueMatchNull, Result: dashboard.ValueMappingResult{Text: new("unknown"), Color: new("text")}},
		}}}).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps))
}

func drawChart(p panel) cog.Builder[dashboard.Panel] {
	b := timeseries.NewPanelBuilder().Unit(p.unit).Min(0).ShowPoints(common.VisibilityModeAuto).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).
			Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	if p.promQL == "" {
		b.Interval(minStep).MaxDataPoints(chartPoints)
	}
	if p.bars {
		b.DrawStyle(common.GraphDrawStyleBars).FillOpacity(70).ShowPoints(common.VisibilityModeNever).
			Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
	}
	return b
}

// wordColours colour the cells that hold a severity or a state.
var wordColours = map[string]string{
	string(record.Critical): alarm, string(record.Warning): warn, string(record.Info): "blue",
	string(record.Ready): "green", string(record.Learning): "blue", string(record.Blind): "yellow", string(record.Off): "text",
	query.OK: "green", query.Failing: alarm,
}

func set(id string, value any) dashboard.DynamicConfigValue {
	return dashboard.DynamicConfigValue{Id: id, Value: value}
}

func drawTable(p panel) cog.Builder[dashboard.Panel] {
	words := dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: map[string]dashboard.ValueMappingResult{}}
	for word, colour := range wordColours {
		words.Options[word] = dashboard.ValueMappingResult{Color: &colour}
	}
	b := table.NewPanelBuilder().ShowHeader(true).Filterable(true).Inspect(true)
	// A default unit would also be put on the times.
	b.OverrideByFieldType("number", []dashboard.DynamicConfigValue{set("unit", p.unit)})
	if p.query.Format == query.Table {
		b.OverrideByRegexp("/^(severity|state)$/", []dashboard.DynamicConfigValue{
			set("mappings", []dashboard.ValueMapping{{ValueMap: &words}}), set("custom.cellOptions", map[string]string{"type": "color-text"}),
			set("custom.width", 100)})
		b.OverrideByRegexp("/^(title|summary|detail|definition)$/", []dashboard.DynamicConfigValue{set("custom.minWidth", 480)})
		for _, unit := range []apiclient.Unit{apiclient.UnitRatio, apiclient.UnitBytes} {
			b.OverrideByRegexp(columnsIn(unit), []dashboard.DynamicConfigValue{set("unit", query.Units[unit])})
		}
	}
	return b
}
