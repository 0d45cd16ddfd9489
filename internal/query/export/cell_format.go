package export

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The following functions format cells for the text and Markdown formats.

func readableTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04:05Z")
}

func number(n uint64) string { return humanize.Comma(int64(n)) }

func size(v apiclient.Volume) string {
	switch {
	case !v.Bytes.Known:
		return "unknown"
	case v.Sized < v.Calls:
		return "at least " + humanize.Comma(v.Bytes.N)
	}
	return humanize.Comma(v.Bytes.N)
}

func each[T, V any](items []T, convert func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = convert(item)
	}
	return values
}

func list(items []string) string { return strings.Join(items, ", ") }

// shortList joins the first few items and counts the rest, or returns none for an empty list. JSON and CSV have the whole list.
func shortList(items []string, none string) string {
	const shown = 2
	switch {
	case len(items) == 0:
		return none
	case len(items) <= shown+1:
		return list(items)
	}
	return fmt.Sprintf("%s and %d more", list(items[:shown]), len(items)-shown)
}

func coverageFields(c apiclient.Coverage) []field {
	reaches := "nothing is stored"
	if c.Reaches != nil {
		reaches = readableTime(*c.Reaches)
	}
	return []field{{"Period", readableTime(c.From) + " to " + readableTime(c.To)}, {"Data reaches back to", reaches}}
}

// The following functions format cells for CSV, where an unknown value is empty.

func csvTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000Z")
}

func digits(n uint64) string { return strconv.FormatUint(n, 10) }

func count(c record.Count) string {
	if !c.Known {
		return ""
	}
	return strconv.FormatInt(c.N, 10)
}

func spanCells(s *apiclient.SpanLink) []string {
	if s == nil {
		return []string{"", "", ""}
	}
	return []string{s.Trace.String(), s.Span.String(), s.URL}
}

func header(names string) [][]string { return [][]string{strings.Fields(names)} }
