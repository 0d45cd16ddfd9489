package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// targetFlags adds the flags that select the calls to block. Call the returned function after parsing to get the target.
func targetFlags(cmd *cobra.Command) func() (record.Target, error) {
	var target record.Target
	cmd.Flags().SortFlags = false
	for _, f := range blocking.Flags(&target) {
		cmd.Flags().StringVar(f.Value, f.Name, "", f.Usage)
	}
	encoded := cmd.Flags().Bool("encoded", false, "those names are percent-encoded, as a page prints them when one is not plain text")
	return func() (_ record.Target, err error) {
		for _, f := range blocking.Flags(&target) {
			if !*encoded {
				break
			}
			if *f.Value, err = url.PathUnescape(*f.Value); err != nil {
				return target, fmt.Errorf("--%s: %w", f.Name, err)
			}
		}
		return target, nil
	}
}

// blockReport is what block prints.
type blockReport struct {
	apiclient.BlockStatus
	// Preview is null if the server did not give it in time.
	Preview *apiclient.BlockPreview `json:"preview"`
}

func blockCommand() *cobra.Command {
	var request apiclient.PlaceBlockRequest
	var lasts duration
	cmd := &cobra.Command{
		Use:   "block --tool NAME --reason TEXT",
		Short: "Stop a tool, a server, a definition or a destination across the fleet",
		Long: `Stop calls at every guard that was started with --api, within seconds and with no
redeploy. It first shows how much recent traffic the block would have stopped,
and afterwards which guards enforce it and which agents have no guard.`,
		Example: "  toolvigil block --tool kb/lookup --reason 'rug pull' --for 4h",
		Args:    cobra.NoArgs,
	}
	target := targetFlags(cmd)
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why; guards and timelines show it")
	cmd.Flags().Var(&lasts, "for", "how long it lasts (default: until it is lifted)")
	cmd.Flags().StringVar(&request.By, "by", whoAmI(), "who is acting")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask before blocking")
	to, format := serverFlags(cmd), formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if request.Target, err = target(); err != nil {
			return err
		}
		if err := blocking.Check(request.Target); err != nil {
			return err
		}
		if strings.TrimSpace(request.Reason) == "" {
			return errors.New("say why with --reason")
		}
		request.Seconds = int((time.Duration(lasts) + time.Second - 1) / time.Second)
		return to.with(cmd, func(client *apiclient.Client) error {
			result, err := placeBlock(cmd, client, request, *yes)
			if err != nil {
				return err
			}
			return report(cmd, format, result, func(w io.Writer) { printBlock(w, result.BlockStatus) })
		})
	}
	return cmd
}

// placeBlock shows the preview, asks unless yes is set, places the block, and waits briefly for the guards to confirm it.
func placeBlock(cmd *cobra.Command, client *apiclient.Client, request apiclient.PlaceBlockRequest, yes bool) (blockReport, error) {
	ctx, result := cmd.Context(), blockReport{}
	// With --yes the preview gets a short timeout, so that a slow query does not delay the block.
	brief, cancel := context.WithTimeout(ctx, map[bool]time.Duration{true: 2 * time.Second, false: time.Minute}[yes])
	defer cancel()
	if preview, err := apiclient.PreviewBlock.Call(brief, client, request.Target); err == nil {
		result.Preview = &preview
		printPreview(cmd.ErrOrStderr(), preview)
	} else if !yes {
		return result, err
	}
	if !yes && !confirm(cmd, "Block "+safetext.Visible(request.String())+"?") {
		return result, errors.New("nothing was blocked: answer y, or pass --yes")
	}
	block, err := apiclient.PlaceBlock.Call(ctx, client, request)
	if err != nil {
		return result, err
	}
	for deadline := time.Now().Add(blocking.Grace); ; time.Sleep(blocking.PollInterval / 2) {
		if result.BlockStatus, err = apiclient.Block.Call(ctx, client, apiclient.ByID{ID: block.ID}); err != nil {
			return result, fmt.Errorf("block %s is in place, but who enforces it is unknown: %w", block.ID, err)
		}
		if len(result.Absent) == 0 || time.Now().After(deadline) {
			return result, nil
		}
	}
}

