package derive

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// Another collector's rows are stored well before their log entry, and the
// deriver's own writes fail, so the store is both ahead of its memory and behind.
func TestFailedRoundsAndHalfStoredBatchesChangeNoTask(t *testing.T) {
	for seed := range max(1, *seeds/uint64(len(troubles))) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, r := newWorld(100+seed, 16), newRig(t)
			refused, failures := errors.New("refused"), 0
			failing := true
			r.deriver.store = r.store.Fenced(func() error {
				if failing && w.IntN(4) == 0 {
					failures++
					return refused
				}
				return nil
			})
			spans := slices.Concat(w.spans, w.spans[:len(w.spans)/4])
			for i := range spans { // Mostly in order, so that many traces start in memory.
				j := min(len(spans)-1, i+w.IntN(30))
				spans[i], spans[j] = spans[j], spans[i]
			}
			batches := slices.Collect(slices.Chunk(spans, len(spans)/14))
			for i, batch := range batches {
				if w.IntN(3) == 0 && i+1 < len(batches) {
					// A write asks twice for each table, so this one gets through one to three of them.
					asked, allowed := 0, 2*(1+w.IntN(3))
					_ = r.store.Fenced(func() error {
						if asked++; asked > allowed {
							return refused
						}
						return nil
					}).WriteSpans(t.Context(), batches[i+1])
				}
				require.NoError(t, r.store.WriteSpans(t.Context(), batch))
				if w.IntN(5) == 0 {
					r.deriver.cache.renew = 0
				}
				if _, err := r.deriver.Step(t.Context(), r.now, r.tell); err != nil {
					require.ErrorIs(t, err, refused)
				}
			}
			failing = false
			r.step()
			require.NotZero(t, failures)

			whole := map[rowKey]record.Task{}
			for _, task := range assemble.New(w.spans, assemble.DefaultIdle).Tasks {
				if !task.Empty {
					whole[keyOf(&task.Task)] = task.Task
				}
			}
			sameTasks(t, whole, r.tasks())
			sameTasks(t, whole, r.told)
		})
	}
}
