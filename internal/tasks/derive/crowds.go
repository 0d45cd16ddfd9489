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
	// mostSpans bounds what is assembled together, and so the deriver's memory.
	mostSpans = 150_000
	// crowdedFor is how long it takes before a crowd is tried whole again.
	crowdedFor = time.Hour
	// mostBlamed bounds the joins given up for one trace in a round, as each costs a read that fills the room.
	mostBlamed = 3
)

// CrowdedTrace is the What of a Crowd that is one trace.
const CrowdedTrace = "trace"

// A Crowd is a trace, or a value that traces share, with too many spans to assemble.
type Crowd struct {
	Agent string
	// What is CrowdedTrace, or the kind of value, such as "conversation".
	What, ID string
	Since    time.Time
}

// crowds holds what does not fit. A crowded join is not followed, so the traces
// that share it are assembled apart. The spans of a crowded trace are stored as
// loose calls. The zero value is ready for use.
type crowds struct {
	// Each holds when it was found.
	traces map[record.TraceID]time.Time
	joins  map[record.Join]time.Time
	found  []Crowd
}

// Crowds returns those that are not being assembled whole, the oldest first.
func (d *Deriver) Crowds() []Crowd { return slices.Clone(d.crowds.found) }

func (c *crowds) hasTrace(trace record.TraceID) bool {
	return len(c.traces) > 0 && !c.traces[trace].IsZero()
}

func (c *crowds) hasJoin(j record.Join) bool { return len(c.joins) > 0 && !c.joins[j].IsZero() }

func (c *crowds) expire(now time.Time) {
	over := func(since time.Time) bool { return now.Sub(since).Abs() >= crowdedFor }
	if len(c.found) == 0 || !over(c.found[0].Since) && !over(c.found[len(c.found)-1].Since) {
		return
	}
	c.found = slices.DeleteFunc(c.found, func(crowd Crowd) bool { return over(crowd.Since) })
	maps.DeleteFunc(c.traces, func(_ record.TraceID, since time.Time) bool { return over(since) })
	maps.DeleteFunc(c.joins, func(_ record.Join, since time.Time) bool { return over(since) })
}

func (c *crowds) add(crowd Crowd) {
	if c.traces == nil {
		c.traces, c.joins = map[record.TraceID]time.Time{}, map[record.Join]time.Time{}
	}
	c.found = append(c.found, crowd)
}

var joinNames = map[record.JoinKind]string{
	record.JoinTask: "task id", record.JoinConversation: "conversation", record.JoinProcess: "process", record.JoinCall: "call id",
}

// errCrowded ends the work on a neighbourhood that has just gained a crowded trace.
var errCrowded = errors.New("a stored task has a crowded trace")

// derive recomputes what some traces have changed, in as many parts as that takes.
func (r *round) derive(ctx context.Context, touched map[record.TraceID]record.Period) error {
	for trace, period := range touched {
		if r.crowds.hasTrace(trace) {
			r.loose[trace] = r.loose[trace].Cover(period)
			delete(touched, trace)
		}
	}
	if len(touched) == 0 {
		return nil
	}
	n := r.around(touched)
	parts := []map[record.TraceID]record.Period{touched}
	switch err := n.recompute(ctx); {
	case err == nil:
		return r.flushIfFull(ctx)
	case errors.Is(err, errCrowded):
	case !errors.Is(err, store.ErrNoRoom):
		return err
	case len(touched) == 1:
		n.blame()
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

// divide splits the touched traces of a neighbourhood that did not fit. The one
// that drew in the most goes first and alone, since it is likely to be blamed, and
// those that share a join stay together.
func (n *neighbourhood) divide() []map[record.TraceID]record.Period {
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
	for _, traces := range n.drawn {
		weigh(traces)
	}
	for _, row := range n.stored {
		weigh(row.Traces)
	}
	traces := slices.SortedFunc(maps.Keys(n.touched), func(a, b record.TraceID) int {
		return cmp.Or(weight[b]-weight[a], group[a]-group[b], n.touched[a].To.Compare(n.touched[b].To))
	})
	// The rest is cut as near its middle as one group ends, or else there.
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

// blame finds why one trace's neighbourhood did not fit: the join that drew in
// the most other traces, or else the trace itself, with those of its tasks.
func (n *neighbourhood) blame() {
	trace := slices.Collect(maps.Keys(n.touched))[0]
	agent := assemble.UnknownAgent
	if i := slices.IndexFunc(n.raw.Spans, func(s *record.Span) bool { return s.Trace == trace && s.Service != "" }); i >= 0 {
		agent = n.raw.Spans[i].Service
	}
	var widest record.Join
	for j, traces := range n.drawn {
		if len(traces) > len(n.drawn[widest]) && slices.ContainsFunc(traces, func(t record.TraceID) bool { return t != trace }) {
			widest = j
		}
	}
	if n.blamed[trace]++; widest.Value != "" && n.blamed[trace] <= mostBlamed {
		n.crowds.add(Crowd{agent, joinNames[widest.Kind], widest.Value, n.now})
		n.crowds.joins[widest] = n.now
		return
	}
	n.crowds.add(Crowd{agent, CrowdedTrace, trace.String(), n.now})
	n.crowd([]record.TraceID{trace}, n.now)
	for _, row := range n.stored {
		if slices.Contains(row.Traces, trace) {
			n.crowd(row.Traces, n.now)
		}
	}
}

func (r *round) crowd(traces []record.TraceID, since time.Time) {
	for _, trace := range traces {
		r.crowds.traces[trace] = since
		r.memory.forget(trace)
	}
}

// avoidCrowds returns errCrowded if one of the tasks has a crowded trace. It cannot
// be computed again without that, so its other traces are crowded too.
func (n *neighbourhood) avoidCrowds(stale []*store.TaskRow) (err error) {
	if len(n.crowds.traces) == 0 {
		return nil
	}
	for _, row := range stale {
		if i := slices.IndexFunc(row.Traces, n.crowds.hasTrace); i >= 0 {
			n.crowd(row.Traces, n.crowds.traces[row.Traces[i]])
			err = errCrowded
		}
	}
	return err
}
