package derive

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

func TestMain(m *testing.M) { storetest.Main(m) }

// troubles each take away some of what a deriver has in memory.
var troubles = []func(*rig){
	func(*rig) {},
	(*rig).restart,
	func(r *rig) { r.deriver.SetMemory(r.deriver.cache.bytes / 2) },
	// The filter of a large store covers only what is recent.
	func(r *rig) { r.deriver.cache.since = r.now.AddDate(0, 0, -17) },
}

var seeds = flag.Uint64("seeds", uint64(len(troubles)), "how many worlds the property test tries")

// rig is a store, a deriver, and the tasks that the deriver has told of.
type rig struct {
	*testing.T
	store   *store.Store
	deriver *Deriver
	told    map[rowKey]record.Task
	now     time.Time
	// most, if set, is the room for spans. The deriver then remembers no trace.
	most int
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, store: storetest.New(t), told: map[rowKey]record.Task{}, now: time.Now()}
	r.restart()
	return r
}

func (r *rig) restart() {
	var err error
	r.deriver, err = New(r.Context(), r.store, assemble.DefaultIdle)
	require.NoError(r, err)
	if r.most > 0 {
		r.deriver.most = r.most
		r.deriver.SetMemory(0)
	}
}

// send stores a batch and derives it, and returns the number of changes.
func (r *rig) send(spans ...*record.Span) int {
	require.NoError(r, r.store.WriteSpans(r.Context(), spans))
	return r.step()
}

func (r *rig) step() (n int) {
	caughtUp, err := r.deriver.Step(r.Context(), r.now, func(changes []Change) {
		n += len(changes)
		r.tell(changes)
	})
	require.NoError(r, err)
	require.True(r, caughtUp)
	return n
}

func (r *rig) tell(changes []Change) {
	for _, c := range changes {
		if c.Old != nil {
			require.Equal(r, r.told[keyOf(c.Old)], *c.Old, "a change starts from what was told before")
			delete(r.told, keyOf(c.Old))
		}
		if c.New != nil {
			require.NotContains(r, r.told, keyOf(c.New))
			r.told[keyOf(c.New)] = *c.New
		}
	}
}

func (r *rig) checkpoint() { require.NoError(r, r.deriver.Checkpoint(r.Context(), r.now)) }

func (r *rig) tasks() map[rowKey]record.Task {
	tasks := map[rowKey]record.Task{}
	require.NoError(r, r.store.EachTask(r.Context(), store.Always, func(row *store.TaskRow) error {
		tasks[keyOf(&row.Task)] = row.Task
		return nil
	}))
	return tasks
}

// rows returns everything that a view shows.
func (r *rig) rows(view string) (lines []string) {
	require.NoError(r, r.store.Conn().QueryRow(r.Context(),
		"SELECT arraySort(groupArray(formatRowNoNewline('TSV', *))) FROM "+view).Scan(&lines))
	return lines
}

func sameTasks(t *testing.T, want, got map[rowKey]record.Task) {
	for _, key := range slices.Concat(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
		if diff := cmp.Diff(want[key], got[key]); diff != "" {
			t.Fatalf("task %s on basis %s (-want +got):\n%s", want[key].ID, want[key].Basis, diff)
		}
	}
}

func TestDuplicatesOrderBatchingAndDelayChangeNoStoredFigure(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(seed, 32)
			calm := newRig(t)
			calm.send(w.spans...)
			calm.checkpoint()

			whole := map[rowKey]record.Task{}
			for _, task := range assemble.New(w.spans, assemble.DefaultIdle).Tasks {
				if !task.Empty {
					whole[keyOf(&task.Task)] = task.Task
				}
			}
			require.Greater(t, len(whole), 50)
			sameTasks(t, whole, calm.tasks())

			// Most spans come in a few large batches. The stragglers come nearly alone,
			// so that nothing else in their batch draws in their surroundings.
			rough := newRig(t)
			spans := slices.Concat(w.spans, w.spans[:len(w.spans)/3])
			w.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
			const stragglers = 36
			batches := slices.Collect(slices.Chunk(spans[stragglers:], len(spans)/4))
			for i, batch := range slices.AppendSeq(batches, slices.Chunk(spans[:stragglers], 3)) {
				if rough.send(batch...); i%5 == 2 {
					rough.checkpoint()
				} else if i == 1 {
					troubles[seed%uint64(len(troubles))](rough)
				}
			}
			rough.checkpoint()

			sameTasks(t, whole, rough.tasks())
			sameTasks(t, whole, rough.told)
			for _, view := range []string{"tasks", "invocations", "model_calls", "agent_minutes", "tool_minutes", "definitions",
				"agent_hours", "tool_hours", "egress_minutes", "egress_hours"} {
				require.NotEmpty(t, calm.rows(view), view)
				assert.Equal(t, calm.rows(view), rough.rows(view), view)
			}
			assert.Zero(t, rough.send(w.spans...), "sending everything again changes nothing")
		})
	}
}

