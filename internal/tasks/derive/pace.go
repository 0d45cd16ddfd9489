package derive

import (
	"maps"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// A task is assembled and written whole, however few spans it has gained. So one
// of hugeTask spans or more then rests for restPerSpan each, a few times what
// that cost, and cannot take all of the deriver's time from the other tasks.
const (
	hugeTask    = 5000
	restPerSpan = 200 * time.Microsecond
	// The spans of other tasks in its trace or conversation are only read, and so many count as one.
	readsPerWrite = 4
)

// pace puts off the traces of huge tasks. The zero value is ready for use.
type pace struct {
	// resting holds until when a trace or a join rests.
	resting map[any]time.Time
	waiting map[record.TraceID]wait
}

type wait struct {
	period record.Period
	// logged is no later than the first batch that was put off.
	logged, until time.Time
}

// note starts a rest for each task that is huge.
func (p *pace) note(tasks []*assemble.Task, now time.Time) {
	for _, t := range tasks {
		if len(t.Spans) < hugeTask {
			continue
		}
		for _, s := range t.Spans {
			p.rest(s.Trace, len(t.Spans), now)
		}
		for j := range t.Joins {
			p.rest(j, len(t.Spans), now)
		}
	}
}

// noteRead starts a rest for each trace and join that had many tasks read and assembled.
func (p *pace) noteRead(tasks []*assemble.Task, now time.Time) {
	total := 0
	for _, t := range tasks {
		total += len(t.Spans)
	}
	if total < hugeTask*readsPerWrite {
		return
	}
	spans := map[any]int{}
	for _, t := range tasks {
		spans[t.Spans[0].Trace] += len(t.Spans)
		for j := range t.Joins {
			spans[j] += len(t.Spans)
		}
	}
	for what, n := range spans {
		p.restAfterReading(what, n, now)
	}
}

func (p *pace) restAfterReading(what any, spans int, now time.Time) {
	if spans >= hugeTask*readsPerWrite {
		p.rest(what, spans/readsPerWrite, now)
	}
}

func (p *pace) rest(what any, spans int, now time.Time) {
	if p.resting == nil {
		p.resting, p.waiting = map[any]time.Time{}, map[record.TraceID]wait{}
	}
	p.resting[what] = record.Later(p.resting[what], now.Add(time.Duration(spans)*restPerSpan))
}

// postpone reports whether new spans must wait, and if so remembers that they do.
func (p *pace) postpone(trace record.TraceID, spans []*record.Span, period record.Period, logged time.Time) bool {
	if len(p.resting) == 0 {
		return false
	}
	until, rests := p.resting[trace]
	for i := 0; i < len(spans) && !rests; i++ {
		for j := range spans[i].Joins {
			if until, rests = p.resting[j]; rests {
				break
			}
		}
	}
	if !rests {
		return false
	}
	w, ok := p.waiting[trace]
	if !ok || logged.Before(w.logged) {
		w.logged = logged
	}
	p.waiting[trace] = wait{period: w.period.Cover(period), logged: w.logged, until: until}
	return true
}

// due ends the rests that are over, and returns the traces that have waited for that.
func (p *pace) due(now time.Time) map[record.TraceID]record.Period {
	// No rest is as long as an hour, unless the clock has stepped back.
	over := func(until time.Time) bool { return !until.After(now) || until.Sub(now) > time.Hour }
	maps.DeleteFunc(p.resting, func(_ any, until time.Time) bool { return over(until) })
	due := map[record.TraceID]record.Period{}
	for trace, w := range p.waiting {
		if over(w.until) {
			due[trace] = w.period
		}
	}
	return due
}

// done is told what due gave, once that is stored. A trace that has been put off
// again since stays.
func (p *pace) done(due map[record.TraceID]record.Period) {
	maps.DeleteFunc(p.waiting, func(trace record.TraceID, w wait) bool { return due[trace] == w.period })
}

// hurry ends every rest.
func (p *pace) hurry() {
	clear(p.resting)
	for trace, w := range p.waiting {
		w.until = time.Time{}
		p.waiting[trace] = w
	}
}

// hold keeps a cursor from passing a batch that was put off, so that a restart does not lose it.
func (p *pace) hold(cursor time.Time) time.Time {
	for _, w := range p.waiting {
		if w.logged.Before(cursor) {
			cursor = w.logged
		}
	}
	return cursor
}
