// Package detectors turns assembled tasks into alerts. Each other file here is one
// detector, and has a descriptor in internal/model/detector and a runbook in docs/runbooks.
//
// It is pure: time and data come in as arguments, so a live server and a replay run
// the same code. An event detector looks at one call or definition and fires at once.
// A statistical one compares the last minutes with the agent's own baseline, and waits for evidence.
package detectors

import (
	"github.com/toolvigil/toolvigil/detectors/internal/engine"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

type (
	// Engine runs the detectors over a fleet.
	Engine = engine.Engine
	// Options configures an Engine.
	Options = engine.Options
)

const (
	// History is how far back the tasks passed to Engine.Recall after a restart should reach.
	History = engine.History
	// MaxExceptions is the most exceptions that an Engine holds.
	MaxExceptions = engine.MaxExceptions
	// Accepted ends the summary of an alert that an operator accepted.
	Accepted = engine.Accepted
)

var registry []*engine.Detector

// register joins a detector's code to the descriptor of the same name.
func register(name string, d *engine.Detector) {
	d.Descriptor = detector.Named(name)
	registry = append(registry, d)
}

// New returns an engine that runs every detector and follows the policy, which may be nil.
func New(p *policy.Policy, opts Options) (*Engine, error) { return engine.New(registry, p, opts) }

// Names lists the detectors, in the order in which reports show them.
func Names() []string { return detector.Names() }
