package derive

import (
	"maps"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// A task is assembled and written whole, however few spans it has gained. So after a task of hugeTask spans or more is
// written, its next update waits delayPerSpan for each span. That is a few times what the write cost, which leaves most
// of the deriver's time to other tasks.
const (
	hugeTask     = 5000
	delayPerSpan = 200 * time.Microsecond
	// readsPerWrite is how many spans can be read and assembled for the cost of writing one.
	readsPerWrite = 4
)

// A throttle postpones the traces that are expensive to assemble, so that they cannot hold up the others. The zero value
// is ready for use.
type throttle struct {
	// delayed holds when the delay of each record.TraceID or record.Join ends.
	delayed map[any]time.Time
	// waiting holds the traces whose new spans have been postponed.
	waiting map[record.TraceID]wait
}

type wait struct {
	period record.Period
	// logged is no later than the first batch that was put off.
	logged, until time.Time
}

// delayHugeTasks delays the next assembly of every trace and join of a huge task.
func (p *throttle) delayHugeTasks(tasks []*assemble.Task, now time.Time) {
	for _, t := range tasks {
		if len(t.Spans) < hugeTask {
			continue
		}
		for _, s := range t.Spans {
			p.delay(s.Trace, len(t.Spans), now)
		}
		for j := range t.Joins {
			p.delay(j, len(t.Spans), now)
		}
	}
}

// delayLargeReads delays the next assembly of a trace or a join whose tasks, though each is small, were expensive to
// reload together.
func (p *throttle) delayLargeReads(tasks []*assemble.Task, now time.Time) {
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
		p.delayAfterReading(what, n, now)
	}
}

func (p *throttle) delayAfterReading(what any, spans int, now time.Time) {
	if spans >= hugeTask*readsPerWrite {
		p.delay(what, spans/readsPerWrite, now)
	}
}

func (p *throttle) delay(what any, spans int, now time.Time) {
	if p.delayed == nil {
		p.delayed, p.waiting = map[any]time.Time{}, map[record.TraceID]wait{}
	}
	p.delayed[what] = record.Later(p.delayed[what], now.Add(time.Duration(spans)*delayPerSpan))
}

// postpone reports whether new spans must wait, and if so remembers that they do.
func (p *throttle) postpone(trace record.TraceID, spans []*record.Span, period record.Period, logged time.Time) bool {
	if len(p.delayed) == 0 {
		return false
	}
	until, isDelayed := p.delayed[trace]
	for i := 0; i < len(spans) && !isDelayed; i++ {
		for j := range spans[i].Joins {
			if until, isDelayed = p.delayed[j]; isDelayed {
				break
			}
		}
	}
	if !isDelayed {
		return false
	}
	w, ok := p.waiting[trace]
	if !ok || logged.Before(w.logged) {
		w.logged = logged
	}
	p.waiting[trace] = wait{period: w.period.Cover(period), logged: w.logged, until: until}
	return true
}

// due ends the delays that are over, and returns the postponed traces that may be assembled.
func (p *throttle) due(now time.Time) map[record.TraceID]record.Period {
	// No delay is as long as an hour, unless the clock has stepped back.
	over := func(until time.Time) bool { return !until.After(now) || until.Sub(now) > time.Hour }
	maps.DeleteFunc(p.delayed, func(_ any, until time.Time) bool { return over(until) })
	due := map[record.TraceID]record.Period{}
	for trace, w := range p.waiting {
		if over(w.until) {
			due[trace] = w.period
		}
	}
	return due
}

// done forgets the traces that due returned, once they are stored. A trace that has been postponed again since stays.
func (p *throttle) done(due map[record.TraceID]record.Period) {
	maps.DeleteFunc(p.waiting, func(trace record.TraceID, w wait) bool { return due[trace] == w.period })
}

// endDelays makes every postponed trace due at once.
func (p *throttle) endDelays() {
	clear(p.delayed)
	for trace, w := range p.waiting {
		w.until = time.Time{}
		p.waiting[trace] = w
	}
}

// limitCursor keeps the saved position in the log from passing a postponed batch, so that a restart does not lose it.
func (p *throttle) limitCursor(cursor time.Time) time.Time {
	for _, w := range p.waiting {
		if w.logged.Before(cursor) {
			cursor = w.logged
		}
	}
	return cursor
}
