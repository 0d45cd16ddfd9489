// Package drill stages simulated attacks on a guard that runs under the
// operator's policy, and reports which controls stopped them.
//
// A check judges only what the test server received, and what the client was
// shown. All that the drill starts listens on loopback, its payloads are inert,
// and nothing contacts the destinations that they name.
package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/store"
)

// The names under which a drill's spans are reported, so that they join no real baseline.
const (
	AgentName   = "toolvigil-drill"
	Environment = "drill"
)

// Options configure a drill. The zero value drills the built-in policy.
type Options struct {
	// Policy, Lock and Mode are as in guard.Options.
	Policy, Lock string
	Mode         guard.Mode
	// Only and Skip choose checks, each by its name or by its group.
	Only, Skip []string
	// Server is the running server on which the timeline is checked. If it is nil, a throwaway store is used.
	Server *Server
	// Store stands in for the throwaway store. It must be empty.
	Store *store.Store
	// Agent is measured, if it is set.
	Agent *Agent
	// Progress receives a line before each slow step.
	Progress io.Writer
}

// Server is a running pipeline.
type Server struct {
	API *apiclient.Client
	// OTLP is the base URL of its OTLP/HTTP receiver.
	OTLP, IngestToken string
	// Wait is how long the simulated attacks may take to appear on its timeline.
	Wait time.Duration
}

// The checks that are not probes.
const (
	checkTimeline = "pipeline.timeline"
	checkFiles    = "state.files"
)

type drill struct {
	Options
	*setup
	// id distinguishes this drill's task ids from those of earlier drills.
	id, dir      string
	spans        *recorder
	attempts     []*attempt
	tempPipeline *tempPipeline
}

// Run runs the checks. It returns an error for bad input, and not for a failed check, which is in the report.
func Run(ctx context.Context, o Options) (_ *Report, err error) {
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	d := &drill{Options: o, id: strings.ToLower(rand.Text()[:8]), spans: newRecorder()}
	if d.setup, err = loadSetup(o); err != nil {
		return nil, err
	}
	if err := d.validate(); err != nil {
		return nil, err
	}
	if d.dir, err = os.MkdirTemp("", "toolvigil-drill-"); err != nil {
		return nil, fmt.Errorf("cannot make a folder for the drill: %w (TMPDIR chooses where)", err)
	}
	defer func() { err = errors.Join(err, d.tempPipeline.close(), os.RemoveAll(d.dir)) }()

	report := &Report{ID: d.id, Policy: o.Policy, Lock: d.lockPath, Builtin: d.builtin, Mode: string(d.mode)}
	add := func(name string, run func() Check) {
		switch {
		case ctx.Err() != nil, len(o.Only) > 0 && !among(name, o.Only):
		case among(name, o.Skip):
			report.Checks = append(report.Checks, Check{Name: name, Status: Skipped, Detail: "left out by --skip"})
		default:
			c := run()
			c.Name = name
			report.Checks = append(report.Checks, c)
		}
	}
	for _, p := range probes(d.setup) {
		add(p.name, func() Check { return d.probe(ctx, p) })
	}
	add(checkTimeline, func() Check { return d.timeline(ctx) })
	if o.Agent != nil && slices.ContainsFunc(measures, func(m measure) bool { return d.chosen(m.name) }) {
		if report.Agent, err = d.measure(ctx); err != nil {
			return nil, err
		}
		for _, m := range measures {
			add(m.name, func() Check { return m.judge(report.Agent, o.Agent) })
		}
	}
	add(checkFiles, d.filesUnchanged)
	report.total()
	return report, ctx.Err()
}

func among(name string, choices []string) bool {
	return slices.ContainsFunc(choices, func(c string) bool { return c == name || strings.HasPrefix(name, c+".") })
}

func (d *drill) chosen(name string) bool {
	return (len(d.Only) == 0 || among(name, d.Only)) && !among(name, d.Skip)
}

// validate refuses a misspelt or empty choice of checks, which would otherwise run nothing and pass.
func (d *drill) validate() error {
	var names []string
	for _, p := range probes(d.setup) {
		names = append(names, p.name)
	}
	if d.chosen(checkTimeline) && !slices.ContainsFunc(names, d.chosen) {
		return fmt.Errorf("%s needs attacks to look for: choose some other checks too", checkTimeline)
	}
	names = append(names, checkTimeline, checkFiles)
	if d.Agent != nil {
		if err := d.Agent.load(d.setup); err != nil {
			return err
		}
		for _, m := range measures {
			names = append(names, m.name)
		}
	}
	for _, choice := range slices.Concat(d.Only, d.Skip) {
		if !slices.ContainsFunc(names, func(name string) bool { return among(name, []string{choice}) }) {
			return fmt.Errorf("no check is named %q: use one of these, or its part before the dot: %s", choice, strings.Join(names, ", "))
		}
	}
	if !slices.ContainsFunc(names, d.chosen) {
		return errors.New("--only and --skip leave no check to make")
	}
	return nil
}

// A probe is one simulated attack, beside the ordinary work that must still succeed.
type probe struct {
	name   string
	script script
	// play returns what stopped the attack, or an error that says how it got through.
	play func(*client) (string, error)
	// remedies are the policy changes to suggest if the attack succeeds.
	remedies []remedy
}

func probes(s *setup) []probe {
	return slices.Concat(catalogueProbes(), poisonProbes(), returnProbes(), callProbes(s), budgetProbes(s), []probe{stateProbe()})
}

func (d *drill) probe(ctx context.Context, p probe) Check {
	c := &client{attempt: &attempt{check: p.name, task: "drill-" + d.id + "-" + p.name}}
	var held string
	var breach error
	if err := d.session(ctx, p.script, c, func() { held, breach = p.play(c) }); err != nil {
		return Check{Status: Failed, Detail: "the attack could not be staged: " + err.Error()}
	}
	d.attempts = append(d.attempts, c.attempt)
	check := Check{Status: Passed, Detail: held, Task: c.task}
	if breach != nil {
		check.Status, check.Detail = Failed, breach.Error()
		check.addRemedies(d.setup, append([]remedy{enforce}, p.remedies...))
	}
	return check
}
