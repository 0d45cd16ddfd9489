package derive

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// A world is a seeded heap of spans in every shape that makes assembly hard.
type world struct {
	*rand.Rand
	spans []*record.Span
	clock time.Time
	ids   uint64
}

func newWorld(seed uint64, episodes int) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), clock: time.Now().UTC().Truncate(time.Hour).AddDate(0, 0, -20)}
	shapes := []func(){w.nestedReporters, w.sharedConnection, w.statedTask, w.flatProcess, w.codingSession, w.historyChain, w.longRun,
		w.tangle}
	for i := range episodes {
		shapes[i%len(shapes)]()
		w.wait(8 * time.Hour)
	}
	// Some spans are never exported.
	kept := w.spans[:0]
	for _, s := range w.spans {
		if w.IntN(12) > 0 {
			kept = append(kept, s)
		}
	}
	w.spans = kept
	return w
}

func (w *world) wait(upTo time.Duration) {
	w.clock = w.clock.Add(time.Millisecond + time.Duration(w.Int64N(int64(upTo))).Truncate(time.Microsecond))
}

func (w *world) name(prefix string) string {
	w.ids++
	return fmt.Sprint(prefix, w.ids)
}

// span opens a span under parent, or in a new trace, and ends it after its body.
func (w *world) span(kind record.Kind, parent *record.Span, body func(*record.Span)) *record.Span {
	s := &record.Span{Kind: kind, Service: "support", Failed: record.FlagOf(w.IntN(10) == 0), Start: w.clock}
	binary.BigEndian.PutUint64(s.Span[:], w.Uint64())
	binary.BigEndian.PutUint64(s.Trace[:], w.Uint64())
	if parent != nil {
		s.Trace, s.Parent = parent.Trace, parent.Span
	}
	switch kind {
	case record.KindModel, record.KindRun:
		s.Usage.Input, s.Usage.Output = record.Known(w.Int64N(900)), record.Known(w.Int64N(90))
		s.Toolset, _ = store.ParseToolset(fmt.Sprintf(`{"definitions":[{"tool":"t0","text":"{}","digest":"v%d"}]}`, w.IntN(2)))
	case record.KindTool:
		s.Tool.Name, s.ReturnBytes, s.Hits = fmt.Sprint("t", w.IntN(3)), record.Known(w.Int64N(5000)), record.Known(w.Int64N(2))
	case record.KindOther:
		s.Service = ""
	}
	w.wait(2 * time.Second)
	if body != nil {
		body(s)
	}
	w.wait(2 * time.Second)
	s.End, w.spans = w.clock, append(w.spans, s)
	return s
}

func (w *world) some(do func()) {
	for range 1 + w.IntN(3) {
		do()
	}
}

func (w *world) nestedReporters() {
	hop := func(outer *record.Span, service string, inner func(*record.Span)) {
		w.span(record.KindOther, outer, func(request *record.Span) {
			request.Destinations = []string{service}
			w.span(record.KindTool, request, func(s *record.Span) {
				s.Tool, s.Service, s.Reporter = record.Tool{Server: service, Name: outer.Tool.Name}, service, record.ReporterServer
				inner(s)
			})
		})
	}
	w.span(record.KindOther, nil, func(request *record.Span) {
		w.some(func() {
			w.span(record.KindRun, request, func(run *record.Span) {
				w.span(record.KindModel, run, nil)
				w.span(record.KindTool, run, func(call *record.Span) {
					hop(call, "gateway", func(gateway *record.Span) {
						hop(gateway, "server", func(server *record.Span) {
							w.span(record.KindOther, server, func(s *record.Span) { s.Destinations = []string{"out.example"} })
						})
					})
				})
			})
		})
	})
}

