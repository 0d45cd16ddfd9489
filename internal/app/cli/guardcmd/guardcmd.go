// Package guardcmd holds the command that runs the MCP proxy.
package guardcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"os/user"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/app/cli/toolcmd"
	"github.com/toolvigil/toolvigil/internal/app/spool"
	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/mcp/proxy"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

type command struct {
	guard.Options
	server, url, config, taskType string
	headers, artifacts            []string
	timeout                       time.Duration
	spoolMiB                      int
}

// Command returns the command toolvigil guard.
func Command() *cobra.Command {
	c := &command{}
	cmd := &cobra.Command{
		Use:   "guard [-- COMMAND... | --url URL | --mcp-config FILE]",
		Short: "Stand between an agent and its MCP servers",
		Long: `Serve MCP on the standard streams, in front of one server or several. Tools are held
to the lock and calls to the policy, and each is reported as a span to the collector
that the OTEL_* variables name, with the token in TOOLVIGIL_INGEST_TOKEN. Spans wait
in the state folder until the collector has taken them.

With no lock the guard only observes. With one, it exits with status 1 if a server
differs from it at the start. Once it has enforced, it does not start without its lock
or policy unless --mode observe is given. With --api it obeys toolvigil block, in every mode.`,
		Example: `  toolvigil guard --server files -- ./files-server /srv
  toolvigil guard --url https://mcp.example.com/mcp --header "Authorization: Bearer $TOKEN"
  toolvigil guard --mcp-config servers.json --mode withhold`,
		RunE: c.run,
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // Flags after the server's command belong to the server.
	flags.StringVar(&c.url, "url", "", "stand in front of the MCP server at this `URL`")
	flags.StringArrayVar(&c.headers, "header", nil, "send a header to --url, as '`NAME:VALUE`'")
	flags.StringVar(&c.config, "mcp-config", "", "stand in front of every server in a client's mcpServers `FILE`")
	flags.StringVar(&c.server, "server", "", "the server's `NAME` in the lock and the policy; with --mcp-config, the one server to use")
	flags.StringVar((*string)(&c.Mode), "mode", "",
		"`MODE`: observe, withhold or strict (default: the policy's; else strict with a lock, observe without)")
	flags.StringVar(&c.Policy, "policy", "", "policy `FILE` (default "+policy.Name+", if it exists)")
	flags.StringVar(&c.Lock, "lock", "", "lock `FILE` (default: the policy's lock, or "+catalogue.LockName+")")
	flags.StringVar(&c.Environment, "environment", "",
		"`NAME` of the environment (default: deployment.environment.name in OTEL_RESOURCE_ATTRIBUTES)")
	flags.StringVar(&c.ReviewDir, "review-dir", "", "`FOLDER` for withheld definitions (default: toolvigil.withheld beside the lock)")
	flags.StringVar(&c.API, "api", "",
		"obey the blocks of the Toolvigil server at this `URL`, with the token in "+environ.IngestToken+" or "+environ.ReadToken)
	flags.StringVar(&c.StateDir, "state-dir", "",
		"`FOLDER` for what outlives the guard (default: toolvigil in $XDG_STATE_HOME or ~/.local/state)")
	flags.IntVar(&c.spoolMiB, "spool-mib", spool.DefaultLimit>>20, "how many `MiB` of unsent spans the state folder may hold")
	flags.StringVar(&c.taskType, "task-type", "", "the kind of work, as a `NAME` that chooses one of the policy's tool sets")
	flags.StringArrayVar(&c.artifacts, "artifact", nil,
		"the server's program or package, as `[SERVER=]FILE` or a digest (default: the files in its command)")
	flags.DurationVar(&c.timeout, "timeout", 0,
		"how long a server may take with no sign of progress (default: 1m to start or list, 10m otherwise)")
	return cmd
}

func (c *command) run(cmd *cobra.Command, args []string) error {
	if c.spoolMiB < 1 || c.spoolMiB > 1<<20 {
		return errors.New("--spool-mib must be from 1 to 1048576")
	}
	c.StateDir = environ.StateDir(c.StateDir)
	past := enforcementRecordFor(c.StateDir, c.Policy, c.Lock)
	lock, asked, err := c.findFiles()
	if err == nil {
		err = past.check(asked, c.Policy, c.Lock)
	}
	if err != nil {
		return err
	}
	servers, err := c.servers(args, lock)
	if err != nil {
		return err
	}
	// Servers have process groups of their own, which a signal to ours would miss.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// With SIGPIPE handled, a write to a disconnected client returns an error instead of killing the process.
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)
	defer signal.Stop(pipes)

	stderr := &log{w: cmd.ErrOrStderr()}
	traces, err := c.startTelemetry(ctx, stderr)
	if err != nil {
		return err
	}
	// Closing the guard and sending the last spans run at the same time, since a client soon kills a server that it has closed.
	var leaving sync.WaitGroup
	defer leaving.Wait()
	defer traces.shutdown()
	if c.Agent = traces.service; c.API != "" && c.Agent == defaultService {
		stderr.line("set OTEL_SERVICE_NAME to the agent's name, or a block for that one agent will not reach this guard")
	}
	c.TracerProvider, c.Environment, c.Logger = traces.provider, traces.environment, slog.New(stderr)
	g, err := guard.New(&c.Options)
	if err != nil {
		return err
	}
	defer leaving.Go(g.Close)
	stderr.printf("mode %s: %s (policy: %s, lock: %s)", g.Mode(), modeEffects[g.Mode()], cmp.Or(c.Policy, "none"), cmp.Or(c.Lock, "none"))
	if err := past.remember(g.Mode(), c.Policy, c.Lock); err != nil {
		stderr.printf("cannot note that this guard enforces, so it would restart without its lock or policy: %v", err)
	}
	err = proxy.New(cmd.OutOrStdout(), proxy.Options{
		Guard: g, Servers: servers, Qualify: c.config != "" && c.server == "", Obeys: c.API != "",
		TaskType: c.taskType, Timeout: c.timeout, User: userName(), Stderr: stderr,
	}).Serve(ctx, cmd.InOrStdin())
	if d, refused := errors.AsType[*guard.Denial](err); refused {
		stderr.line(d.Reason)
		return toolcmd.ErrFindings
	}
	return err
}

