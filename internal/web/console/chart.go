package console

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// A chart is one series as columns. Positions are percentages of the plot, so
// that it stretches to any width while its text keeps its size.
type chart struct {
	Title, Subject, Doc string
	Err                 error
	// Overall is the figure for the whole period, and Peak that of the tallest column.
	Overall, Peak, Step string
	Columns             []column
	Levels, Times       []mark
	Expected, Onset     *mark
	// Basis says where the expected level comes from.
	Basis string
}

type column struct {
	X, Y, Width, Height percentage
	Label               string
	// After is set for a column above zero that ends after the onset.
	After bool
}

type mark struct {
	At    percentage
	Label string
}

type percentage float64

func (p percentage) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

const chartPoints = 60

var unitFormats = map[apiclient.Unit]func(float64) string{
	apiclient.UnitCount: compact, apiclient.UnitTokens: compact, apiclient.UnitRatio: percent, apiclient.UnitBytes: size,
}

var expectedBases = map[string]string{apiclient.PreviousDay: "the day before", apiclient.FirstHalf: "the first half"}

// chart draws the first series of a request. The onset may be zero.
func (v *pageRequest) chart(request apiclient.SeriesRequest, onset time.Time) chart {
	info, _ := request.Metric.Info()
	request.MaxPoints, request.MaxSeries = chartPoints, 1
	got := callAPI(v, apiclient.TimeSeries, request)
	c := chart{Title: info.Title, Doc: info.Doc, Err: got.Err}
	if len(got.Is.Series) > 0 {
		c.draw(got.Is, onset)
	}
	return c
}

func (c *chart) draw(r apiclient.SeriesResponse, onset time.Time) {
	series, step := r.Series[0], time.Duration(r.Step)*time.Second
	format := unitFormats[series.Unit]
	var peak float64
	for _, value := range series.Values {
		peak = max(peak, *cmp.Or(value, new(0.0)))
	}
	top := axisTop(max(peak, *cmp.Or(series.Expected, new(0.0))), series.Unit)
	start, length := r.Times[0], step*time.Duration(len(r.Times))
	x := func(t time.Time) percentage { return percentage(100 * float64(t.Sub(start)) / float64(length)) }
	y := func(value float64) percentage { return percentage(100 - 100*value/top) }

	c.Overall, c.Peak, c.Step = figure(series.Overall, format), format(peak), duration(step)
	for _, level := range []float64{0, top / 2, top} {
		c.Levels = append(c.Levels, mark{y(level), format(level)})
	}
	if series.Expected != nil {
		c.Expected, c.Basis = &mark{y(*series.Expected), format(*series.Expected)}, expectedBases[series.ExpectedFrom]
	}
	if at := x(onset); !onset.IsZero() && at >= 0 && at <= 100 {
		c.Onset = &mark{at, onset.UTC().Format("15:04")}
	}
	width := x(start.Add(step))
	for i, value := range series.Values {
		if value == nil {
			continue
		}
		// A zero is drawn as a thin column, so that it differs from an unknown value.
		height, at := max(100-y(*value), 1), r.Times[i]
		c.Columns = append(c.Columns, column{
			X: x(at) + width/8, Y: 100 - height, Width: width * 3 / 4, Height: height,
			Label: at.UTC().Format("2 Jan 15:04") + ": " + format(*value), After: *value > 0 && !onset.IsZero() && at.Add(step).After(onset),
		})
	}
	every, layout := tickSpacing(length)
	for t := start.Truncate(every).Add(every); x(t) < 96; t = t.Add(every) {
		if x(t) > 4 {
			c.Times = append(c.Times, mark{x(t), t.UTC().Format(layout)})
		}
	}
}

// axisTop returns a round number, at or above the peak, whose half is round too.
func axisTop(peak float64, unit apiclient.Unit) float64 {
	if peak = max(peak, 0.02); unit != apiclient.UnitRatio {
		peak = max(peak, 2)
	}
	power := math.Pow(10, math.Floor(math.Log10(peak)))
	for _, multiple := range []float64{1, 1.2, 1.6, 2, 3, 4, 5, 6, 8} {
		// Half of a count must be a whole number.
		if top := multiple * power; top >= peak && (unit == apiclient.UnitRatio || math.Mod(math.Round(top), 2) == 0) {
			return top
		}
	}
	return 10 * power
}

// tickSpacing returns a round interval that fits at most five times into length.
func tickSpacing(length time.Duration) (every time.Duration, layout string) {
	const most, day = 5, 24 * time.Hour
	for _, minutes := range []time.Duration{1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720} {
		if minutes*time.Minute*most >= length {
			return minutes * time.Minute, "15:04"
		}
	}
	return (length/most/day + 1) * day, "2 Jan"
}
