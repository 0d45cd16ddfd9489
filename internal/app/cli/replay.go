package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/time/rate"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/app/cli/toolcmd"
	"github.com/toolvigil/toolvigil/internal/app/replay"
	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/ingest/otlpfile"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/connect"
)

// replayReport is what replay prints. Its JSON form is part of the public contract.
type replayReport struct {
	Summary   record.Summary    `json:"summary"`
	Alerts    []record.Alert    `json:"alerts"`
	Incidents []record.Incident `json:"incidents"`
	Status    record.Status     `json:"status"`
}

type replayRun struct {
	cmd                     *cobra.Command
	policy, dataDir, listen string
	format, failOn          *choice
}

func replayCommand() *cobra.Command {
	r := &replayRun{}
	r.cmd = &cobra.Command{
		Use:   "replay FILE...",
		Short: "Run recorded OTLP through the pipeline, and show what would have fired",
		Long: `Run recorded OTLP traces and logs through the pipeline in event time, whatever
their age, and show what a live server would have fired. Nobody is notified.

A FILE is OTLP/JSON or the file exporter's protobuf, plain or compressed; a
folder of them; or - for standard input. With --data-dir, what the folder
already holds is replayed too, so FILE may be left out to backtest a policy.`,
		Example: "  toolvigil replay traces.jsonl --policy toolvigil.yaml --fail-on critical",
		RunE:    func(_ *cobra.Command, files []string) error { return r.run(files) },
	}
	r.cmd.Flags().StringVar(&r.policy, "policy", "", "policy `file` (default toolvigil.yaml, if it is here)")
	r.cmd.Flags().StringVar(&r.dataDir, "data-dir", "", "`folder` to keep the store in (default: a throwaway one)")
	r.cmd.Flags().StringVar(&r.listen, "listen", "", "afterwards, keep the console open on this loopback `address`, such as 127.0.0.1:4380")
	r.format, r.failOn = formatFlag(r.cmd), severityFlag(r.cmd, "fail-on", "exit with status 1 if an alert or incident reaches this severity")
	return r.cmd
}

// check reports mistakes in the arguments before ClickHouse is started, which takes a while.
func (r *replayRun) check(files []string) error {
	if len(files) == 0 && (r.dataDir == "" || !connect.Exists(r.dataDir)) {
		return errors.New("name a file or folder of OTLP to replay, or - for standard input")
	}
	if r.listen != "" && !listen.Loopback(r.listen) {
		return errors.New("--listen must be a loopback address, since a replay has no tokens")
	}
	for _, file := range files {
		if _, err := os.Stat(file); err != nil && file != otlpfile.Stdin {
			return fmt.Errorf("%s: %w", file, errors.Unwrap(err))
		}
	}
	_, err := policy.Load(r.policy)
	return err
}