var modeEffects = map[guard.Mode]string{
	guard.Observe:  "it only reports, and stops nothing but what is blocked",
	guard.Withhold: "it withholds tools, denies calls and cleans returns",
	guard.Strict:   "it enforces, and refuses a server that differs from the lock",
}

// findFiles locates the policy and the lock as the pin and diff commands do. The lock is nil if there is none, and
// the mode is empty unless --mode or the policy sets one.
func (c *command) findFiles() (lock *catalogue.Lock, asked guard.Mode, err error) {
	c.Policy = cmp.Or(c.Policy, policy.Nearby())
	p, err := policy.Load(c.Policy)
	if err != nil {
		return nil, "", err
	}
	asked = cmp.Or(c.Mode, guard.Mode(p.Guard.Mode))
	if sets := p.Guard.ToolSets; c.taskType != "" && sets != nil && sets[c.taskType] == nil {
		return nil, "", fmt.Errorf("--task-type %q: %s has no such entry under guard.tool_sets", c.taskType, c.Policy)
	}
	path := cmp.Or(c.Lock, catalogue.LockPath(c.Policy, p.Lock))
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) && c.Lock == "" && p.Lock == "" {
		return nil, asked, nil
	}
	c.Lock = path
	lock, err = catalogue.LoadLock(path)
	return lock, asked, err
}

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return os.Getenv("USER")
}

// log is standard error, which the guard and its servers share. As a
// slog.Handler it writes plain lines, since clients show them to people.
type log struct {
	mu sync.Mutex
	w  io.Writer
}

// Write ignores errors, so that a closed standard error does not break a server that logs to it.
func (l *log) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.w.Write(data)
	return len(data), nil
}

func (l *log) line(text string) { fmt.Fprintln(l, "toolvigil guard:", text) }

// printf writes a line with control and invisible characters escaped, since it may quote a server or a model.
func (l *log) printf(format string, args ...any) {
	l.line(safetext.Visible(fmt.Sprintf(format, args...)))
}

func (l *log) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (l *log) WithAttrs([]slog.Attr) slog.Handler               { return l }
func (l *log) WithGroup(string) slog.Handler                    { return l }

func (l *log) Handle(_ context.Context, r slog.Record) error {
	l.line(r.Message)
	return nil
}
