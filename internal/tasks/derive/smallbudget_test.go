package derive

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// calls returns how many tool and model calls are stored, and the rules that they name.
func (r *rig) calls() (n int, rules map[string]bool) {
	refs, rules := map[record.Ref]bool{}, map[string]bool{}
	count := func(ref record.Ref) {
		require.False(r, refs[ref], "span %s stands for two calls", ref.Span)
		refs[ref] = true
	}
	for _, task := range r.tasks() {
		for _, c := range task.Calls {
			count(c.Ref)
			for _, rule := range c.Rules {
				rules[rule] = true
			}
		}
		for _, c := range task.ModelCalls {
			count(c.Ref)
		}
	}
	return len(refs), rules
}

func TestWithLittleRoomNoReportIsLostAndAResendAddsNoCall(t *testing.T) {
	for seed := range max(1, *seeds/uint64(len(troubles))) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w, r := newWorld(200+seed, 8), newRig(t)
			r.most = 6 + w.IntN(12)
			refused, failing := errors.New("refused"), true
			restart := func() {
				r.restart()
				if w.IntN(2) == 0 {
					r.deriver.SetMemory(DefaultMemory)
				}
				r.deriver.store = r.store.Fenced(func() error {
					if failing && w.IntN(12) == 0 {
						return refused
					}
					return nil
				})
			}
			restart()
			// A call keeps the rules of all its reports, so a rule shows where its report went.
			for _, s := range w.spans {
				if s.Kind == record.KindTool {
					s.Rules = []string{s.Span.String()}
				}
			}
			spans := slices.Concat(w.spans, w.spans[:len(w.spans)/4])
			w.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
			crowded := false
			for batch := range slices.Chunk(spans, len(spans)/3+1) {
				require.NoError(t, r.store.WriteSpans(t.Context(), batch))
				_, err := r.deriver.Step(t.Context(), r.now, r.tell)
				if crowded = crowded || len(r.deriver.Crowds()) > 0; err != nil {
					require.ErrorIs(t, err, refused)
				} else if w.IntN(4) == 0 {
					restart()
				} else if w.IntN(4) == 0 {
					r.now = r.now.Add(retryOversizedAfter)
				}
			}
			failing = false
			r.step()
			require.True(t, crowded || len(r.deriver.Crowds()) > 0)
			check := func() int {
				sameTasks(t, r.tasks(), r.told)
				n, rules := r.calls()
				for _, s := range w.spans {
					if s.Kind == record.KindTool {
						require.True(t, rules[s.Span.String()], "report %s of %s is lost", s.Span, s.Service)
					}
				}
				return n
			}
			before := check()
			// Pages of a few spans would part a call's reports. With more room, reports that were apart may merge.
			r.deriver.most = 2 * testRoom
			r.send(w.spans...)
			require.LessOrEqual(t, check(), before, "sending everything again adds no call")
		})
	}
}
