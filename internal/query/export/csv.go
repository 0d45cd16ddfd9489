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

// inert keeps a cell as text. Tabs and line breaks, which could start another, are spelt out.
func inert(cell string) string { return formulaStart.ReplaceAllString(safetext.Visible(cell), "$1'$2") }

func csvText(r *report) ([]byte, error) {
	rows := make([][]string, 0, len(r.sheet)+1)
	for _, row := range r.sheet {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = inert(cell)
		}
		rows = append(rows, cells)
	}
	// A sheet has no place for notes, but one that was cut must not pass for whole.
	if r.cut {
		last := make([]string, len(r.sheet[0]))
		last[0] = cutNote
		rows = append(rows, last)
	}
	var b bytes.Buffer
	err := csv.NewWriter(&b).WriteAll(rows)
	return b.Bytes(), err
}
