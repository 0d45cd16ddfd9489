package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func incidentsCommand() *cobra.Command {
	var request apiclient.ListRequest
	cmd := &cobra.Command{
		Use:     "incidents [ID]",
		Short:   "List incidents, show one, or act on one",
		Example: "  toolvigil incidents --since 2h --severity critical\n  toolvigil incidents ack 3fa9c1d27b40 --note 'looking'",
		Args:    cobra.MaximumNArgs(1),
	}
	from, format := sourceFlags(cmd), formatFlag(cmd)
	severity := severityFlag(cmd, "severity", "only this severity and above")
	rangeFlags(cmd, &request.Range)
	f := cmd.Flags()
	f.BoolVar(&request.Active, "active", false, "leave out resolved incidents")
	f.StringVar(&request.Agent, "agent", "", "only incidents of this agent")
	f.StringVar(&request.Tool, "tool", "", "only incidents about this tool, as NAME or SERVER/NAME")
	f.StringVar(&request.Detector, "detector", "", "only incidents with an alert from this detector")
	f.IntVar(&request.Limit, "limit", 100, "the most incidents to list")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			return ask(cmd, from, format, apiclient.Incident, apiclient.ByID{ID: args[0]}, func(w io.Writer, r apiclient.IncidentResponse) {
				printIncident(w, r.Incident)
				for _, b := range r.Blocks {
					fmt.Fprintln(w)
					printBlock(w, b)
				}
			})
		}
		request.Severity = record.Severity(severity.value)
		return from.with(cmd, func(client *apiclient.Client) error {
			r, err := apiclient.Incidents.Call(cmd.Context(), client, request)
			if err != nil {
				return err
			} else if r.Next != "" {
				defer cmd.PrintErrln("There are more: narrow the filters, or raise --limit.")
			}
			return report(cmd, format, r, func(w io.Writer) { printIncidents(w, r.Incidents) })
		})
	}
	cmd.AddCommand(
		actionCommand("ack", record.ActAcknowledge, "Say that somebody is on it; new harm pages again"),
		actionCommand("snooze", record.ActSnooze, "Quiet it for a while; new harm pages again"),
		actionCommand("reopen", record.ActReopen, "Take back an acknowledgement or a snooze, and page again"),
		actionCommand("note", record.ActNote, "Add a note"),
		actionCommand("resolve", record.ActResolve, "End it and learn nothing; fresh evidence raises a new one"),
		actionCommand("false-alarm", record.ActFalseAlarm, "End it as a false alarm, and learn the cases that it lists"),
		actionCommand("accept", record.ActAccept, "End it, and accept what it reported as the new normal"),
	)
	return cmd
}

// signatureFlags adds the flags that say who is acting, and why.
func signatureFlags(cmd *cobra.Command, s *apiclient.Signature) {
	cmd.Flags().StringVar(&s.By, "by", whoAmI(), "who is acting")
	cmd.Flags().StringVar(&s.Note, "note", "", "text for the record")
}

func actionCommand(name string, kind record.ActionKind, short string) *cobra.Command {
	request := apiclient.ActionRequest{Kind: kind}
	snooze := duration(time.Hour)
	cmd := &cobra.Command{Use: name + " ID", Short: short, Args: cobra.ExactArgs(1)}
	to, format := serverFlags(cmd), formatFlag(cmd)
	signatureFlags(cmd, &request.Signature)
	if kind != record.ActNote && kind != record.ActReopen {
		cmd.Flags().StringVar(&request.Revision, "revision", "",
			"the `revision` that you read, so that the action covers no more (default: all that is known now)")
	}
	if kind == record.ActSnooze {
		cmd.Flags().Var(&snooze, "for", "how long")
	}
	teaches, yes := kind == record.ActFalseAlarm || kind == record.ActAccept, false
	if teaches {
		cmd.Flags().BoolVarP(&yes, "yes", "y", false, "at a terminal, do not show what it would teach and ask first")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if teaches && !yes && request.Revision == "" && term.IsTerminal(int(os.Stdin.Fd())) {
			if request.Revision, err = confirmLessons(cmd, to, args[0]); err != nil {
				return err
			}
		}
		if request.ID = args[0]; kind == record.ActSnooze {
			request.Until = time.Now().Add(time.Duration(snooze))
		}
		return ask(cmd, to, format, apiclient.ActOnIncident, request, func(w io.Writer, r apiclient.IncidentResponse) {
			printIncidents(w, []record.Incident{r.Incident})
			if kind != record.ActNote {
				// Show the incident's impact, for a user who acted without reading it first.
				fmt.Fprintln(w)
				table(w, impactRows(&r.Incident.Impact)...)
			}
			if teaches {
				printLearnt(w, r.Incident.Lessons, r.Incident.NotLearnt)
			}
		})
	}
	return cmd
}

// confirmLessons shows the exceptions that ending an incident would create, and asks whether to go on.
// It returns the revision that it showed, so that the action does not apply to later evidence.
func confirmLessons(cmd *cobra.Command, server *source, id string) (revision string, err error) {
	err = server.with(cmd, func(client *apiclient.Client) error {
		r, err := apiclient.Incident.Call(cmd.Context(), client, apiclient.ByID{ID: id})
		if err != nil {
			return err
		}
		cmd.PrintErrln(safetext.Visible(r.Incident.Title))
		printLessons(cmd.ErrOrStderr(), "This would teach:", r.Incident.Lessons, r.Incident.NotLearnt)
		if revision = r.Incident.Revision; !confirm(cmd, "\nEnd this incident?") {
			return errors.New("nothing was changed: answer y, or pass --yes")
		}
		return nil
	})
	return revision, err
}

