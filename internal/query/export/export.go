// Package export renders the answers of an investigation for a terminal, a
// spreadsheet, a ticket or a program. Any text in them may be an attacker's, so
// a report holds plain text, and each format alone decides how to keep it inert.
package export

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// Answer is a response that can be rendered.
type Answer interface {
	apiclient.TimelineResponse | apiclient.BlastRadiusResponse | apiclient.WhatLeftResponse | apiclient.LookupResponse
}

// A Format is a file format in which an answer can be rendered.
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
	fields []field
	// The text and Markdown formats show entries and tables. CSV shows sheet, whose first row is the header.
	entries []entry
	tables  []table
	sheet   [][]string
	notes   []string
	// truncated is set if the answer has more pages.
	truncated bool
}

const truncatedNote = "There are more rows than these: narrow the question, or raise the limit."

func (r *report) allNotes() []string {
	if r.truncated {
		return append([]string{truncatedNote}, r.notes...)
	}
	return r.notes
}

// A field is a labelled value. The label is a constant, so only the value needs escaping.
type field struct{ label, value string }

// nonEmpty drops the fields that have no value.
func nonEmpty(fields ...field) []field {
	return slices.DeleteFunc(fields, func(f field) bool { return f.value == "" })
}

// An entry is a timeline event as the text and Markdown formats show it.
type entry struct {
	at                      time.Time
	severity, kind, summary string
	details                 []field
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