// oneCall returns a run, its call, the gateway's report of it, and the request between the two.
func oneCall() (run, call, link, gateway *record.Span) {
	w := newWorld(7, 0)
	run = w.span(record.KindRun, nil, func(run *record.Span) {
		call = w.span(record.KindTool, run, func(call *record.Span) {
			link = w.span(record.KindOther, call, func(link *record.Span) {
				gateway = w.span(record.KindTool, link, func(s *record.Span) { s.Tool, s.Service = call.Tool, "gateway" })
			})
		})
	})
	// With a clock this far off, only the link shows that the two are one call.
	gateway.Start, gateway.End = gateway.Start.Add(20*time.Minute), gateway.End.Add(20*time.Minute)
	return run, call, link, gateway
}

func TestALinkThatATaskNeedsOutlivesItsShortRetention(t *testing.T) {
	r := newRig(t)
	run, call, link, gateway := oneCall()
	r.send(run, call, gateway)
	require.Len(t, r.rows("invocations"), 2)
	r.send(link)
	require.Len(t, r.rows("invocations"), 1)

	r.checkpoint()
	require.NoError(t, r.store.Conn().Exec(t.Context(), "TRUNCATE TABLE raw_links"))
	r.restart()
	assert.Zero(t, r.send(gateway, call))
}

func TestATaskWhoseSpansHavePartlyExpiredIsNotComputedAgain(t *testing.T) {
	r := newRig(t)
	run, call, _, _ := oneCall()
	r.send(run, call)
	r.checkpoint()
	tasks, minutes := r.rows("tasks"), r.rows("tool_minutes")

	r.now = r.now.AddDate(0, 0, int(store.DefaultRetention.Raw))
	require.NoError(t, r.store.Conn().Exec(t.Context(), "TRUNCATE TABLE raw_spans"))
	r.restart()
	assert.Zero(t, r.send(call))
	assert.Equal(t, tasks, r.rows("tasks"))

	// Later the task expires too. The minutes, which outlive it, must not shrink to one straggler.
	require.NoError(t, r.store.Conn().Exec(t.Context(), "TRUNCATE TABLE derived_tasks"))
	r.restart()
	clear(r.told)
	straggler := *call
	straggler.Span[0]++
	straggler.ReturnBytes = record.Known(1)
	r.send(&straggler)
	r.checkpoint()
	assert.Subset(t, r.rows("tool_minutes"), minutes)
}

func TestATaskSentAgainAfterItExpiredLeavesItsHistoryAlone(t *testing.T) {
	r := newRig(t)
	run, call, _, _ := oneCall()
	run.End = run.End.Add(3 * time.Minute)
	r.send(run, call)
	r.checkpoint()
	history := func() []string {
		return slices.Concat(r.rows("agent_minutes"), r.rows("tool_minutes"), r.rows("agent_hours"), r.rows("tool_hours"))
	}
	before := history()
	require.NotEmpty(t, before)

	r.now = r.now.AddDate(0, 0, int(store.DefaultRetention.Raw)+1)
	for _, table := range []string{"raw_spans", "derived_tasks"} {
		require.NoError(t, r.store.Conn().Exec(t.Context(), "TRUNCATE TABLE "+table))
	}
	r.restart()
	clear(r.told)
	require.Equal(t, 1, r.send(run, call))
	r.checkpoint()
	assert.Equal(t, before, history())
}

