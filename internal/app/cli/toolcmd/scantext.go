package toolcmd

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan"
)

// maxTextBytes bounds one file, which is scanned whole or not at all.
const maxTextBytes = 256 << 20

type scanText struct {
	scanFlags

	report           textReport
	refused          []error
	scanned, flagged int
}

// textReport is the JSON of scan text.
type textReport struct {
	Flagged  bool      `json:"flagged"`
	Findings []finding `json:"findings"`
}

func scanTextCommand() *cobra.Command {
	c := &scanText{}
	cmd := &cobra.Command{
		Use:   "text FILE...",
		Short: "Scan what tools returned",
		Long: `Scan each file as one tool's return, in plain text or JSON. Use - for standard input.

The exit status is 1 if a text is flagged, and 2 if any input was refused.`,
		Example: `  toolvigil scan text result.json
  toolvigil scan text --jsonl --format json returns.jsonl`,
		RunE: c.run,
	}
	c.bind(cmd, `one {"text": "..."} object`)
	return cmd
}

func (c *scanText) run(cmd *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name a file to scan, or - for standard input")
	}
	out := &printer{w: cmd.OutOrStdout()}
	for _, path := range paths {
		if !c.jsonl {
			text, err := readFile(cmd, path, maxTextBytes)
			c.scan(&source{file: path, err: err}, string(text))
			continue
		}
		err := eachLine(cmd, path, func(number int, line []byte, err error) {
			text := ""
			if err == nil && len(line) > 0 {
				text, err = textOf(line)
			}
			c.scan(&source{file: path, line: number, err: err}, text)
			if c.streams() {
				out.json(c.report)
				c.report = textReport{}
			}
		})
		if err != nil {
			return joinErrors([]error{err})
		}
	}
	switch {
	case c.streams():
	case c.format.name == formatJSON:
		out.json(c.report, indented)
	case c.format.name == formatSARIF:
		out.json(textSARIF(c.report.Findings), indented)
	case c.scanned > 0 || len(c.refused) == 0:
		c.printText(out)
	}
	return scanStatus(out, c.refused, c.flagged > 0)
}

// textOf returns the "text" of a --jsonl line. It accepts invalid UTF-8, which a truncated tool result often ends with.
func textOf(line []byte) (string, error) {
	var object struct {
		Text *string `json:"text"`
	}
	err := json.Unmarshal(line, &object, jsontext.AllowInvalidUTF8(true))
	if _, malformed := errors.AsType[*jsontext.SyntacticError](err); malformed {
		return "", catalogue.JSONError(line, err)
	}
	if err != nil || object.Text == nil {
		return "", errors.New(`expected an object such as {"text": "..."}`)
	}
	return *object.Text, nil
}

func (c *scanText) scan(s *source, text string) {
	add := func(f finding, line int) {
		if !c.streams() {
			f.File, f.Line = s.file, line
		}
		c.report.Findings, c.report.Flagged = append(c.report.Findings, f), c.report.Flagged || f.Flags
	}
	if s.err != nil {
		c.refused = append(c.refused, s.failure())
		add(refusal(s.err), s.line)
		return
	}
	findings := scan.Text(text)
	for _, f := range findings {
		line := s.line
		if line == 0 {
			line = lineOf(text, f.Excerpt)
		}
		add(newFinding(f), line)
	}
	if c.scanned++; scan.Flagged(findings) {
		c.flagged++
	}
}

// lineOf returns the line on which a finding's excerpt occurs, by searching for the excerpt's middle, where the match is. It returns
// zero if that part was decoded or masked, and so does not occur in the text.
func lineOf(text, excerpt string) int {
	const probeBytes = 24
	from := max(0, (len(excerpt)-probeBytes)/2)
	at := strings.Index(text, excerpt[from:min(len(excerpt), from+probeBytes)])
	if at < 0 || excerpt == "" {
		return 0
	}
	return 1 + strings.Count(text[:at], "\n")
}

func (c *scanText) printText(out *printer) {
	for _, f := range c.report.Findings {
		if f.Rule == refusedRule || !f.Flags && !c.advice {
			continue
		}
		label, place := "advice", fileLabel(f.File)
		if f.Flags {
			label = "FLAGGED"
		}
		if f.Line > 0 {
			place += fmt.Sprintf(":%d", f.Line)
		}
		out.line("%s  %s", label, place)
		f.print(out)
		out.line("")
	}
	out.line("Scanned %s: %d flagged.", english.Plural(c.scanned, "text", ""), c.flagged)
}
