// Package cli is the toolvigil command. Results go to standard output, and
// progress and errors to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/app/cli/guardcmd"
	"github.com/toolvigil/toolvigil/internal/app/cli/toolcmd"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/base/version"
)

// The exit statuses that all commands share.
const (
	exitOK       = 0
	exitFindings = 1
	exitBadInput = 2
	// exitInterrupted is the shell's status for Ctrl-C, for a command that had not finished.
	exitInterrupted = 130
)

// Root returns the command tree.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:           "toolvigil",
		Short:         "Alert when hostile tools steer your AI agents",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, c := range commands {
			c.GroupID = title
			root.AddCommand(c)
		}
	}
	group("Run",
		demoCommand(),
		serveCommand(),
		replayCommand(),
	)
	group("Ask",
		statusCommand(),
		incidentsCommand(),
		blocksCommand(),
		exceptionsCommand(),
		timelineCommand(),
		blastRadiusCommand(),
		whatLeftCommand(),
		lookupCommand(),
		tuneCommand(),
	)
	group("Tell a server",
		blockCommand(),
		unblockCommand(),
		expectChangeCommand(),
		acceptCommand(),
		testAlertCommand(),
	)
	group("Check tools", toolcmd.Commands()...)
	group("Protect an agent", guardcmd.Command(), drillCommand())
	group("Set up", grafanaCommand())
	return root
}

// Main runs the command line, and returns the exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)

	err := Root().ExecuteContext(ctx)
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, toolcmd.ErrFindings):
		return exitFindings
	case ctx.Err() != nil:
		return exitInterrupted
	}
	for line := range strings.SplitSeq("toolvigil: "+strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(os.Stderr, safetext.Visible(strings.ReplaceAll(line, "\t", "  ")))
	}
	return exitBadInput
}
