package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/app/demo"
)

func demoCommand() *cobra.Command {
	var opts demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch a simulated fleet come under attack",
		Long: `Run the whole product on a throwaway store, and send it OTLP from a simulated
fleet: a day of history, then live traffic with a staged attack that takes two
to three minutes. It is then blocked with the command from its page, and the
charts recover. No model or tool is called, and nobody is notified.

Alerts go to standard output as they fire; with --format json, one object a
line, and again when an alert escalates or resolves. The console stays open
until Ctrl-C, which removes everything.`,
		Example: "  toolvigil demo --listen 127.0.0.1:4390    # leaves the usual ports to a real server",
		Args:    cobra.NoArgs,
	}
	format := formatFlag(cmd)
	cmd.Flags().BoolVar(&opts.Finished, "finished", false, "load the attack as already over, instead of playing it live")
	cmd.Flags().StringVar(&opts.Listen, "listen", "",
		"loopback `address` of the console; port 0 takes any (default 127.0.0.1:4380, or any port if that is taken)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// Until the store has been removed, neither a second Ctrl-C nor a closed
		// terminal or pipe may end the process.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		signal.Ignore(syscall.SIGPIPE)
		opts.Alerts, opts.Narration, opts.JSON = cmd.OutOrStdout(), cmd.ErrOrStderr(), format.value == "json"
		return demo.Run(ctx, opts)
	}
	return cmd
}
