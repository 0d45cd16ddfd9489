package history

import (
	"strconv"
	"testing"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

func use(h *History, at Minute, tool string) Series {
	series := h.Facet(h.Cell(h.Kind(Untyped, true), record.Tool{Name: tool}, true), Tasks, true)
	h.Add(at, series, Observe(1, 1))
	return series
}

func TestSumLeavesHolesOut(t *testing.T) {
	h := New()
	var series Series
	for m := range Day {
		series = use(h, m, "search")
	}
	h.Expire(Day)
	// The old hole takes its whole hour with it, and the recent one only its minutes.
	holes := []Period{{70, 80}, {Day - 50, Day - 40}}
	if got, want := h.Sum(Period{0, Day - 5}, holes).Of(series).Sum, int64(Day-5-Hour-10); got != want {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestNamesArePooledAndLaterForgotten(t *testing.T) {
	h := New()
	for i := range 2 * MaxTools {
		use(h, 0, strconv.Itoa(i))
	}
	pool := h.Row(Pool).Cells[0].Series[Tasks]
	if got := h.Sum(Always, nil).Of(pool).Sum; got != MaxTools {
		t.Errorf("the pool has %d uses, want %d", got, MaxTools)
	}
	kept := use(h, Day, "7")
	h.Expire(KeepHours + Hour)
	fresh := use(h, KeepHours, "new")
	if sums := h.Sum(Always, nil); len(h.Rows) != 2 || sums.Of(kept).Sum != 1 || sums.Of(fresh).Sum != 1 || fresh == kept {
		t.Errorf("%d rows, with series %d and %d", len(h.Rows), kept, fresh)
	}
}