func incidentStatus(inc record.Incident) string {
	if inc.MergedInto != "" {
		return "merged into " + inc.MergedInto
	}
	return cmp.Or(string(inc.Resolution), string(inc.Status))
}

func printIncidents(w io.Writer, incidents []record.Incident) {
	if len(incidents) == 0 {
		fmt.Fprintln(w, "No incidents.")
		return
	}
	rows := [][]string{{"ID", "OPENED", "SEVERITY", "STATUS", "STAGE", "ALERTS", "TITLE"}}
	for _, inc := range incidents {
		rows = append(rows, []string{inc.ID, stamp(inc.OpenedAt), string(inc.Severity), incidentStatus(inc),
			string(inc.Stage), number(inc.AlertCount), inc.Title})
	}
	table(w, rows...)
}

func printIncident(w io.Writer, inc record.Incident) {
	fmt.Fprintf(w, "%s\n\n", safetext.Visible(inc.Title))
	agents := make([]string, len(inc.Agents))
	for i, a := range inc.Agents {
		agents[i] = record.AgentLabel(a)
	}
	reopened := ""
	if inc.ReopenedAt != nil {
		reopened = stamp(*inc.ReopenedAt) + ": " + inc.ReopenReason
	}
	table(w, withoutEmptyRows(slices.Concat([][]string{
		{"Severity", string(inc.Severity)},
		{"Status", incidentStatus(inc)},
		{"Paged again", reopened},
		{"Stage", string(inc.Stage)},
		{"Suspect", inc.Suspect.String()},
		{"Agents", nameList(record.Names{Names: agents, Count: inc.AgentCount})},
		{"Team", inc.Team},
		{"Began", stamp(inc.Onset)},
	}, impactRows(&inc.Impact), [][]string{
		{"Contain with", inc.Containment},
		{"Alerts", fmt.Sprintf("%d, of which %d firing", inc.AlertCount, inc.Firing)},
		{"Revision", inc.Revision},
	}))...)
	fmt.Fprintln(w)
	printAlerts(w, inc.Alerts)
	if len(inc.Actions) > 0 {
		fmt.Fprintln(w)
	}
	var rows [][]string
	for _, a := range inc.Actions {
		rows = append(rows, []string{"  " + stamp(a.At), string(a.Kind), a.By, a.Note})
	}
	table(w, rows...)
	if inc.Resolution != record.FalseAlarm && inc.Resolution != record.Accepted && inc.MergedInto == "" && len(inc.Lessons) > 0 {
		printLessons(w, "Marking it as a false alarm, or accepting it, would teach:", inc.Lessons, inc.NotLearnt)
	}
}

// impactRows says whether the calls went through, where to, and what to rotate.
func impactRows(im *record.Impact) [][]string {
	var calls, bypassed, unsorted, seen string
	if im.Calls() > 0 || !im.Complete {
		calls = fmt.Sprintf("%d went through, %d denied, %d failed", im.Delivered, im.Denied, im.Failed)
	}
	if !im.Complete {
		calls = "at least: " + calls + " (not every call is counted)"
		unsorted = nameList(record.Names{Names: im.Destinations, Count: im.DestinationCount})
	}
	if im.Bypassed > 0 {
		bypassed = number(im.Bypassed)
	}
	rotate := slices.Clone(im.Secrets)
	if im.Uninspected > 0 {
		rotate = append(rotate, fmt.Sprintf("unknown for %s of the calls, whose arguments were not seen", number(im.Uninspected)))
	}
	if im.LastSeen != nil {
		seen = stamp(*im.LastSeen)
	}
	return withoutEmptyRows([][]string{
		{"Last seen", seen},
		{"Harmful calls", calls},
		{"Past a block", bypassed},
		{"Delivered to", nameList(im.DeliveredTo)},
		{"Failed to", nameList(im.FailedTo)},
		{"Denied to", nameList(im.DeniedTo)},
		{"Destinations", unsorted},
		{"Rotate", strings.Join(rotate, ", ")},
		{"Users", nameList(im.Users)},
	})
}

// withoutEmptyRows drops the rows that have a label and no value.
func withoutEmptyRows(rows [][]string) [][]string {
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

// nameList joins the names, and says how many more there are than it lists.
func nameList(names record.Names) string {
	text := strings.Join(names.Names, ", ")
	if rest := names.Count - len(names.Names); rest > 0 {
		text += " and " + number(rest) + " more"
	}
	return text
}

func printAlerts(w io.Writer, alerts []record.Alert) {
	var rows [][]string
	for _, a := range alerts {
		summary := a.Summary
		if a.ResolvedAt != nil {
			summary += " Resolved " + stamp(*a.ResolvedAt) + "."
		}
		rows = append(rows, []string{"  " + stamp(a.FiredAt), a.ID, string(a.Severity), a.Detector, record.AgentLabel(a.Agent), summary})
	}
	table(w, rows...)
}