func confirm(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(question + " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // No answer is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-cmd.Context().Done():
		return false
	}
}

func printPreview(w io.Writer, p apiclient.BlockPreview) {
	fmt.Fprintf(w, "In the last day this would have stopped %s of the fleet's %s calls.\n", number(p.Calls), number(p.AllCalls))
	if p.Calls == 0 {
		fmt.Fprintln(w, "No recent call matches, so check the spelling.")
	}
	var rows [][]string
	for _, a := range p.Agents {
		calls := number(a.Calls) + " of " + number(a.AllCalls)
		rows = append(rows, []string{"  " + record.AgentLabel(a.Agent), calls, number(a.Guarded) + " through a guard"})
	}
	table(w, rows...)
}

func blockEnd(b record.Block) string {
	switch {
	case b.LiftedAt != nil:
		return "lifted " + stamp(*b.LiftedAt) + " by " + b.LiftedBy
	case b.Until != nil:
		return "until " + stamp(*b.Until)
	}
	return "until lifted"
}

func printBlock(w io.Writer, s apiclient.BlockStatus) {
	b := s.Block
	fmt.Fprintln(w, safetext.Visible(fmt.Sprintf("Block %s on %s, %s.", b.ID, b.String(), blockEnd(b))))
	rows := [][]string{{"  Guards enforcing it", number(s.Enforcing)}}
	add := func(label, format string, args ...any) {
		rows = append(rows, []string{"  " + label, fmt.Sprintf(format, args...)})
	}
	if s.Uncertain > 0 {
		add("Guards that may enforce it", "%s, which have not said what they stand before", number(s.Uncertain))
	}
	for _, g := range s.Absent {
		add("No answer from", "%s on %s (guard %s), last heard %s", g.Agent, g.Host, g.ID, stamp(g.LastSeen))
	}
	for _, a := range s.Unheard {
		add("Not confirmed", "%s made such calls through a guard that has exited, or lacks --api", record.AgentLabel(a.Agent))
	}
	for _, a := range s.Unguarded {
		add("Not stopped", "%s has no guard before it: %s such calls in the last hour", record.AgentLabel(a.Agent), number(a.Calls-a.Guarded))
	}
	table(w, rows...)
	switch {
	case s.Enforcing > 0 || b.Ended(time.Now()):
	case s.Uncertain > 0 || len(s.Absent) > 0:
		fmt.Fprintln(w, "No guard is known to enforce it.")
	default:
		fmt.Fprintln(w, "No guard enforces it: that takes one that stands before what it names, and was started with --api.")
	}
}

func printBlocks(w io.Writer, r apiclient.BlocksResponse) {
	if len(r.Blocks) == 0 {
		fmt.Fprintln(w, "No blocks.")
		return
	}
	rows := [][]string{{"ID", "PLACED", "BY", "ENDS", "ON", "REASON"}}
	for _, b := range r.Blocks {
		rows = append(rows, []string{b.ID, stamp(b.At), b.By, blockEnd(b), b.String(), b.Reason})
	}
	table(w, rows...)
}

func unblockCommand() *cobra.Command {
	var request apiclient.LiftBlocksRequest
	const short = "Lift every block that has the given fields, or one by its id"
	cmd := &cobra.Command{Use: "unblock --tool NAME", Short: short, Args: cobra.NoArgs}
	target := targetFlags(cmd)
	cmd.Flags().StringVar(&request.ID, "id", "", "the block's `id`")
	signatureFlags(cmd, &request.Signature)
	to, format := serverFlags(cmd), formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if request.Target, err = target(); err != nil {
			return err
		}
		return ask(cmd, to, format, apiclient.LiftBlocks, request, printBlocks)
	}
	return cmd
}

func blocksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "blocks [ID]", Short: "List the blocks that stand, or show who enforces one", Args: cobra.MaximumNArgs(1)}
	from, format := serverFlags(cmd), formatFlag(cmd)
	all := cmd.Flags().Bool("all", false, "also those that were lifted or have expired")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			return ask(cmd, from, format, apiclient.Block, apiclient.ByID{ID: args[0]}, printBlock)
		}
		return ask(cmd, from, format, apiclient.Blocks, apiclient.BlocksRequest{Active: !*all}, printBlocks)
	}
	return cmd
}
