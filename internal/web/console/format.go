package console

import (
	"fmt"
	"html/template"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// formats holds the template functions that are the same for every request. Every string from the API must go
// through text, plain, lines, indented or difference, which escape it.
var formats = template.FuncMap{
	"text":       text,
	"plain":      func(value any) string { return safetext.Visible(fmt.Sprint(value)) }, // for titles and attributes
	"lines":      lines,
	"indented":   indented,
	"difference": difference,

	"number":   func(n any) string { return figure(n, grouped) },
	"compact":  func(n any) string { return figure(n, compact) },
	"size":     func(n any) string { return figure(n, size) },
	"percent":  func(n any) string { return figure(n, percent) },
	"counted":  counted,
	"duration": duration,
	"when":     func(t time.Time) template.HTML { return timeTag(t, t.UTC().Format("2 Jan 2006 15:04 MST")) },
	"clock":    func(t time.Time) template.HTML { return timeTag(t, t.UTC().Format(time.TimeOnly)) },
	"day":      func(t time.Time) string { return t.UTC().Format("Monday 2 January 2006") },
	"words":    func(name any) string { return safetext.Visible(strings.ReplaceAll(fmt.Sprint(name), "_", " ")) },
	"kind":     kindLabel,
	"short":    short,
	"secret":   func(class string) bool { return strings.HasPrefix(class, record.SecretClass) },
	"class":    func(class string) string { return strings.TrimPrefix(class, record.SecretClass) },
	"yes":      func(b *bool) bool { return b != nil && *b },
	"minus":    func(a, b int) int { return max(a-b, 0) },
	"has":      slices.Contains[[]string],
}

// unknown stands for a figure that the telemetry cannot show.
const unknown = "–"

// figure formats an integer, a float, a record.Count or a pointer to one of them.
func figure(n any, format func(float64) string) string {
	if c, ok := n.(record.Count); ok && c.Known {
		n = c.N
	}
	value := reflect.Indirect(reflect.ValueOf(n))
	if !value.IsValid() || !value.CanConvert(reflect.TypeFor[float64]()) {
		return unknown
	}
	return format(value.Convert(reflect.TypeFor[float64]()).Float())
}

func grouped(n float64) string { return humanize.Commaf(math.RoundToEven(n)) }

// scaled writes n to three figures, in the first of the units in which it is below 1000.
func scaled(n float64, units ...string) string {
	for len(units) > 1 && math.Abs(n) >= 999.5 {
		n, units = n/1000, units[1:]
	}
	return strconv.FormatFloat(n, 'g', 3, 64) + units[0]
}

func compact(n float64) string { return scaled(n, "", "k", "M", "G", "T") }
func size(n float64) string    { return scaled(n, " B", " kB", " MB", " GB", " TB") }

func percent(ratio float64) string {
	if ratio > 0 && ratio < 0.0005 {
		return "<0.1%"
	}
	return strings.TrimSuffix(strconv.FormatFloat(100*ratio, 'f', 1, 64), ".0") + "%"
}

func counted(n any, noun string) string {
	amount := figure(n, grouped)
	if amount != "1" {
		noun += "s"
	}
	return amount + " " + noun
}

func duration(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return fmt.Sprintf("%d days", d/(24*time.Hour))
}

func timeTag(t time.Time, label string) template.HTML {
	return template.HTML(fmt.Sprintf(`<time datetime="%s" title="%[1]s">%s</time>`, t.UTC().Format(time.RFC3339), label))
}

// ago renders how long ago a time was. In a replay it renders the time itself.
func (v *pageRequest) ago(t time.Time) template.HTML {
	switch since := v.now.Sub(t); {
	case v.Recording || since < -time.Minute:
		return timeTag(t, t.UTC().Format("2 Jan 15:04"))
	case since < 10*time.Second:
		return timeTag(t, "just now")
	default:
		return timeTag(t, duration(since)+" ago")
	}
}

// kindLabel leaves out the verb of an event's kind, which its summary repeats.
func kindLabel(kind apiclient.EventKind) string {
	if noun, _, _ := strings.Cut(string(kind), "_"); slices.Contains([]string{"alert", "definition", "task"}, noun) {
		return noun
	}
	return strings.ReplaceAll(string(kind), "_", " ")
}

// short returns enough of a digest or an id to tell it from others.
func short(id any) string {
	const shown, longest = 16, 24
	s := []rune(fmt.Sprint(id))
	if len(s) > longest {
		return string(s[:shown]) + "…"
	}
	return string(s)
}

// A period is a choice of how far back a page looks.
type period struct {
	Label, Value string
	length       time.Duration
}

// periods has an empty value for the API's default, which in a recording is all of it.
var periods = []period{{"1 hour", "1h", time.Hour}, {"24 hours", "", 0}, {"7 days", "7d", 7 * 24 * time.Hour},
	{"30 days", "30d", 30 * 24 * time.Hour}}

func (v *pageRequest) period() (apiclient.Range, error) {
	i := slices.IndexFunc(periods, func(p period) bool { return p.Value == v.param("period") })
	switch {
	case i < 0:
		return apiclient.Range{}, invalid("period must be 1h, 7d or 30d, or left out for the last day")
	case periods[i].length == 0:
		return apiclient.Range{}, nil
	}
	return apiclient.Range{From: v.now.Add(-periods[i].length), To: v.now}, nil
}
