package derive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

const (
	// maxSpans bounds what is assembled together, and so the deriver's memory.
	maxSpans = 150_000
	// retryOversizedAfter is how long it takes before an oversized trace or join is tried whole again.
	retryOversizedAfter = time.Hour
	// maxDroppedJoins bounds the joins given up for one trace in a round, since finding each costs a read of maxSpans.
	maxDroppedJoins = 3
)

// CrowdedTrace is the What of a Crowd that is one trace.
const CrowdedTrace = "trace"

// A Crowd is a trace, or a value that traces share, with too many spans to assemble at once. Users see it under that
// name.
type Crowd struct {
	Agent string
	// What is CrowdedTrace, or the kind of value, such as "conversation".
	What, ID string
	Since    time.Time
}

// oversized holds the traces and joins that have too many spans to assemble. An oversized join is not followed, so the
// traces that share it are assembled separately. The calls of an oversized trace are stored without a task. The zero
// value is ready for use.
type oversized struct {
	// traces and joins hold when each was found to be oversized.
	traces map[record.TraceID]time.Time
	joins  map[record.Join]time.Time
	found  []Crowd
}

// Crowds returns the traces and shared ids that are currently too large to assemble, the oldest first.
func (d *Deriver) Crowds() []Crowd { return slices.Clone(d.oversized.found) }

func (c *oversized) hasTrace(trace record.TraceID) bool {
	return len(c.traces) > 0 && !c.traces[trace].IsZero()
}

func (c *oversized) hasJoin(j record.Join) bool { return len(c.joins) > 0 && !c.joins[j].IsZero() }

func (c *oversized) expire(now time.Time) {
	over := func(since time.Time) bool { return now.Sub(since).Abs() >= retryOversizedAfter }
	if len(c.found) == 0 || !over(c.found[0].Since) && !over(c.found[len(c.found)-1].Since) {
		return
	}
	c.found = slices.DeleteFunc(c.found, func(crowd Crowd) bool { return over(crowd.Since) })
	maps.DeleteFunc(c.traces, func(_ record.TraceID, since time.Time) bool { return over(since) })
	maps.DeleteFunc(c.joins, func(_ record.Join, since time.Time) bool { return over(since) })
}

func (c *oversized) add(crowd Crowd) {
	if c.traces == nil {
		c.traces, c.joins = map[record.TraceID]time.Time{}, map[record.Join]time.Time{}
	}
	c.found = append(c.found, crowd)
}

var joinNames = map[record.JoinKind]string{
	record.JoinTask: "task id", record.JoinConversation: "conversation", record.JoinProcess: "process", record.JoinCall: "call id",
}

// errOversized ends the work on a working set that turns out to include an oversized trace.
var errOversized = errors.New("a stored task has a crowded trace")

// derive recomputes what some traces have changed, in as many parts as that takes.
func (r *round) derive(ctx context.Context, touched map[record.TraceID]record.Period) error {
	for trace, period := range touched {
		if r.oversized.hasTrace(trace) {
			r.loose[trace] = r.loose[trace].Cover(period)
			delete(touched, trace)
		}
	}
	if len(touched) == 0 {
		return nil
	}
	n := r.newWorkingSet(touched)
	parts := []map[record.TraceID]record.Period{touched}
	switch err := n.recompute(ctx); {
	case err == nil:
		return r.flushIfFull(ctx)
	case errors.Is(err, errOversized):
	case !errors.Is(err, store.ErrOverBudget):
		return err
	case len(touched) == 1:
		n.markOversized()
	default:
		parts = n.divide()
	}
	for _, part := range parts {
		if err := r.derive(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

// divide splits the touched traces of a working set that did not fit. The trace that pulled in the most goes first and
// alone, since it is the likely cause, and traces that share a join stay together.
func (n *workingSet) divide() []map[record.TraceID]record.Period {
	weight := map[record.TraceID]int{}
	for _, s := range slices.Concat(n.raw.Spans, n.raw.Links) {
		weight[s.Trace]++
	}
	// group tells apart the joins and rows that gave traces the same weight.
	group, groups := map[record.TraceID]int{}, 0
	weigh := func(traces []record.TraceID) {
		groups++
		for _, trace := range traces {
			if len(traces) > weight[trace] {
				weight[trace], group[trace] = len(traces), groups
			}
		}
	}
	for _, traces := range n.tracesByJoin {
		weigh(traces)
	}
	for _, row := range n.stored {
		weigh(row.Traces)
	}
	traces := slices.SortedFunc(maps.Keys(n.touched), func(a, b record.TraceID) int {
		return cmp.Or(weight[b]-weight[a], group[a]-group[b], n.touched[a].To.Compare(n.touched[b].To))
	})
	// The other traces are split at the group boundary nearest their middle, or at the middle if there is none.
	middle := (len(traces) + 2) / 2
	ends := func(i int) bool {
		return i > 1 && i < len(traces) && (group[traces[i]] == 0 || group[traces[i]] != group[traces[i-1]])
	}
	cut := middle
	for off := len(traces); off >= 0; off-- {
		if ends(middle + off) {
			cut = middle + off
		} else if ends(middle - off) {
			cut = middle - off
		}
	}
	var parts []map[record.TraceID]record.Period
	for _, some := range [][]record.TraceID{traces[:1], traces[1:cut], traces[cut:]} {
		part := map[record.TraceID]record.Period{}
		for _, trace := range some {
			part[trace] = n.touched[trace]
		}
		parts = append(parts, part)
	}
	return parts
}

// markOversized finds why the working set of a single trace did not fit, and records that as oversized: the join that
// pulled in the most other traces, or else the trace itself and the other traces of its tasks.
func (n *workingSet) markOversized() {
	trace := slices.Collect(maps.Keys(n.touched))[0]
	agent := assemble.UnknownAgent
	if i := slices.IndexFunc(n.raw.Spans, func(s *record.Span) bool { return s.Trace == trace && s.Service != "" }); i >= 0 {
		agent = n.raw.Spans[i].Service
	}
	var widest record.Join
	for j, traces := range n.tracesByJoin {
		if len(traces) > len(n.tracesByJoin[widest]) && slices.ContainsFunc(traces, func(t record.TraceID) bool { return t != trace }) {
			widest = j
		}
	}
	if n.droppedJoins[trace]++; widest.Value != "" && n.droppedJoins[trace] <= maxDroppedJoins {
		n.oversized.add(Crowd{agent, joinNames[widest.Kind], widest.Value, n.now})
		n.oversized.joins[widest] = n.now
		return
	}
	n.oversized.add(Crowd{agent, CrowdedTrace, trace.String(), n.now})
	n.markTraces([]record.TraceID{trace}, n.now)
	for _, row := range n.stored {
		if slices.Contains(row.Traces, trace) {
			n.markTraces(row.Traces, n.now)
		}
	}
}

func (r *round) markTraces(traces []record.TraceID, since time.Time) {
	for _, trace := range traces {
		r.oversized.traces[trace] = since
		r.cache.forget(trace)
	}
}

// checkOversized returns errOversized if one of the tasks has an oversized trace. The task cannot be assembled again
// without that trace, so its other traces are marked as oversized too.
func (n *workingSet) checkOversized(stale []*store.TaskRow) (err error) {
	if len(n.oversized.traces) == 0 {
		return nil
	}
	for _, row := range stale {
		if i := slices.IndexFunc(row.Traces, n.oversized.hasTrace); i >= 0 {
			n.markTraces(row.Traces, n.oversized.traces[row.Traces[i]])
			err = errOversized
		}
	}
	return err
}
