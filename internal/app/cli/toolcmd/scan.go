package toolcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

func scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "Look for text that tries to steer a model",
		Long: `Look for text that tries to steer a model, in tool definitions or in what tools return.

The scanner is a smoke alarm: finding nothing does not show that a tool is safe.`,
		// Without this, a mistyped subcommand would print help and pass the build.
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say what to scan: use scan tools or scan text")
		},
	}
	cmd.AddCommand(scanToolsCommand(), scanTextCommand())
	return cmd
}

// scanFlags are the flags that scan tools and scan text share.
type scanFlags struct {
	format format
	jsonl  bool
	advice bool
}

func (f *scanFlags) bind(cmd *cobra.Command, lineHolds string) {
	f.format.bind(cmd, formatText, formatJSON, formatSARIF)
	cmd.Flags().BoolVar(&f.jsonl, "jsonl", false, "read "+lineHolds+" a line; with --format json, print a line for each")
	cmd.Flags().BoolVar(&f.advice, "advice", false, "in text, also show the findings that do not flag")
}

// streams reports whether each line of input gets a line of output.
func (f *scanFlags) streams() bool { return f.jsonl && f.format.name == formatJSON }

// refusedRule is the rule id for input that could not be scanned. Its finding counts as flagged, so that a script
// that reads only "flagged" does not take unscanned input for clean.
const refusedRule = "input.refused"

func refusal(err error) finding {
	return finding{Rule: refusedRule, Path: "$", Message: "Not scanned: " + err.Error() + ".", Flags: true}
}

// scanStatus returns a scan's error. Input that was not scanned takes precedence over findings, because the report is then incomplete.
func scanStatus(out *printer, refused []error, flagged bool) error {
	if err := cmp.Or(out.err, joinErrors(refused)); err != nil || !flagged {
		return err
	}
	return ErrFindings
}

var errLongLine = fmt.Errorf("the line is longer than the limit of %d MiB", catalogue.MaxBytes>>20)

// eachLine visits every line of a file. A line that is too long is visited with an error, and reading goes on.
func eachLine(cmd *cobra.Command, path string, visit func(number int, line []byte, err error)) error {
	r, done, err := open(cmd, path)
	if err != nil {
		return fmt.Errorf("%s: %w", fileLabel(path), err)
	}
	defer done()
	lines := bufio.NewReaderSize(r, 64<<10)
	for number := 1; ; number++ {
		var line []byte
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var part []byte
			if part, err = lines.ReadSlice('\n'); len(line) <= catalogue.MaxBytes {
				line = append(line, part...)
			}
		}
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return fmt.Errorf("%s: %w", fileLabel(path), err)
		case len(line) == 0:
			return nil
		case len(line) > catalogue.MaxBytes:
			visit(number, nil, errLongLine)
		default:
			// Concatenating files can leave a byte order mark at the start of any line.
			visit(number, bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), nil)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
	}
}