func (w *world) sharedConnection() {
	w.span(record.KindConnection, nil, func(connection *record.Span) {
		for range 4 {
			id := w.name("conversation")
			w.some(func() {
				w.span(record.KindRun, nil, func(run *record.Span) {
					w.span(record.KindModel, run, func(s *record.Span) { s.Conversation = id })
					w.span(record.KindTool, connection, func(s *record.Span) { s.Conversation = id })
				})
				w.wait(8 * time.Minute)
			})
			w.wait(2 * time.Hour)
		}
	})
}

func (w *world) statedTask() {
	id := w.name("task")
	w.some(func() {
		w.span(record.KindRun, nil, func(run *record.Span) {
			w.span(record.KindModel, run, nil)
			w.span(record.KindTool, run, func(s *record.Span) { s.TaskID = id })
		})
		w.wait(5 * time.Hour)
	})
	w.span(record.KindStep, nil, func(s *record.Span) { s.Service, s.TaskID, s.Success = "judge", id, record.No })
}

func (w *world) flatProcess() {
	mark := func(s *record.Span) { s.Process = "process" }
	w.some(func() {
		w.span(record.KindRun, nil, func(run *record.Span) {
			mark(run)
			w.some(func() {
				w.span(record.KindModel, nil, mark)
				w.wait(20 * time.Minute)
				w.span(record.KindTool, nil, mark)
			})
		})
	})
}

func (w *world) codingSession() {
	id := w.name("session")
	mark := func(s *record.Span) {
		if s.Conversation, s.Reporter = id, record.ReporterLog; s.Kind == record.KindTool {
			s.CallID = w.name("call")
			w.span(record.KindTool, nil, func(guard *record.Span) {
				guard.Tool, guard.CallID, guard.Dialect, guard.TaskID = s.Tool, s.CallID, "mcp", id
			})
		}
	}
	for range 3 {
		w.span(record.KindPrompt, nil, mark)
		for range 4 {
			w.span([]record.Kind{record.KindModel, record.KindTool}[w.IntN(2)], nil, mark)
			w.wait(7 * time.Minute)
		}
	}
}

func (w *world) historyChain() {
	var history []string
	for range 4 {
		w.span(record.KindModel, nil, func(model *record.Span) {
			for _, id := range history {
				w.span(record.KindEcho, model, func(s *record.Span) { s.CallID, s.Reporter, s.ReturnBytes = id, record.ReporterLog, record.Known(7) })
			}
			history = append(history, w.name("call"))
			w.span(record.KindTool, model, func(s *record.Span) {
				s.CallID, s.Reporter, s.ReturnBytes = history[len(history)-1], record.ReporterLog, record.Count{}
			})
		})
	}
}

func (w *world) longRun() {
	w.span(record.KindRun, nil, func(run *record.Span) {
		for range 6 {
			w.span(record.KindStep, run, func(step *record.Span) {
				w.span(record.KindModel, step, nil)
				w.span(record.KindTool, step, nil)
			})
			w.wait(3 * time.Hour)
		}
	})
}

// tangle nests kinds, services and ids at random, as no real agent would.
func (w *world) tangle() {
	kinds := []record.Kind{record.KindRun, record.KindChain, record.KindStep, record.KindModel, record.KindTool, record.KindTool,
		record.KindOther}
	conversations, tasks := []string{w.name("c"), w.name("c")}, []string{w.name("t"), w.name("t")}
	var grow func(parent *record.Span, depth int)
	grow = func(parent *record.Span, depth int) {
		w.span(kinds[w.IntN(len(kinds))], parent, func(s *record.Span) {
			switch pick := w.IntN(2); {
			case s.Kind == record.KindOther:
			case w.IntN(5) == 0:
				s.Conversation = conversations[pick]
			case w.IntN(8) == 0:
				s.TaskID = tasks[pick]
			case w.IntN(8) == 0:
				s.Service = "expert"
			}
			for range w.IntN(1 + depth) {
				grow(s, depth-1)
			}
		})
	}
	w.some(func() { grow(nil, 3) })
}
