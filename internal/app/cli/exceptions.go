package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func exceptionsCommand() *cobra.Command {
	var request apiclient.ExceptionsRequest
	cmd := &cobra.Command{
		Use:     "exceptions",
		Short:   "List and withdraw what false alarms and acceptances have taught",
		Example: "  toolvigil exceptions\n  toolvigil exceptions withdraw 5be01c9a77d2 --note 'the partner has left'",
		Args:    cobra.NoArgs,
	}
	from, format := sourceFlags(cmd), formatFlag(cmd)
	cmd.Flags().StringVar(&request.Incident, "incident", "", "only those that the incident with this `id` taught")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return ask(cmd, from, format, apiclient.Exceptions, request, printExceptions)
	}
	cmd.AddCommand(withdrawCommand())
	return cmd
}

func withdrawCommand() *cobra.Command {
	var request apiclient.WithdrawRequest
	cmd := &cobra.Command{Use: "withdraw ID", Short: "Withdraw an exception, so that its cases alert again", Args: cobra.ExactArgs(1)}
	to, format := serverFlags(cmd), formatFlag(cmd)
	signatureFlags(cmd, &request.Signature)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.ID = args[0]
		return ask(cmd, to, format, apiclient.WithdrawException, request, func(w io.Writer, x record.Exception) {
			fmt.Fprintf(w, "Withdrawn: %s\n", safetext.Visible(x.Text))
		})
	}
	return cmd
}

func printExceptions(w io.Writer, r apiclient.ExceptionsResponse) {
	if len(r.Exceptions) == 0 {
		fmt.Fprintln(w, "No exceptions.")
		return
	}
	rows := [][]string{{"ID", "TAUGHT", "BY", "INCIDENT", "SUPPRESSED", "EXCEPTION"}}
	for _, x := range r.Exceptions {
		const unknown = "-"
		taught, suppressed := unknown, unknown
		if !x.At.IsZero() {
			taught = stamp(x.At)
		}
		if x.Suppressed.Known {
			suppressed = number(int(x.Suppressed.N))
		}
		if len(x.Latest) > 0 {
			suppressed += ", last at " + stamp(x.Latest[len(x.Latest)-1].At)
		}
		rows = append(rows, []string{x.ID, taught, cmp.Or(x.By, unknown), cmp.Or(x.Incident, unknown), suppressed, x.Text})
	}
	table(w, rows...)
}

// printLearnt lists the exceptions that a false alarm or an acceptance has just created, or says that there are none.
func printLearnt(w io.Writer, lessons []record.Lesson, notLearnt []string) {
	if len(lessons) == 0 {
		fmt.Fprintln(w, "\nNothing was learnt, so the next such case alerts again.")
	}
	printLessons(w, "Learnt (`toolvigil exceptions` lists and withdraws these):", lessons, notLearnt)
}

// printLessons lists exceptions under a heading, then notLearnt: sentences on the cases that cannot become
// exceptions.
func printLessons(w io.Writer, heading string, lessons []record.Lesson, notLearnt []string) {
	if len(lessons) > 0 {
		fmt.Fprintf(w, "\n%s\n", heading)
	}
	for _, l := range lessons {
		fmt.Fprintf(w, "  %s\n", safetext.Visible(l.Text))
	}
	for _, sentence := range notLearnt {
		fmt.Fprintf(w, "\n%s\n", safetext.Visible(sentence))
	}
}
