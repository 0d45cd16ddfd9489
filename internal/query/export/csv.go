package export

import (
	"bytes"
	"encoding/csv"
	"regexp"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

// formulaStart finds where a spreadsheet would begin a formula: at the start of
// a cell, or after a semicolon, which divides cells in many locales. Some take
// the full-width signs too.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[=+\-@＝＋－＠])`)

// escapeCell stops a spreadsheet from reading a cell as a formula. Tabs and line breaks, which could start another cell, become
// code points.
func escapeCell(cell string) string {
	return formulaStart.ReplaceAllString(safetext.Visible(cell), "$1'$2")
}

func csvText(r *report) ([]byte, error) {
	rows := each(r.sheet, func(row []string) []string { return each(row, escapeCell) })
	// CSV has no place for notes, but a truncated export must say that it is.
	if r.truncated {
		last := make([]string, len(r.sheet[0]))
		last[0] = truncatedNote
		rows = append(rows, last)
	}
	var b bytes.Buffer
	err := csv.NewWriter(&b).WriteAll(rows)
	return b.Bytes(), err
}
