package export

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

func plainText(r *report) ([]byte, error) {
	var b bytes.Buffer
	aligned := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	line := func(cells ...string) { fmt.Fprintln(aligned, strings.Join(each(cells, safetext.Visible), "\t")) }
	line(r.title)
	if len(r.fields) > 0 {
		line()
	}
	for _, f := range r.fields {
		line(f.label, f.value)
	}

	day := ""
	for _, e := range r.entries {
		if today := e.at.UTC().Format(time.DateOnly); today != day {
			day = today
			line()
			line(day + " (UTC)")
		}
		line(e.at.UTC().Format(time.TimeOnly), e.severity, e.kind, e.summary)
		for _, d := range e.details {
			line("", "", "", "  "+d.label+": "+d.value)
		}
		if e.span != nil {
			line("", "", "", "  "+cmp.Or(e.span.URL, spanIDs(e.span)))
		}
	}

	for _, t := range r.tables {
		if len(t.rows) == 0 {
			continue
		}
		line()
		line(t.heading)
		line(strings.Split(strings.ToUpper(strings.Join(t.columns, "\t")), "\t")...)
		for _, row := range t.rows {
			line(row...)
		}
	}
	for i, note := range r.allNotes() {
		if i == 0 {
			line()
		}
		line("Note: " + note)
	}
	err := aligned.Flush()
	return b.Bytes(), err
}
