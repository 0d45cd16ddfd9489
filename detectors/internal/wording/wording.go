// Package wording writes the names and figures in an alert's summary. Names and texts
// may be an attacker's, so they are cut to size and their invisible characters are spelled out.
package wording

import (
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The limits, in bytes, on a name and on a longer text.
const (
	nameLimit = 120
	TextLimit = 240
)

// Bounded returns a text that is safe to show, in about limit bytes at most.
func Bounded(s string, limit int) string { return safetext.Bound(safetext.Visible(s), limit) }

// Quote returns a text in quotation marks.
func Quote(s string) string { return `"` + Bounded(s, TextLimit) + `"` }

// Label returns a short name, such as a task's id or a destination.
func Label(s string) string { return Bounded(s, nameLimit) }

// ToolName returns a tool as SERVER/NAME.
func ToolName(t record.Tool) string {
	if t.Name == "" {
		return "an unnamed tool"
	}
	return Label(t.String())
}

// Join names up to three items, and counts the rest.
func Join[T any](items []T, name func(T) string) string {
	var words []string
	for _, item := range items[:min(len(items), 3)] {
		words = append(words, name(item))
	}
	if rest := len(items) - len(words); rest > 0 {
		words = append(words, fmt.Sprintf("%d more", rest))
	}
	return english.WordSeries(words, "and")
}

// Plural returns a count with its noun.
func Plural(n int, noun string) string { return english.Plural(n, noun, noun+"s") }

// Number writes a whole number with commas, or a small one to two figures.
func Number(x float64) string {
	switch {
	case x >= 10 || x == math.Round(x):
		return humanize.Commaf(math.RoundToEven(x))
	case x < 1:
		return strconv.FormatFloat(x, 'f', 2, 64)
	}
	return strconv.FormatFloat(x, 'f', 1, 64)
}

// Percent writes a share, and never rounds one that is above zero to nothing.
func Percent(share float64) string {
	if share > 0 && share < 0.01 {
		return fmt.Sprintf("%.1f%%", max(0.1, 100*share))
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

// Duration writes a number of minutes in the largest unit of which there are at least two.
func Duration(m history.Minute) string {
	switch {
	case m >= 2*history.Day:
		return Plural(int(m/history.Day), "day")
	case m >= 2*history.Hour:
		return Plural(int((m+history.Hour/2)/history.Hour), "hour")
	}
	return Plural(int(m), "minute")
}
