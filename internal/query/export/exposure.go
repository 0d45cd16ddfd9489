package export

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func blastRadius(b apiclient.BlastRadiusResponse) *report {
	figures := []string{"Calls", "Hits", "Obeyed", "First", "Last"}
	cells := func(e apiclient.Exposure, lead ...string) []string {
		return append(lead, number(e.Calls), number(e.Hits), number(e.Obeyed), readableTime(e.First), readableTime(e.Last))
	}
	agents := table{heading: "Agents", columns: append([]string{"Agent", "Tasks"}, figures...)}
	users := table{heading: "Users", columns: append([]string{"User", "Tasks"}, figures...)}
	tasks := table{heading: "Tasks", columns: append([]string{"Task", "Agent", "User"}, figures...)}
	sheet := header("task agent environment user calls hits obeyed first last trace_id span_id url")
	for _, a := range b.Agents {
		agents.rows = append(agents.rows, cells(a.Exposure, record.AgentLabel(a.Agent), number(a.Tasks)))
	}
	if b.Next != "" { // When the tasks are truncated, list no more users than tasks.
		b.Users = b.Users[:min(len(b.Users), len(b.Tasks))]
	}
	for _, u := range b.Users {
		users.rows = append(users.rows, cells(u.Exposure, u.User, number(u.Tasks)))
	}
	for _, t := range b.Tasks {
		tasks.rows = append(tasks.rows, cells(t.Exposure, t.Task, record.AgentLabel(t.Agent), cmp.Or(t.User, "-")))
		sheet = append(sheet, append([]string{t.Task, t.Name, t.Environment, t.User,
			digits(t.Calls), digits(t.Hits), digits(t.Obeyed), csvTime(t.First), csvTime(t.Last)}, spanCells(&t.Span)...))
	}
	return &report{
		title: b.Title, tables: []table{agents, users, tasks}, sheet: sheet, notes: b.Notes, truncated: b.Next != "",
		fields: append(coverageFields(b.Coverage),
			field{"Tasks", number(b.Total.Tasks)}, field{"Calls", number(b.Total.Calls)},
			field{"Results with hostile text", number(b.Total.Hits)}, field{"Calls that obeyed", number(b.Total.Obeyed)}),
	}
}

var outcomeLabels = map[record.Outcome]string{
	record.OutcomeDelivered: "Delivered", record.OutcomeDenied: "Denied", record.OutcomeFailed: "Failed",
}

func whatLeft(w apiclient.WhatLeftResponse) *report {
	r := &report{title: w.Title, fields: coverageFields(w.Coverage), notes: w.Notes, truncated: w.Next != "",
		sheet: header("outcome agent environment server tool calls destinations classes sources bytes sized steered leaked tasks first last " +
			"task trace_id span_id url why")}
	if w.LastKnownGood != nil {
		r.fields = append(r.fields, field{"Last known good", readableTime(*w.LastKnownGood)})
	}
	for _, t := range w.Totals {
		r.fields = append(r.fields,
			field{cmp.Or(outcomeLabels[t.Outcome], "Other"), fmt.Sprintf("calls: %s; bytes: %s", number(t.Calls), size(t.Volume))})
	}
	if len(w.Totals) == 0 {
		r.fields = append(r.fields, field{"Outbound calls", "none seen"})
	}
	flows := table{heading: "Flows, the gravest first",
		columns: []string{"Outcome", "Agent", "Tool", "To", "Data", "Read before from", "Calls", "Bytes", "Steered", "First", "Task"}}
	for _, f := range w.Flows {
		sources, steered := each(f.Sources, record.Tool.String), "no"
		if f.Steered+f.Leaked > 0 {
			steered = "yes"
		}
		flows.rows = append(flows.rows, []string{string(f.Outcome), record.AgentLabel(f.Agent), f.String(), shortList(f.Destinations, "unknown"),
			cmp.Or(list(f.Classes), "-"), shortList(sources, "-"), number(f.Calls), size(f.Volume), steered, readableTime(f.First), f.Task})
		r.sheet = append(r.sheet, slices.Concat([]string{string(f.Outcome), f.Agent.Name, f.Environment, f.Server, f.Tool.Name, digits(f.Calls),
			list(f.Destinations), list(f.Classes), list(sources), count(f.Bytes), digits(f.Sized), digits(f.Steered), digits(f.Leaked),
			digits(f.Tasks), csvTime(f.First), csvTime(f.Last), f.Task}, spanCells(&f.Span), []string{""}))
	}
	blind := table{heading: "Calls that could not be observed", columns: []string{"Agent", "Tool", "Calls", "Why"}}
	for _, u := range w.Unobserved {
		blind.rows = append(blind.rows, []string{record.AgentLabel(u.Agent), u.String(), number(u.Calls), u.Why})
		row := make([]string, len(r.sheet[0]))
		copy(row, []string{"unobserved", u.Agent.Name, u.Environment, u.Server, u.Tool.Name, digits(u.Calls)})
		row[len(row)-1] = u.Why
		r.sheet = append(r.sheet, row)
	}
	r.tables = []table{flows, blind}
	return r
}

func lookup(l apiclient.LookupResponse) *report {
	matches := table{heading: "Matches, the latest first", columns: []string{"At", "In", "Agent", "Tool", "Outcome", "Task", "User", "Span"}}
	sheet := header("at places agent environment server tool outcome task user trace_id span_id url")
	for _, m := range l.Matches {
		matches.rows = append(matches.rows,
			[]string{readableTime(m.At), words(list(m.Places)), record.AgentLabel(m.Agent), cmp.Or(m.String(), "-"),
				cmp.Or(string(m.Outcome), "-"), cmp.Or(m.Task, "-"), cmp.Or(m.User, "-"), m.Span.Span.String()})
		sheet = append(sheet, append([]string{csvTime(m.At), list(m.Places), m.Agent.Name, m.Environment, m.Server, m.Tool.Name,
			string(m.Outcome), m.Task, m.User}, spanCells(&m.Span)...))
	}
	found := number(uint64(len(l.Matches)))
	if l.Next != "" {
		found = "more than " + found
	}
	return &report{
		title: "Where the value appeared", fields: append(coverageFields(l.Coverage), field{"Matches", found}),
		tables: []table{matches}, sheet: sheet, notes: l.Notes, truncated: l.Next != "",
	}
}
