package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// MaxExceptions bounds the exceptions, which are all saved with the state.
const MaxExceptions = 5000

// exceptions indexes the cases that operators have accepted, which raise no alert.
type exceptions struct {
	// all is in order of creation.
	all []*record.Exception
	// byPattern's keys have no Passage, because passages are matched approximately, by samePassage.
	byPattern map[record.Pattern][]*record.Exception
	byHash    map[string]*record.Exception
}

func (xs *exceptions) set(all []*record.Exception) {
	*xs = exceptions{all: all, byPattern: map[record.Pattern][]*record.Exception{}, byHash: map[string]*record.Exception{}}
	for _, x := range all {
		if key := withoutPassage(x.Pattern); x.Hash == "" {
			xs.byPattern[key] = append(xs.byPattern[key], x)
		} else {
			xs.byHash[x.Hash] = x
		}
	}
}

func (xs *exceptions) find(p record.Pattern) *record.Exception {
	for _, x := range xs.byPattern[withoutPassage(p)] {
		if samePassage(x.Passage, p.Passage) {
			return x
		}
	}
	return nil
}

// excusing returns the exceptions that together match all of a finding's patterns, or nil.
func (xs *exceptions) excusing(patterns []record.Pattern) (found []*record.Exception) {
	if len(xs.all) == 0 || len(patterns) == 0 {
		return nil
	}
	if x := xs.hashed(patterns); x != nil {
		return []*record.Exception{x}
	}
	for _, p := range patterns {
		x := xs.find(p)
		if x == nil {
			return nil
		}
		found = append(found, x)
	}
	return found
}

// excused reports whether exceptions suppress a finding, and counts it once against each of them.
func (s *Inspection) excused(f *Finding, seen *recentSet, key uint64) bool {
	excusing := s.exceptions.excusing(f.Patterns)
	for _, x := range excusing {
		counted := key + hash(x.ID)
		if seen.get(counted) == 0 && !s.recalled {
			x.Suppressed.N++
			x.Latest = append(x.Latest[max(0, len(x.Latest)+1-maxEvidence):], record.Evidence{Ref: f.Ref, At: f.At.UTC(), Task: s.Task.ID})
		}
		seen.put(counted, 1)
	}
	return excusing != nil
}

// Exceptions returns a copy of every exception, the latest first.
func (e *Engine) Exceptions() []record.Exception {
	list := make([]record.Exception, 0, len(e.exceptions.all))
	for _, x := range slices.Backward(e.exceptions.all) {
		list = append(list, *x)
		list[len(list)-1].Latest = append([]record.Evidence{}, x.Latest...)
	}
	return list
}

// Learn makes an exception of each lesson, with the incident, alert, author, time
// and note of the origin. The alerts behind the lessons must have ended first.
func (e *Engine) Learn(lessons []record.Lesson, origin record.Exception) {
	for _, l := range lessons {
		if d := e.detector(l.Detector); e.exceptions.add(l, origin) && !l.Fired.IsZero() && d != nil {
			e.exclusionsOf(d, l.Agent).restart(l.Tool, l.Onset, l.Fired, history.MinuteOf(origin.At))
		}
	}
}

// add stores a lesson as an exception. It reports false if the origin's incident already has that exception.
func (xs *exceptions) add(l record.Lesson, origin record.Exception) bool {
	x := origin
	x.ID, x.Lesson, x.Suppressed = exceptionID(origin.Incident, l.Text, l.Value), l, record.Count{Known: l.Fired.IsZero()}
	if slices.ContainsFunc(xs.all, func(old *record.Exception) bool { return old.ID == x.ID }) {
		return false
	}
	xs.set(append(xs.all, &x))
	return true
}

func exceptionID(parts ...string) string { return fmt.Sprintf("%016x", hash(parts...))[:12] }

// Withdraw removes the exceptions that match, so that their cases alert again, and returns them.
func (e *Engine) Withdraw(now time.Time, matches func(*record.Exception) bool) (withdrawn []record.Exception) {
	e.exceptions.set(slices.DeleteFunc(e.exceptions.all, func(x *record.Exception) bool {
		if !matches(x) {
			return false
		}
		if d := e.detector(x.Detector); !x.Fired.IsZero() && d != nil {
			e.exclusionsOf(d, x.Agent).unlearn(x.Tool, x.Onset, x.Fired, history.MinuteOf(now))
		}
		withdrawn = append(withdrawn, *x)
		withdrawn[len(withdrawn)-1].Latest = append([]record.Evidence{}, x.Latest...)
		return true
	}))
	return withdrawn
}

// forgetBaselines drops the exceptions that restarted a baseline before the horizon, since no baseline reaches further
// back.
func (xs *exceptions) forgetBaselines(horizon time.Time) {
	spent := func(x *record.Exception) bool { return !x.Fired.IsZero() && x.At.Before(horizon) }
	if slices.ContainsFunc(xs.all, spent) {
		xs.set(slices.DeleteFunc(xs.all, spent))
	}
}

func (e *Engine) detector(name string) *Detector {
	if i := slices.IndexFunc(e.registry, func(d *Detector) bool { return d.Name == name }); i >= 0 {
		return e.registry[i]
	}
	return nil
}