func (r *replayRun) run(files []string) (err error) {
	r.policy = cmp.Or(r.policy, policy.Nearby())
	if err := r.check(files); err != nil {
		return err
	}
	// A reader that stops early, such as head, must not keep the folder from being removed.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(r.cmd.Context(), syscall.SIGHUP) // Clean up after a closed terminal too.
	defer stop()
	r.cmd.SetContext(ctx)
	dir := r.dataDir
	if dir == "" {
		if dir, err = os.MkdirTemp("", "toolvigil-replay-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	b, err := connect.Open(ctx, connect.Options{Dir: dir, Fsync: r.dataDir != "", Progress: r.cmd.ErrOrStderr()})
	if err != nil {
		return err
	}
	defer b.Close()

	read, err := r.load(b.Store, dir, files)
	if err != nil {
		return err
	}
	m, raised, err := monitor.Replay(ctx, b.Store, monitor.Options{Policy: r.policy})
	if err != nil {
		return err
	}
	result := replayReport{Alerts: append([]record.Alert{}, raised.Alerts...), Incidents: append([]record.Incident{}, raised.Incidents...)}
	if result.Summary, err = b.Store.Summary(ctx, store.Always.From, store.Always.To, time.Now()); err != nil {
		return err
	}
	if result.Status, err = m.Status(ctx); err != nil {
		return err
	}
	if len(result.Status.Agents) == 0 {
		return noAgentSpans(read, result.Status)
	}
	if err := report(r.cmd, r.format, result, result.print); err != nil {
		return err
	}
	if r.listen != "" {
		if err := r.serve(dir, b, m); err != nil {
			return err
		}
	}
	limit := record.Severity(r.failOn.value).Rank()
	if limit > 0 && slices.ContainsFunc(result.Incidents, func(i record.Incident) bool { return i.Severity.Rank() >= limit }) {
		return toolcmd.ErrFindings
	}
	return nil
}

// readCounts counts what the files held.
type readCounts struct{ spans, logs int }

func (t readCounts) String() string {
	return number(t.spans) + " spans and " + number(t.logs) + " log records"
}

func (r *replayRun) load(s *store.Store, dir string, files []string) (read readCounts, err error) {
	ctx, opts := r.cmd.Context(), replay.Options{Policy: r.policy, KeyFile: filepath.Join(dir, connect.KeyFile)}
	if err := readSecrets(map[string]*string{envFingerprintKey: &opts.Key}); err != nil {
		return read, err
	}
	pipeline, err := replay.New(ctx, s, opts)
	if err != nil {
		return read, err
	}
	defer pipeline.Close()

	progress := rate.Sometimes{Interval: 2 * time.Second}
	progress.Do(func() {}) // A short file needs no progress.
	err = otlpfile.Read(ctx, files, r.cmd.InOrStdin(), otlpfile.Sink{
		Traces: func(traces ptrace.Traces) error {
			read.spans += traces.SpanCount()
			return pipeline.Traces(ctx, traces)
		},
		Logs: func(logs plog.Logs) error {
			read.logs += logs.LogRecordCount()
			return pipeline.Logs(ctx, logs)
		},
		Progress: func(file string, done, total int64) {
			progress.Do(func() {
				if total > 0 {
					file += fmt.Sprintf(", %d%%", 100*done/total)
				}
				r.cmd.PrintErrf("Reading %s: %s so far\n", safetext.Visible(file), read)
			})
		},
		Skipped: func(file, reason string) { r.cmd.PrintErrln(safetext.Visible(file + ": " + reason)) },
	})
	if err != nil {
		return read, err
	}
	if len(files) > 0 {
		r.cmd.PrintErrf("Read %s.\n", read)
	}
	if r.policy != "" {
		r.cmd.PrintErrf("The policy is %s.\n", safetext.Visible(r.policy))
	}
	return read, pipeline.Flush(ctx)
}

func noAgentSpans(read readCounts, status record.Status) error {
	message := fmt.Sprintf("no agent spans among the %s read: Toolvigil needs tool calls, "+
		"model calls or agent runs, as docs/connect/connecting.md shows", read)
	for why, n := range status.SetAside {
		message += fmt.Sprintf("; %s were set aside (%s)", number(n), why)
	}
	return errors.New(message)
}

func (r *replayRun) serve(dir string, b *connect.Backend, m *monitor.Monitor) error {
	handler, err := folderAPI(dir, b, m)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", r.listen)
	if err != nil {
		return err
	}
	r.cmd.PrintErrf("The console is at %s until you press Ctrl-C.\n", listen.URL(listener.Addr().String()))
	return listen.Serve(r.cmd.Context(), listener, handler)
}

func (r replayReport) print(w io.Writer) {
	s := r.Summary
	table(w,
		[]string{"Tasks", figure(s.Tasks), "succeeded: " + figure(s.Succeeded) + ", failed: " + figure(s.Failed)},
		[]string{"Invocations", figure(s.Invocations), "errors: " + figure(s.ToolErrors)},
		[]string{"Model calls", figure(s.ModelCalls), "input tokens: " + figure(s.InputTokens) + ", output tokens: " + figure(s.OutputTokens)})
	if len(r.Alerts) == 0 {
		fmt.Fprintln(w, "\nNo alerts.")
	}
	for _, inc := range r.Incidents {
		if inc.MergedInto != "" {
			continue
		}
		fmt.Fprintf(w, "\n%s incident %s: %s\n", strings.ToUpper(string(inc.Severity)), inc.ID, safetext.Visible(inc.Title))
		printAlerts(w, slices.DeleteFunc(slices.Clone(r.Alerts), func(a record.Alert) bool { return a.Incident != inc.ID }))
	}
	fmt.Fprintln(w)
	printStatus(w, r.Status)
}
