// Package export renders the answers of an investigation for a terminal, a
// spreadsheet, a ticket or a program. Any text in them may be an attacker's, so
// a report holds plain text, and each format alone decides how to keep it inert.
package export

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// Answer is a response that can be rendered.
type Answer interface {
	apiclient.TimelineResponse | apiclient.BlastRadiusResponse | apiclient.WhatLeftResponse | apiclient.LookupResponse
}

// A Format is a way of rendering.
type Format struct {
	Name, MediaType, Extension string
	render                     func(*report) ([]byte, error)
}

// The formats. Text is for a terminal.
var (
	Text     = Format{"text", "text/plain; charset=utf-8", "txt", plainText}
	JSON     = Format{"json", "application/json", "json", jsonText}
	CSV      = Format{"csv", "text/csv; charset=utf-8", "csv", csvText}
	Markdown = Format{"markdown", "text/markdown; charset=utf-8", "md", markdownText}

	Formats = []Format{Text, JSON, CSV, Markdown}
)

// Render returns an answer in the named format.
func Render[R Answer](format string, answer R) ([]byte, error) {
	var r *report
	switch a := any(answer).(type) {
	case apiclient.TimelineResponse:
		r = timeline(a)
	case apiclient.BlastRadiusResponse:
		r = blastRadius(a)
	case apiclient.WhatLeftResponse:
		r = whatLeft(a)
	case apiclient.LookupResponse:
		r = lookup(a)
	}
	r.answer = answer
	for _, f := range Formats {
		if f.Name == format {
			return f.render(r)
		}
	}
	return nil, fmt.Errorf("unknown format %q: use text, json, csv or markdown", format)
}

// A report is an answer laid out. Nothing in it is escaped yet.
type report struct {
	answer any
	title  string
	facts  []fact
	// A reader gets the entries and the tables, and a spreadsheet the sheet.
	entries []entry
	tables  []table
	sheet   [][]string
	notes   []string
	// cut is set if the answer has more pages.
	cut bool
}

const cutNote = "There are more rows than these: narrow the question, or raise the limit."

func (r *report) allNotes() []string {
	if r.cut {
		return append([]string{cutNote}, r.notes...)
	}
	return r.notes
}

// A fact is a labelled value. The label is always ours.
type fact struct{ label, value string }

// stated drops the facts that have no value.
func stated(facts ...fact) (kept []fact) {
	for _, f := range facts {
		if f.value != "" {
			kept = append(kept, f)
		}
	}
	return kept
}

// An entry is an event for a reader.
type entry struct {
	at                      time.Time
	severity, kind, summary string
	details                 []fact
	span                    *apiclient.SpanLink
}

// A table is left out if it has no rows.
type table struct {
	heading string
	columns []string
	rows    [][]string
}

func jsonText(r *report) ([]byte, error) {
	encoded, err := json.MarshalIndent(r.answer, "", "  ")
	return append(safetext.VisibleJSON(encoded), '\n'), err
}

func spanIDs(s *apiclient.SpanLink) string {
	return "trace " + s.Trace.String() + " span " + s.Span.String()
}

func words(kind string) string { return strings.ReplaceAll(kind, "_", " ") }
