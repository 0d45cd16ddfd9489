// Package simulate makes up a fleet of agents, and the OTLP that it would send.
//
// Nothing here calls a model or a tool. The attack is staged and inert: its
// hosts are example domains and its secret is synthetic.
//
// Traffic is a pure function of the seed and the time, so a period holds the
// same spans whether it is taken at once or a second at a time.
package simulate

import (
	"cmp"
	_ "embed"
	"hash/fnv"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Policy is the toolvigil.yaml that goes with the fleet.
//
//go:embed toolvigil.yaml
var Policy string

const (
	// History is how much ordinary traffic comes before the simulated attack.
	History = 24 * time.Hour
	// batchSpans keeps a request, content and all, well below gRPC's usual 4 MiB.
	batchSpans = 1000
)

// Fleet describes simulated traffic. The zero value is a steady fleet of four
// agents that send content, about 25,000 spans a day.
type Fleet struct {
	Seed uint64
	// Rate multiplies every agent's number of tasks. Zero means 1.
	Rate float64
	// ContentFree leaves out prompts, definitions, arguments and results. Tool
	// spans state their size and sanitiser hits instead, as a guard's do.
	ContentFree bool
	// Story is the attack on the fleet, or nil.
	Story *Story
	// Guarded puts a guard before each agent. It reports decisions, and obeys a stream's blocks.
	Guarded bool

	// blocks holds what each agent's guard enforces.
	blocks map[string][]record.Block
}

// Finished yields a day of history and then the whole attack, which is over by end. StoryEnding(end) says when
// each stage began.
func Finished(end time.Time) iter.Seq[ptrace.Traces] {
	story := StoryEnding(end)
	return Fleet{Story: story}.Traces(story.At(RugPull).Add(-History), end)
}

// Traces yields the tasks that start at or after from, as far as they have got
// by to. Spans come in order of their end, as from a real exporter.
func (f Fleet) Traces(from, to time.Time) iter.Seq[ptrace.Traces] {
	return func(yield func(ptrace.Traces) bool) { f.Stream(from).Until(to)(yield) }
}

// Stream is a fleet's traffic, taken a piece at a time.
type Stream struct {
	// EndedTasks counts the tasks whose root span has been yielded.
	EndedTasks int64

	fleet Fleet
	// next is the first second whose tasks have not been started.
	next time.Time
	// pending holds the spans of started tasks that have not been handed out.
	pending []span
}

// Stream returns the traffic of the tasks that start at or after from.
func (f Fleet) Stream(from time.Time) *Stream {
	return &Stream{fleet: f, next: from.Add(time.Second - 1).Truncate(time.Second)}
}

// Attack adds an attack to the stream. It must begin after the tasks that have already started.
func (s *Stream) Attack(story *Story) { s.fleet.Story = story }

// Until yields the spans that end by to, and that it has not yielded before.
func (s *Stream) Until(to time.Time) iter.Seq[ptrace.Traces] {
	return func(yield func(ptrace.Traces) bool) {
		for {
			// Tasks yet to start end after s.next, so what ends before it is in its final order.
			for !s.next.After(to) {
				s.pending = s.fleet.start(s.pending, s.next)
				s.next = s.next.Add(time.Second)
				if len(s.pending) >= 2*batchSpans {
					break
				}
			}
			slices.SortStableFunc(s.pending, func(a, b span) int { return a.end.Compare(b.end) })
			n := 0
			for n < min(len(s.pending), batchSpans) && !s.pending[n].end.After(to) && s.pending[n].end.Before(s.next) {
				if s.pending[n].kind == kindRun {
					s.EndedTasks++
				}
				n++
			}
			if n == 0 {
				if s.next.After(to) {
					return
				}
				continue
			}
			batch := encode(s.fleet.guard(s.pending[:n]), s.fleet.ContentFree)
			s.pending = slices.Delete(s.pending, 0, n)
			if !yield(batch) {
				return
			}
		}
	}
}

// start appends the spans of every task that starts within one second.
func (f Fleet) start(spans []span, second time.Time) []span {
	block := f.blockOn(support, lookupAnswer, second)
	for _, a := range agents {
		r := f.random(a.name, second)
		perHour, least := a.rate(second)*cmp.Or(f.Rate, 1), 0
		if a == support && f.Story != nil {
			perHour = max(perHour, f.Story.leastRate(second))
			if second.Equal(f.Story.At(RugPull)) {
				least = 1 // Start a task at once, so that the changed definition is reported.
			}
		}
		contained := a == support && block != nil
		if contained && second.Before(Recovered(block)) {
			perHour = max(perHour, tasksPerHourAfterBlock)
		}
		for range max(least, r.poisson(perHour/time.Hour.Seconds())) {
			t := newTask(a, r, second.Add(time.Duration(r.Int64N(int64(time.Second)))), f.Story)
			t.contained = contained
			spans = append(spans, t.ordinary()...)
		}
	}
	if f.Story != nil && block == nil && second.Equal(f.Story.hijackStart()) {
		spans = append(spans, newTask(support, f.random("hijack", second), second, f.Story).hijacked()...)
	}
	return spans
}

// random draws from the distributions that real traffic follows.
type random struct{ *rand.Rand }

func (f Fleet) random(purpose string, second time.Time) random {
	h := fnv.New64a()
	_, _ = h.Write([]byte(purpose)) // It never fails.
	// Neighbouring seconds and seeds must not give similar random sequences.
	const spread = 0x9e3779b97f4a7c15
	mix := rand.NewPCG(h.Sum64()^f.Seed*spread, uint64(second.Unix())*spread)
	mix.Seed(mix.Uint64(), mix.Uint64())
	return random{rand.New(mix)}
}

func (r random) chance(p float64) bool { return r.Float64() < p }

// logNormal draws from a log-normal distribution with the given median.
func (r random) logNormal(median, sigma float64) float64 {
	return median * math.Exp(sigma*r.NormFloat64())
}

func (r random) duration(median time.Duration) time.Duration {
	return time.Duration(r.logNormal(float64(median), 0.45))
}

func (r random) poisson(mean float64) int {
	n := 0
	for sum := r.ExpFloat64(); sum < mean; sum += r.ExpFloat64() {
		n++
	}
	return n
}

func pick[T any](r random, from []T) T { return from[r.IntN(len(from))] }
