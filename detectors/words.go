package detectors

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Limits, in bytes, on others' text within a summary.
const (
	nameLimit = 120
	textLimit = 240
)

// text makes others' text fit for a summary.
func text(s string, limit int) string { return safetext.Bound(safetext.Visible(s), limit) }

func quote(s string) string { return `"` + text(s, textLimit) + `"` }

func name(t record.Tool) string {
	if t.Name == "" {
		return "an unnamed tool"
	}
	return text(t.String(), nameLimit)
}

// list joins up to three items, and counts the rest.
func list[T any](items []T, word func(T) string) string {
	var words []string
	for _, item := range items[:min(len(items), 3)] {
		words = append(words, word(item))
	}
	if rest := len(items) - len(words); rest > 0 {
		words = append(words, fmt.Sprintf("%d more", rest))
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return strings.Join(words, "")
}

func word(s string) string { return text(s, nameLimit) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(float64(n)) + " " + noun
}

// number writes a whole number with commas, or a small one to two figures.
func number(x float64) string {
	if x < 10 && x != math.Round(x) {
		return strconv.FormatFloat(x, 'f', 1+int(one(x < 1)), 64)
	}
	digits := strconv.FormatFloat(x, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func percent(share float64) string {
	if share > 0 && share < 0.01 {
		return fmt.Sprintf("%.1f%%", max(0.1, 100*share))
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

func duration(m history.Minute) string {
	switch {
	case m >= 2*history.Day:
		return plural(int(m/history.Day), "day")
	case m >= 2*history.Hour:
		return plural(int((m+history.Hour/2)/history.Hour), "hour")
	}
	return plural(int(m), "minute")
}

// over says how much evidence there is.
func (c *comparison) over(n float64) string {
	noun := "task"
	if mostlyLone(c.history, c.now) {
		noun = "call"
	}
	return "over " + plural(int(math.Round(n)), noun) + " in " + duration(c.period.To-c.period.From)
}
