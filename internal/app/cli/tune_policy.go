package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

func tuneCommand() *cobra.Command {
	var request apiclient.TuneRequest
	cmd := &cobra.Command{
		Use:   "tune",
		Short: "Draft token ceilings, tool capabilities and an egress allow-list from stored calls",
		Long: "Draft token ceilings, tool capabilities and an egress allow-list from stored calls, as policy\n" +
			"to review and paste. It changes nothing. Without --since, it reads the last 14 days.",
		Example: "  toolvigil tune --since 7d > draft.yaml",
		Args:    cobra.NoArgs,
	}
	from, format := sourceFlags(cmd), formatFlag(cmd)
	rangeFlags(cmd, &request.Range)
	cmd.Flags().StringVar(&request.Agent, "agent", "", "learn only from this agent")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return ask(cmd, from, format, apiclient.Tune, request, func(w io.Writer, draft apiclient.TuneResponse) {
			for line := range strings.SplitSeq(strings.TrimSuffix(draft.Policy, "\n"), "\n") {
				fmt.Fprintln(w, safetext.Visible(line))
			}
		})
	}
	return cmd
}
