package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of: %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

func choiceFlag(cmd *cobra.Command, name, value, usage string, allowed ...string) *choice {
	c := &choice{value, allowed}
	cmd.Flags().Var(c, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return c
}

func formatFlag(cmd *cobra.Command, more ...string) *choice {
	return choiceFlag(cmd, "format", "text", "output format", append([]string{"text", "json"}, more...)...)
}

func severityFlag(cmd *cobra.Command, name, usage string) *choice {
	return choiceFlag(cmd, name, "", usage, string(record.Info), string(record.Warning), string(record.Critical))
}

// report prints value as JSON if that is the format, and otherwise calls text.
func report(cmd *cobra.Command, format *choice, value any, text func(io.Writer)) error {
	if format.value != "json" {
		text(cmd.OutOrStdout())
		return nil
	}
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n", safetext.VisibleJSON(encoded))
	return err
}

// table prints rows in aligned columns. A cell may hold an attacker's text, so invisible characters are shown as code points.
func table(w io.Writer, rows ...[]string) {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = safetext.Visible(cell)
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	_ = aligned.Flush() // As with every print here, a closed output ends the process.
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05Z") }

// figure writes a count with thousands separators, or "unknown".
func figure(c record.Count) string {
	if !c.Known {
		return "unknown"
	}
	return number(c.N)
}

func number[N int | int64 | uint64](n N) string { return humanize.Comma(int64(n)) }
