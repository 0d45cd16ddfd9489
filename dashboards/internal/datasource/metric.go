package datasource

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/grafana/grafana-plugin-sdk-go/data"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// contract is the version of the data plane contract that typed frames follow.
var contract = data.FrameTypeVersion{0, 1}

// pairColours give a series and its expected line the same colour.
var pairColours = []string{"green", "yellow", "blue", "orange", "red", "purple", "dark-green", "dark-yellow", "dark-blue", "dark-purple"}

func metric(ctx context.Context, r request) (data.Frames, error) {
	ask := apiclient.SeriesRequest{
		Metric: r.Metric, Range: r.period(), Selection: r.selection(), GroupBy: r.GroupBy, MaxSeries: r.Limit,
		Step:      int(math.Ceil(r.grafana.Interval.Seconds())),
		MaxPoints: int(min(r.grafana.MaxDataPoints, apiclient.MaxPoints)),
	}
	if r.Format == query.Number {
		ask.Step, ask.MaxPoints = 0, 1
	}
	answer, err := apiclient.TimeSeries.Call(ctx, r.api, ask)
	if err != nil {
		return nil, err
	}
	info, _ := r.Metric.Info()
	var frames data.Frames
	if r.Format == query.Number {
		frames = data.Frames{r.overall(info, answer.Series)}
	} else {
		frames = r.lines(info, answer)
	}
	frames[0].Meta.ExecutedQueryString = "GET " + apiclient.TimeSeries.Target(ask)
	if answer.Omitted > 0 {
		frames[0].AppendNotices(data.Notice{Severity: data.NoticeSeverityInfo,
			Text: fmt.Sprintf("These are the highest %d series of %d. Narrow the selection or raise the limit for more.", len(answer.Series),
				len(answer.Series)+answer.Omitted)})
	}
	return frames, nil
}

// lines returns a frame for each series. Grafana's data plane contract represents "no data" as one frame with no fields.
func (r request) lines(info apiclient.MetricInfo, answer apiclient.SeriesResponse) (frames data.Frames) {
	add := func(fields ...*data.Field) {
		frames = append(frames, data.NewFrame("", fields...).SetMeta(&data.FrameMeta{Type: data.FrameTypeTimeSeriesMulti, TypeVersion: contract}))
	}
	line := func(name, legend string, labels data.Labels, values []*float64) *data.FieldConfig {
		config := &data.FieldConfig{DisplayNameFromDS: legend, Unit: query.Units[info.Unit], Description: info.Doc}
		for _, subject := range query.LinkSubjects {
			if labels[subject] != "" {
				config.Links = append(config.Links, r.dataLink(query.PluginDashboards.FromLabel(subject)))
			}
		}
		times := data.NewField("time", nil, answer.Times).SetConfig(&data.FieldConfig{Interval: float64(answer.Step) * 1000})
		add(times, data.NewField(name, labels, values).SetConfig(config))
		return config
	}
	for i, s := range answer.Series {
		labels := r.labels(s)
		legend := cmp.Or(r.legend(labels), info.Title)
		observed := line("value", legend, labels, s.Values)
		if r.Expected && s.Expected != nil {
			expected := line("expected", legend+" expected", labels, slices.Repeat([]*float64{s.Expected}, len(s.Values)))
			expected.Custom = map[string]any{"lineStyle": map[string]any{"fill": "dash", "dash": []int{10, 10}}, "fillOpacity": 0,
				"showPoints": "never"}
			observed.Color = map[string]any{"mode": "fixed", "fixedColor": pairColours[i%len(pairColours)]}
			expected.Color = observed.Color
		}
	}
	if len(frames) == 0 {
		add()
	}
	return frames
}

// overall returns each series' figure for the whole range, a row each.
func (r request) overall(info apiclient.MetricInfo, all []apiclient.Series) *data.Frame {
	names := r.Labels()
	rows, values := make([][]string, len(all)), make([]*float64, len(all))
	for i, s := range all {
		labels := r.labels(s)
		for _, name := range names {
			rows[i] = append(rows[i], labels[name])
		}
		values[i] = s.Overall
	}
	return r.numbers(names, rows, values, info.Unit)
}

// numbers returns a frame with one numeric field, which is what alerting can evaluate.
func (r request) numbers(names []string, rows [][]string, values []*float64, unit apiclient.Unit) *data.Frame {
	frame := data.NewFrame("").SetMeta(&data.FrameMeta{Type: data.FrameTypeNumericLong, TypeVersion: contract})
	if len(values) == 0 {
		return frame
	}
	for i, name := range names {
		cells := each(rows, func(row []string) string { return row[i] })
		frame.Fields = append(frame.Fields, r.field(name, cells))
	}
	frame.Fields = append(frame.Fields, data.NewField("value", nil, values).SetConfig(&data.FieldConfig{Unit: query.Units[unit]}))
	return frame
}

func (r request) labels(s apiclient.Series) data.Labels {
	labels := data.Labels{}
	for _, name := range r.Labels() {
		switch name {
		case query.LabelEnvironment:
			labels[name] = query.EscapeEnvironment(s.Labels[name])
		case query.LabelTool:
			labels[name] = escapeTool(record.Tool{Server: s.Labels["server"], Name: s.Labels[name]})
		default:
			labels[name] = query.Escape(s.Labels[name])
		}
	}
	return labels
}

func (r request) legend(labels data.Labels) string {
	var parts []string
	for _, name := range r.Labels() {
		if value := labels[name]; name != query.LabelEnvironment || value != query.NoEnvironment {
			parts = append(parts, value)
		}
	}
	return strings.Join(parts, " ")
}

func escapeTool(t record.Tool) string { return query.Escape(t.String()) }