func TestABatchThatCommitsOutOfOrderIsStillDerived(t *testing.T) {
	r := newRig(t)
	run, call, _, _ := oneCall()
	require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{call}))
	hide := []string{"CREATE TABLE held ENGINE Memory AS SELECT * FROM raw_batches", "TRUNCATE TABLE raw_batches"}
	for _, sql := range hide {
		require.NoError(t, r.store.Conn().Exec(t.Context(), sql))
	}
	run.Trace[0]++
	r.send(run)
	require.Empty(t, r.rows("invocations"))

	const commitLate = "INSERT INTO raw_batches SELECT * REPLACE (logged - INTERVAL 30 MINUTE AS logged) FROM held"
	require.NoError(t, r.store.Conn().Exec(t.Context(), commitLate))
	r.now = r.now.Add(reconcileEvery)
	r.send()
	assert.Len(t, r.rows("invocations"), 1)
}

func TestLateBatchesThatFillSeveralRoundsAreAllDerived(t *testing.T) {
	r := newRig(t)
	run, call, _, _ := oneCall()
	for range 3 {
		call.Trace[0]++
		require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{call}))
	}
	for _, sql := range []string{"CREATE TABLE held ENGINE Memory AS SELECT * FROM raw_batches", "TRUNCATE TABLE raw_batches"} {
		require.NoError(t, r.store.Conn().Exec(t.Context(), sql))
	}
	r.send(run)

	const commitLate = "INSERT INTO raw_batches SELECT * REPLACE (logged - INTERVAL 30 MINUTE AS logged, %d AS spans) FROM held"
	require.NoError(t, r.store.Conn().Exec(t.Context(), fmt.Sprintf(commitLate, spansPerRound)))
	require.NoError(t, r.deriver.Drain(t.Context(), r.now.Add(reconcileEvery)))
	assert.Len(t, r.rows("invocations"), 3)
}

func TestTracesInMemoryAreNotReadBack(t *testing.T) {
	for name, prepare := range map[string]func(*rig){"handed over": func(r *rig) { r.step() }, "logged": func(*rig) {}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			run, call, link, gateway := oneCall()
			prepare(r)
			require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{call, gateway}))
			assert.Equal(t, name == "logged", len(r.rows("(SELECT spans FROM raw_batches WHERE notEmpty(packs))")) > 0)
			require.NoError(t, r.store.Conn().Exec(t.Context(), "TRUNCATE TABLE raw_spans"))
			r.step()
			r.send(run, link)
			assert.Len(t, r.rows("invocations"), 1)
			assert.Len(t, r.rows("tasks"), 1)
		})
	}
}

func TestABatchWhosePacksAreGoneIsReadFromTheStore(t *testing.T) {
	r := newRig(t)
	run, call, link, gateway := oneCall()
	r.send(run, call, gateway)
	require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{link}))
	batches, err := r.store.Batches(t.Context(), time.Time{})
	require.NoError(t, err)
	_, err = r.store.Packs(t.Context(), batches)
	require.NoError(t, err)

	r.step()
	assert.Len(t, r.rows("invocations"), 1)
	assert.Zero(t, r.send(call), "the memory has not kept what is out of date")
}

func TestAHugeTaskWaitsItsTurnAndIsNotLostToARestart(t *testing.T) {
	r, w := newRig(t), newWorld(3, 0)
	calls := func(n int, task string) []*record.Span {
		for w.spans = nil; len(w.spans) < n; {
			w.span(record.KindTool, nil, func(s *record.Span) { s.TaskID = task })
		}
		return w.spans
	}
	count := func() string { return r.rows("(SELECT count() FROM invocations)")[0] }
	r.send(calls(hugeTask, "loop")...)

	assert.Equal(t, 1, r.send(slices.Concat(calls(2, "loop"), calls(1, "other"))...), "only the other task has changed")
	r.now = r.now.Add(hugeTask * delayPerSpan)
	assert.Equal(t, 1, r.step())
	assert.Equal(t, fmt.Sprint(hugeTask+3), count())

	assert.Zero(t, r.send(calls(1, "loop")...))
	r.deriver.Cursor = r.deriver.Cursor.Add(time.Hour) // Later batches have come and gone.
	r.checkpoint()
	r.restart()
	r.step()
	assert.Equal(t, fmt.Sprint(hugeTask+4), count())
}

func TestARoundTakesOnlySoManyBytes(t *testing.T) {
	r := newRig(t)
	_, call, _, _ := oneCall()
	call.Prints.Returned = make([]uint64, bytesPerRound/8/3)
	for range 3 {
		require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{call}))
	}
	batches, all, err := r.deriver.next(t.Context(), r.now)
	require.NoError(t, err)
	assert.Len(t, batches, 2)
	assert.False(t, all)
}
