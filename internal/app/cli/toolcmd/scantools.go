package toolcmd

import (
	"errors"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

type scanTools struct {
	scanFlags
	sources  sourceFlags
	files    files
	together bool

	out      *printer
	verdicts []*verdict
	refused  []error
	flagged  bool
}

func scanToolsCommand() *cobra.Command {
	c := &scanTools{}
	cmd := &cobra.Command{
		Use:   "tools " + sourceUsage,
		Short: "Scan tool definitions",
		Long: `Scan every field that a model reads in saved tools/list results or on live servers.

The exit status is 1 if a definition is flagged, and 2 if any input was refused.`,
		Example: `  toolvigil scan tools tools.json
  toolvigil scan tools --mcp-config .mcp.json --format sarif > tools.sarif`,
		RunE: c.run,
	}
	c.bind(cmd, "one tools/list result")
	c.sources.bind(cmd)
	c.files.bindPolicy(cmd)
	cmd.Flags().BoolVar(&c.together, "together", false,
		"scan the files as one model's catalogue, so that names and claims are checked across them")
	cmd.MarkFlagsMutuallyExclusive("jsonl", "together")
	return cmd
}

func (c *scanTools) run(cmd *cobra.Command, args []string) error {
	p, _, err := c.files.load()
	if err != nil {
		return err
	}
	c.out = &printer{w: cmd.OutOrStdout()}
	if c.jsonl {
		err = c.scanLines(cmd, p, args)
	} else {
		err = c.scanSources(cmd, p, args)
	}
	if err != nil {
		return err
	}
	switch {
	case c.streams():
	case c.format.name == formatJSON:
		c.out.json(newToolsReport(c.verdicts), indented)
	case c.format.name == formatSARIF:
		c.out.json(toolsSARIF(c.verdicts), indented)
	default:
		c.printText()
	}
	return scanStatus(c.out, c.refused, c.flagged)
}

func (c *scanTools) scanSources(cmd *cobra.Command, p *policy.Policy, args []string) error {
	sources, err := c.sources.read(cmd, args)
	if err != nil {
		return err
	}
	var read []*source
	for _, s := range sources {
		if s.err != nil {
			c.refuse(s)
			continue
		}
		if s.list.Cursor != "" {
			note(cmd, "%s ends with a nextCursor: its later pages were not scanned.", s)
		}
		read = append(read, s)
	}
	if len(read) == 0 && c.format.name == formatText {
		return joinErrors(c.refused)
	}
	c.add(scanCatalogues(p, read, c.together || c.sources.config != ""))
	return nil
}

func (c *scanTools) scanLines(cmd *cobra.Command, p *policy.Policy, paths []string) error {
	if len(paths) == 0 || cmd.ArgsLenAtDash() >= 0 || c.sources.url != "" || c.sources.config != "" {
		return errors.New("--jsonl reads files: name one, or - for standard input")
	}
	for _, path := range paths {
		err := eachLine(cmd, path, func(number int, line []byte, err error) {
			s := &source{server: c.sources.server, named: c.sources.server != "", file: path, line: number, list: &catalogue.List{}, err: err}
			if err == nil && len(line) > 0 {
				s.list, s.err = catalogue.Parse(line)
			}
			if s.err != nil {
				c.refuse(s)
			} else {
				c.add(scanCatalogues(p, []*source{s}, true))
			}
			if c.streams() {
				for _, v := range c.verdicts {
					v.File = ""
				}
				c.out.json(newToolsReport(c.verdicts))
				c.verdicts = nil
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *scanTools) add(verdicts []*verdict) {
	c.verdicts = append(c.verdicts, verdicts...)
	c.flagged = c.flagged || slices.ContainsFunc(verdicts, func(v *verdict) bool { return v.Flagged })
}

// refuse reports a catalogue that could not be read. It appears as one flagged tool with no name, so that no reader takes it for
// clean.
func (c *scanTools) refuse(s *source) {
	c.refused = append(c.refused, s.failure())
	c.add([]*verdict{{Server: s.server, File: s.file, Flagged: true, Findings: []finding{refusal(s.err)}, source: s}})
}

// toolsReport is the JSON of scan tools.
type toolsReport struct {
	Tools        []*verdict `json:"tools"`
	Instructions []*verdict `json:"instructions,omitempty"`
}

func newToolsReport(verdicts []*verdict) toolsReport {
	var report toolsReport
	for _, v := range verdicts {
		if v.Name == catalogue.InstructionsName && v.definition == nil {
			report.Instructions = append(report.Instructions, v)
		} else {
			report.Tools = append(report.Tools, v)
		}
	}
	return report
}

func (c *scanTools) printText() {
	var tools, flagged, advised, suppressed int
	for _, v := range c.verdicts {
		if v.source.err != nil {
			continue // The command's error names it.
		}
		v.print(c.out, c.advice)
		suppressed += len(v.Suppressed)
		if v.definition != nil {
			tools++
		}
		if v.Flagged {
			flagged++
		} else if len(v.Findings) > 0 {
			advised++
		}
	}
	summary := ""
	if suppressed > 0 {
		summary += ", " + english.Plural(suppressed, "finding", "") + " suppressed"
	}
	if advised > 0 && !c.advice {
		summary += ", advice on " + english.Plural(advised, "other", "") + " (--advice shows it)"
	}
	c.out.line("Scanned %s: %d flagged%s.", english.Plural(tools, "tool", ""), flagged, summary)
	if flagged > 0 {
		c.out.line(`To accept a false alarm, add its rule, tool, digest and a reason under "suppress" in %s.`, policy.Name)
	}
}
