package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/app/cli/toolcmd"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func expectChangeCommand() *cobra.Command {
	var request apiclient.ExpectRequest
	window := duration(time.Hour)
	cmd := &cobra.Command{
		Use:   "expect-change",
		Short: "Announce a deploy, so that the shifts it causes do not page",
		Long: `Announce a deploy, from its CI job. A shift that begins during it names the deploy
as its cause, stays below a page, and becomes the baseline after a probation.
Signs of attack, or an extreme size, still page.`,
		Example: "  toolvigil expect-change --agent support --reason 'new system prompt'",
		Args:    cobra.NoArgs,
	}
	to, format := serverFlags(cmd), formatFlag(cmd)
	f := cmd.Flags()
	f.StringVar(&request.Agent, "agent", "", "the agent being deployed (default: the whole fleet)")
	f.StringVar(&request.Environment, "environment", "", "its environment (default: all)")
	f.StringVar(&request.Reason, "reason", "", "what is changing; alerts quote it")
	f.StringVar(&request.By, "by", whoAmI(), "who is deploying")
	f.Var(&window, "for", "how long the rollout may take")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		request.Seconds = max(1, int(time.Duration(window).Seconds()))
		return ask(cmd, to, format, apiclient.ExpectChange, request, func(w io.Writer, change record.ExpectedChange) {
			change.Name = cmp.Or(change.Name, "every agent")
			fmt.Fprintf(w, "Expecting a change in %s until %s.\n", safetext.Visible(record.AgentLabel(change.Agent)), stamp(change.Until))
		})
	}
	return cmd
}

func acceptCommand() *cobra.Command {
	var request apiclient.AcceptRequest
	cmd := &cobra.Command{Use: "accept ALERT_ID", Short: "Accept what one alert reports as the new normal", Args: cobra.ExactArgs(1)}
	to := serverFlags(cmd)
	signatureFlags(cmd, &request.Signature)
	cmd.Flags().StringVar(&request.Revision, "revision", "", "the `revision` of the alert's incident that you read")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request.ID = args[0]
		return ask(cmd, to, &choice{value: "text"}, apiclient.AcceptAlert, request, func(w io.Writer, r apiclient.AcceptResponse) {
			fmt.Fprintln(w, "Accepted. The alert has resolved.")
			printLearnt(w, r.Lessons, nil)
		})
	}
	return cmd
}

func testAlertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test-alert",
		Short: "Send a test alert to every receiver; exit with status 1 if one does not take it",
		Args:  cobra.NoArgs,
	}
	to, format := serverFlags(cmd), formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		failed := false
		err := to.with(cmd, func(client *apiclient.Client) error {
			r, err := apiclient.TestAlert.Call(cmd.Context(), client, struct{}{})
			if err != nil {
				return err
			}
			var rows [][]string
			for _, d := range r.Results {
				rows, failed = append(rows, []string{d.Receiver, cmp.Or(d.Error, "delivered")}), failed || d.Error != ""
			}
			return report(cmd, format, r, func(w io.Writer) { table(w, rows...) })
		})
		if err == nil && failed {
			return toolcmd.ErrFindings
		}
		return err
	}
	return cmd
}
