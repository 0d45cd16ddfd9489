package api

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// wholeMinutes widens a range to whole minutes, as [from, to). The monitor's default period supplies a missing end, and the
// length if the start is missing.
func (s *server) wholeMinutes(r apiclient.Range) (from, to time.Time, err error) {
	usual := s.Monitor.Span()
	if to = r.To; to.IsZero() {
		to = slices.MaxFunc([]time.Time{usual.To, r.From}, time.Time.Compare)
	}
	if from = r.From; from.IsZero() {
		from = to.Add(-usual.To.Sub(usual.From))
	}
	if err := checkRange(apiclient.Range{From: from, To: to}); err != nil {
		return from, to, err
	}
	if from.Before(store.Always.From) || to.After(store.Always.To) {
		return from, to, invalid("from and to must lie between %d and %d", store.Always.From.UTC().Year(), store.Always.To.Year())
	}
	return from.UTC().Truncate(time.Minute), to.UTC().Add(time.Minute - 1).Truncate(time.Minute), nil
}

// roundSteps are the lengths, in minutes, to which stepTimes rounds a step up. Longer steps are whole days.
var roundSteps = []int64{1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720}

// stepTimes divides a period into at most maxPoints steps, and returns their starts and their length. Steps are aligned to the
// epoch where that fits, so that a chart keeps its shape as its period slides.
func stepTimes(from, to time.Time, leastSeconds, maxPoints int) ([]time.Time, time.Duration) {
	const day = 24 * 60
	first, end := from.Unix()/60, max(to.Unix()/60, from.Unix()/60+1)
	over := func(a, b int64) int64 { return (a + b - 1) / b }
	step := max(1, over(int64(leastSeconds), 60))
	if over(end, step)-first/step > int64(maxPoints) {
		// A point is kept spare for a period that does not start on a step.
		step = max(step, over(end-first, max(1, int64(maxPoints)-1)))
		if i, _ := slices.BinarySearch(roundSteps, step); i < len(roundSteps) {
			step = roundSteps[i]
		} else {
			step = over(step, day) * day
		}
	}
	if over(end, step)-first/step <= int64(maxPoints) {
		first -= first % step
	}
	var times []time.Time
	for minute := first; minute < end; minute += step {
		times = append(times, time.Unix(minute*60, 0).UTC())
	}
	return times, time.Duration(step) * time.Minute
}

func seriesQuery(r apiclient.SeriesRequest) (q store.SeriesQuery, info apiclient.MetricInfo, err error) {
	info, known := r.Metric.Info()
	if !known {
		var all []apiclient.Metric
		for _, m := range apiclient.Metrics {
			all = append(all, m.Name)
		}
		return q, info, invalid("unknown metric %q: use one of %v", r.Metric, all)
	}
	for _, by := range r.GroupBy {
		if !slices.Contains([]string{apiclient.ByAgent, apiclient.ByTool, info.SplitBy, ""}, by) {
			return q, info, invalid("%s cannot be grouped by %q: use agent or tool", r.Metric, by)
		}
	}
	grouped := func(by string) bool { return by == info.SplitBy || slices.Contains(r.GroupBy, by) }
	q = store.SeriesQuery{
		Figure: store.Figures[string(r.Metric)], Selection: store.Selection(r.Selection), Limit: cmp.Or(r.MaxSeries, apiclient.DefaultSeries),
		ByAgent: grouped(apiclient.ByAgent), ByTool: grouped(apiclient.ByTool), ByDestination: grouped(apiclient.ByDestination),
	}
	if info.Expected {
		q.Lookback = 24 * time.Hour
	}
	switch {
	case !info.OfTools && (q.ByTool || len(r.Tools) > 0):
		err = invalid("%s is a figure of agents: it cannot be filtered or grouped by tool", r.Metric)
	case r.MaxPoints > apiclient.MaxPoints:
		err = invalid("max_points must be at most %d", apiclient.MaxPoints)
	case r.MaxSeries > apiclient.MaxSeries:
		err = invalid("max_series must be at most %d", apiclient.MaxSeries)
	}
	return q, info, err
}

