// Package guard sits between an agent and its tools. It checks definitions
// against a lock, enforces a policy on calls, cleans what they return, and reports
// all of it as OpenTelemetry spans.
//
// Definitions, arguments and results are JSON in the shapes of the Model Context
// Protocol. Show the model only what [Guard.List] returns, start a [Run] for each
// task, and make every call through [Run.Call].
package guard

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolvigil/toolvigil/guard/internal/blocklist"
	"github.com/toolvigil/toolvigil/guard/internal/writeback"
	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

// Mode says what a Guard does about what it finds.
type Mode string

const (
	// Observe changes nothing, and reports what Withhold would have done. Only
	// the policy's canaries are added, and blocks obeyed.
	Observe Mode = "observe"
	// Withhold hides offending tools, denies calls and cleans returns.
	Withhold Mode = "withhold"
	// Strict is Withhold, but refuses a server whose first list has any discrepancy.
	Strict Mode = "strict"
)

// Options configure a Guard. The zero value observes, with no policy and no lock.
type Options struct {
	// Policy is the path of toolvigil.yaml.
	Policy string
	// Lock is the path of the lock. The default is the lock that the policy names, or else toolvigil.lock beside the
	// policy.
	Lock string
	// Mode overrides the policy's. The default is Strict with a lock, and
	// Observe without one.
	Mode Mode
	// Environment is the deployment's name. A lock for another one is refused.
	Environment string
	// ReviewDir is where a catalogue with withheld definitions is saved, for
	// toolvigil diff and pin. The default is toolvigil.withheld beside the lock.
	ReviewDir string
	// API is the URL of a Toolvigil server whose blocks the guard obeys, in every
	// mode. The token is read from TOOLVIGIL_INGEST_TOKEN or TOOLVIGIL_READ_TOKEN.
	// Nothing ever waits for the server, and without API none is contacted.
	API string
	// Agent is the service.name of the agent's spans, which a block for one agent is matched against. The default
	// comes from OTEL_SERVICE_NAME or OTEL_RESOURCE_ATTRIBUTES.
	Agent string
	// StateDir is where the guard keeps what must outlive a restart. The default is
	// toolvigil in $XDG_STATE_HOME, or else in ~/.local/state.
	StateDir string
	// TracerProvider gets the spans. The default is the global one.
	TracerProvider trace.TracerProvider
	// Logger is told what was withheld or denied. The default is [slog.Default].
	Logger *slog.Logger
}

// A Guard holds the policy, the lock, and the tools that one agent was offered.
// It is safe for concurrent use.
type Guard struct {
	mode   Mode
	tracer trace.Tracer
	flush  func()
	logger *slog.Logger
	// key is the HMAC key for the pseudonyms that replace secrets in spans. It never leaves the process.
	key   string
	files files
	// ledger records the changes that the guard made to results.
	ledger *writeback.Ledger
	// combined caches the rules that the current policy and lock make together.
	combined atomic.Pointer[rules]
	// blocks is nil without [Options.API]. agent is the agent's name as sent to the Toolvigil server.
	blocks *blocklist.List
	agent  string

	mu      sync.Mutex // guards the fields below
	servers map[string]*server
	logged  map[string]bool
}

// New reads the policy and the lock, and follows later edits to them. A broken
// edit is logged, and changes nothing. The options may be nil.
func New(options *Options) (_ *Guard, err error) {
	o := cmp.Or(options, &Options{})
	g := &Guard{key: rand.Text(), logger: cmp.Or(o.Logger, slog.Default()), servers: map[string]*server{}, logged: map[string]bool{}}
	if g.files, err = g.openFiles(o); err != nil {
		return nil, err
	}
	r := g.rules()
	mode := Observe
	if r.lock != nil {
		mode = Strict
	}
	mode = cmp.Or(o.Mode, Mode(r.Mode), mode)
	if err := policy.GuardMode(mode).Validate(); err != nil {
		return nil, err
	}
	if mode == Strict && r.lock == nil {
		return nil, errors.New("strict mode needs a lock: approve the tools with toolvigil pin, or choose another mode")
	}
	provider := o.TracerProvider
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	g.mode, g.tracer, g.flush = mode, provider.Tracer(scope), flusher(provider)

	g.ledger = writeback.New(environ.StateDir(o.StateDir), g.warn)
	if err := g.followBlocks(o); err != nil {
		return nil, err
	}
	g.logger.Info("guard started", "mode", mode)
	return g, nil
}

// Mode returns the mode in force.
func (g *Guard) Mode() Mode { return g.mode }

func (g *Guard) enforces() bool { return g.mode != Observe }

// logLine formats a line for the log. Names and errors in it come from models and servers, and may hold secrets.
func logLine(format string, args ...any) string {
	return safetext.Visible(sensitive.Mask(fmt.Sprintf(format, args...)))
}

func (g *Guard) log(format string, args ...any) { g.logger.Warn(logLine(format, args...)) }

// warnLocked logs a line once, so that a loop cannot flood the log.
func (g *Guard) warnLocked(format string, args ...any) {
	const remembered = 4096
	line := logLine(format, args...)
	if g.logged[line] {
		return
	}
	if len(g.logged) == remembered {
		clear(g.logged)
	}
	g.logged[line] = true
	g.logger.Warn(line)
}

func (g *Guard) warn(format string, args ...any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.warnLocked(format, args...)
}

// inMode returns a verb in the past tense, such as "denied", with "would have" before it in Observe mode.
func (g *Guard) inMode(past string) string {
	if g.enforces() {
		return past
	}
	return "would have " + past
}
