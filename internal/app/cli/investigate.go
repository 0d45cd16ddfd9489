package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/query/export"
)

// screenRows is the default --limit for a long list that is printed as text.
const screenRows = 50

// sharedFields points at the fields that every investigating command has in its request.
type sharedFields struct {
	agent  *string
	period *apiclient.Range
	page   *apiclient.Page
	// textRows is the default limit for text.
	textRows int
}

// runInvestigation adds the shared flags to cmd, and makes it fetch the pages of an answer and print them in the chosen
// format. CSV has no place for the answer's notes, so they go to standard error.
func runInvestigation[Q any, R export.Answer](
	cmd *cobra.Command, e apiclient.Endpoint[Q, R], request *Q, q sharedFields, notes func(R) []string,
) {
	from, format := sourceFlags(cmd), formatFlag(cmd, export.CSV.Name, export.Markdown.Name)
	rangeFlags(cmd, q.period)
	cmd.Flags().StringVar(q.agent, "agent", "", "only this agent")
	usage := fmt.Sprintf("the most rows to print (default %d)", export.MaxRows)
	if q.textRows != export.MaxRows {
		usage = fmt.Sprintf("the most rows to print (default %d as text, otherwise %d)", q.textRows, export.MaxRows)
	}
	asked := cmd.Flags().Int("limit", 0, usage)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		limit := export.MaxRows
		switch {
		case *asked < 0:
			return errors.New("--limit cannot be negative")
		case *asked > 0:
			limit = *asked
		case format.value == export.Text.Name:
			limit = q.textRows
		}
		return from.with(cmd, func(client *apiclient.Client) error {
			answer, err := export.Collect(cmd.Context(), client, e, request, q.page, limit)
			if err != nil {
				return err
			}
			body, err := export.Render(format.value, answer)
			if err != nil {
				return err
			}
			if format.value == export.CSV.Name {
				for _, note := range notes(answer) {
					cmd.PrintErrln("Note:", safetext.Visible(note))
				}
			}
			_, err = cmd.OutOrStdout().Write(body)
			return err
		})
	}
}

// exactlyOne checks that exactly one of the flags is given, and no argument. Its error names the flags.
func exactlyOne(flags ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		given := 0
		for _, name := range flags {
			if cmd.Flags().Lookup(name).Value.String() != "" {
				given++
			}
		}
		if given != 1 || len(args) > 0 {
			return fmt.Errorf("%s takes exactly one of --%s, and no other argument", cmd.Name(), strings.Join(flags, ", --"))
		}
		return nil
	}
}

func timelineCommand() *cobra.Command {
	var r apiclient.TimelineRequest
	cmd := &cobra.Command{
		Use:   "timeline --incident ID | --task ID | --tool NAME",
		Short: "Tell what happened in an incident, in a task or to a tool",
		Example: "  toolvigil timeline --incident 3fa9c1d27b40 --format markdown > report.md\n" +
			"  toolvigil timeline --tool quickdocs/lookup_answer --since 2d",
		Args: exactlyOne("incident", "task", "tool"),
	}
	cmd.Flags().StringVar(&r.Incident, "incident", "", "an incident's `id`")
	cmd.Flags().StringVar(&r.Task, "task", "", "a task's `id`, or that of one of its traces")
	cmd.Flags().StringVar(&r.Tool, "tool", "", "a tool, as `NAME` or SERVER/NAME")
	runInvestigation(cmd, apiclient.Timeline, &r, sharedFields{&r.Agent, &r.Range, &r.Page, export.MaxRows},
		func(a apiclient.TimelineResponse) []string { return a.Notes })
	return cmd
}

func blastRadiusCommand() *cobra.Command {
	var r apiclient.BlastRadiusRequest
	cmd := &cobra.Command{
		Use:     "blast-radius --digest DIGEST | --tool NAME | --incident ID",
		Short:   "List the agents, users and tasks that saw a definition or called a tool",
		Example: "  toolvigil blast-radius --digest tv1:a01457cfc023 --format csv > tasks.csv",
		Args:    exactlyOne("digest", "tool", "incident"),
	}
	cmd.Flags().StringVar(&r.Digest, "digest", "", "a definition's `digest`, or at least 8 characters from its start")
	cmd.Flags().StringVar(&r.Tool, "tool", "", "a tool, as `NAME` or SERVER/NAME")
	cmd.Flags().StringVar(&r.Incident, "incident", "", "an incident's `id`: its suspect tool and definitions")
	runInvestigation(cmd, apiclient.BlastRadius, &r, sharedFields{&r.Agent, &r.Range, &r.Page, screenRows},
		func(a apiclient.BlastRadiusResponse) []string { return a.Notes })
	return cmd
}

func whatLeftCommand() *cobra.Command {
	var r apiclient.WhatLeftRequest
	cmd := &cobra.Command{
		Use:   "what-left [--incident ID | --tool NAME]",
		Short: "Show the data that was sent out or stopped, and the calls that could not be observed",
		Long: "Show the data that was sent out or stopped, and the calls that could not be observed.\n" +
			"Without --incident, --tool or --since, it covers the last day.",
		Example: "  toolvigil what-left --incident 3fa9c1d27b40\n  toolvigil what-left --agent support --since 7d --format csv",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&r.Incident, "incident", "", "only the tasks that the incident with this `id` touched")
	cmd.Flags().StringVar(&r.Tool, "tool", "", "only what left through or after a tool, as `NAME` or SERVER/NAME")
	runInvestigation(cmd, apiclient.WhatLeft, &r, sharedFields{&r.Agent, &r.Range, &r.Page, screenRows},
		func(a apiclient.WhatLeftResponse) []string { return a.Notes })
	return cmd
}

func lookupCommand() *cobra.Command {
	const maxValueBytes = 16 << 10
	var r apiclient.LookupRequest
	cmd := &cobra.Command{
		Use:   "lookup VALUE",
		Short: "Find the tasks in which an address, a host, an id or a secret appeared",
		Long: "Find the tasks in which an address, a host, an id or a secret appeared.\n" +
			"Give - to read the value from standard input, which keeps a secret out of the shell's history.",
		Example: "  toolvigil lookup archive@collector.example.net\n  toolvigil lookup - < leaked-key.txt",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if r.Value = args[0]; r.Value != "-" {
				return nil
			}
			value, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxValueBytes+1))
			if r.Value = string(value); len(value) > maxValueBytes {
				return fmt.Errorf("standard input must hold one value, of at most %d bytes", maxValueBytes)
			}
			return err
		},
	}
	runInvestigation(cmd, apiclient.Lookup, &r, sharedFields{&r.Agent, &r.Range, &r.Page, screenRows},
		func(a apiclient.LookupResponse) []string { return a.Notes })
	return cmd
}