func (s *server) series(ctx context.Context, r apiclient.SeriesRequest) (response apiclient.SeriesResponse, err error) {
	q, info, err := seriesQuery(r)
	if err != nil {
		return response, err
	}
	if q.From, q.To, err = s.wholeMinutes(r.Range); err != nil {
		return response, err
	}
	times, step := stepTimes(q.From, q.To, r.Step, cmp.Or(r.MaxPoints, apiclient.DefaultPoints))
	q.Origin, q.Step = times[0], step

	groups, total, err := s.Store.Series(ctx, q)
	if err != nil {
		return response, err
	}
	response = apiclient.SeriesResponse{
		Metric: r.Metric, Step: int(step.Seconds()), Times: times, Series: []apiclient.Series{}, Omitted: total - len(groups),
	}
	if len(groups) == 0 && !q.ByAgent && !q.ByTool && !q.ByDestination {
		groups = []store.Group{{}} // An alert rule needs a series even when nothing happened.
	}
	figure := q.Figure
	if r.Metric == apiclient.MetricShare {
		if err := s.divideByTasks(ctx, q, groups); err != nil {
			return response, err
		}
		figure = store.Figure{Pooling: store.Divided}
	}
	// What has not happened yet is unknown.
	past, _ := slices.BinarySearchFunc(times, s.Monitor.Now(), time.Time.Compare)
	for _, g := range groups {
		series := plot(figure, info, g, len(times))
		clear(series.Values[past:])
		series.Labels = seriesLabels(q, g)
		response.Series = append(response.Series, series)
	}
	return response, nil
}

// divideByTasks sets each sample's denominator to the number of tasks of the group's agent, or of all the selected agents.
func (s *server) divideByTasks(ctx context.Context, q store.SeriesQuery, groups []store.Group) error {
	if len(groups) == 0 {
		return nil
	}
	q.Figure, q.Tools, q.ByTool, q.Lapsed, q.Limit = store.Figures[string(apiclient.MetricTasks)], nil, false, true, math.MaxInt32
	if q.ByAgent {
		q.Agents = nil
		for _, g := range groups {
			q.Agents = append(q.Agents, g.Agent.Name)
		}
	}
	agents, _, err := s.Store.Series(ctx, q)
	tasks := map[record.Agent]store.Group{}
	for _, a := range agents {
		tasks[a.Agent] = a
	}
	for i, g := range groups {
		all := tasks[g.Agent]
		groups[i].Before.Whole, groups[i].Steps = all.Before.Part, map[int]store.Sample{}
		for step, sample := range all.Steps {
			groups[i].Steps[step] = store.Sample{Part: g.Steps[step].Part, Whole: sample.Part}
		}
	}
	return err
}

func seriesLabels(q store.SeriesQuery, g store.Group) map[string]string {
	labels := map[string]string{}
	if q.ByAgent {
		labels["agent"], labels["environment"] = g.Agent.Name, g.Agent.Environment
	}
	if q.ByTool {
		labels["server"], labels["tool"] = g.Tool.Server, g.Tool.Name
	}
	if q.ByDestination {
		labels["destination"] = g.Destination
	}
	return labels
}

// plot turns a group's samples into values.
func plot(f store.Figure, info apiclient.MetricInfo, g store.Group, points int) apiclient.Series {
	samples := make([]store.Sample, points)
	var informative []int
	for i := range samples {
		if samples[i] = g.Steps[i]; samples[i].Whole > 0 {
			informative = append(informative, i)
		}
	}
	value := func(samples ...store.Sample) *float64 {
		all := pool(f.Pooling, samples)
		switch {
		case all.Whole > 0 && f.Pooling == store.Divided:
			return new(all.Part / all.Whole)
		case all.Whole > 0:
			return &all.Part
		case f.Pooling == store.Summed && !all.Active && (f.Tally() || len(informative) > 0):
			return new(0.0) // Nothing happened, and it would have been reported.
		}
		return nil
	}

	series := apiclient.Series{Unit: info.Unit, Values: make([]*float64, points), Overall: value(samples...)}
	for i, sample := range samples {
		series.Values[i] = value(sample)
	}
	if !info.Expected {
		return series
	}
	if series.Expected = value(g.Before); series.Expected != nil {
		series.ExpectedFrom = apiclient.PreviousDay
	} else if half := len(informative) / 2; half > 0 {
		if series.Expected = value(samples[:informative[half-1]+1]...); series.Expected != nil {
			series.ExpectedFrom = apiclient.FirstHalf
		}
	}
	return series
}

func pool(how store.Pooling, samples []store.Sample) (all store.Sample) {
	for _, s := range samples {
		if how == store.Largest {
			all.Part = max(all.Part, s.Part)
		} else {
			all.Part += s.Part
		}
		all.Whole, all.Active = all.Whole+s.Whole, all.Active || s.Active
	}
	return all
}
