package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each agent's volumes, and which detectors are ready, learning or blind",
		Args:  cobra.NoArgs,
	}
	from, format := sourceFlags(cmd), formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return ask(cmd, from, format, apiclient.Status, struct{}{}, printStatus)
	}
	return cmd
}

func printStatus(w io.Writer, status record.Status) {
	for _, problem := range status.Problems {
		fmt.Fprintf(w, "Problem: %s\n", safetext.Visible(problem))
	}
	for _, why := range slices.Sorted(maps.Keys(status.SetAside)) {
		fmt.Fprintf(w, "Spans set aside (%s): %s\n", safetext.Visible(why), number(status.SetAside[why]))
	}
	if len(status.Agents) == 0 {
		fmt.Fprintln(w, "No agent has been seen. Point an agent's OTLP exporter at the server, as docs/connect/connecting.md shows.")
		return
	}

	fmt.Fprintf(w, "Agents, from %s to %s\n\n", stamp(status.From), stamp(status.To))
	rows := [][]string{{"AGENT", "DIALECT", "TASKS", "RUNNING", "INVOCATIONS", "MODEL CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "LAST SEEN"}}
	for _, a := range status.Agents {
		running, lastSeen := number(a.Running), "earlier"
		if a.Running > 0 && a.RunningTokens.Known {
			running += " (" + figure(a.RunningTokens) + " tokens)"
		}
		if a.LastSeen != nil {
			lastSeen = stamp(*a.LastSeen)
		}
		rows = append(rows, []string{record.AgentLabel(a.Agent), cmp.Or(strings.Join(a.Dialects, ", "), "-"), number(a.Tasks), running,
			number(a.Invocations), number(a.ModelCalls), figure(a.InputTokens), figure(a.OutputTokens), lastSeen})
	}
	table(w, rows...)

	for _, a := range status.Agents {
		fmt.Fprintf(w, "\nDetectors for %s\n", safetext.Visible(record.AgentLabel(a.Agent)))
		rows = nil
		for _, r := range a.Detectors {
			rows = append(rows, []string{"  " + r.Detector, strings.TrimSpace(fmt.Sprintf("%-8s  %s", r.State, r.Detail))})
		}
		table(w, rows...)
	}
}
