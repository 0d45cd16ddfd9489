package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// stateVersion changes only when an older release could misread the state.
	// Fields may be added without it.
	stateVersion = 1
	// savedFindings is how many of the latest findings the state names. They are the ones that a restarted caller may
	// report again; older tasks go through Recall, which raises nothing.
	savedFindings = 512
)

// state is the saved form of whatever cannot be rebuilt from recent tasks.
type state struct {
	Version    int                     `json:"version"`
	Episodes   []*openAlert            `json:"episodes,omitempty"`
	Lessons    []savedExclusions       `json:"lessons,omitempty"`
	Expected   []record.ExpectedChange `json:"expected,omitempty"`
	Exceptions []*record.Exception     `json:"exceptions,omitempty"`
	// Accepted holds the exceptions of release 0.1.0, and is only read.
	Accepted []byte `json:"accepted,omitempty"`
	Seen     []byte `json:"seen,omitempty"`
}

type savedExclusions struct {
	Detector string `json:"detector"`
	record.Agent
	exclusions
}

// State returns what a later Engine needs, besides the tasks of the last
// History, to carry on. It is JSON, and later releases can read it.
func (e *Engine) State() []byte {
	s := state{
		Version: stateVersion, Episodes: e.alerts.all(), Expected: e.expected,
		Exceptions: e.exceptions.all, Seen: e.seen.newest(savedFindings),
	}
	for ep := range e.alerts.changed {
		if ep.Closing {
			s.Episodes = append(s.Episodes, ep)
		}
	}
	slices.SortFunc(s.Episodes, func(a, b *openAlert) int { return compareAlerts(a.Alert, b.Alert) })
	for key, l := range e.exclusions {
		s.Lessons = append(s.Lessons, savedExclusions{key.detector.Name, key.agent, *l})
	}
	slices.SortFunc(s.Lessons, func(a, b savedExclusions) int {
		return cmp.Or(compareAgents(a.Agent, b.Agent), cmp.Compare(a.Detector, b.Detector))
	})
	data, err := json.Marshal(s)
	if err != nil {
		// Every number in the state is finite, and every time is a span's or the clock's.
		panic(fmt.Sprintf("detectors: cannot encode the state: %v", err))
	}
	return data
}

func (e *Engine) restore(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	var s state
	if err := json.Unmarshal(data, &s); err != nil {
		return fmt.Errorf("the detectors' saved state is damaged: %w", err)
	}
	if s.Version != stateVersion {
		return fmt.Errorf("the detectors' saved state has version %d, and this release reads version %d: run the release that wrote it, or a "+
			"later one",
			s.Version, stateVersion)
	}
	for _, ep := range s.Episodes {
		if ep == nil || e.detector(ep.Detector) == nil {
			continue
		}
		ep.detector = e.detector(ep.Detector)
		if ep.Closing || ep.Severity != "" && (ep.FiredAt.IsZero() || e.backfill) {
			e.alerts.changed[ep] = true
		}
		if ep.Closing {
			continue
		}
		e.alerts.add(ep)
		if ep.perTask() {
			for _, evidence := range ep.Evidence {
				e.alerts.byCall[evidence.Ref] = ep
			}
		}
	}
	for _, l := range s.Lessons {
		if d := e.detector(l.Detector); d != nil {
			e.exclusions[detectorAgent{d, l.Agent}] = &l.exclusions
		}
	}
	e.expected = s.Expected
	e.exceptions.set(append(s.Exceptions, hashedExceptions(s.Accepted)...))
	e.seen.load(s.Seen)
	return nil
}
