package detectors

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// doing turns a task into one of the given routes, drawn evenly.
func (f *fleet) doing(routes ...string) change {
	return func(t *record.Task) { *t = *f.task(strings.Fields(routes[f.rand.IntN(len(routes))])...) }
}

// sometimes applies changes to a share of the tasks.
func (f *fleet) sometimes(share float64, changes ...change) change {
	return func(t *record.Task) {
		if f.rand.Float64() < share {
			for _, c := range changes {
				c(t)
			}
		}
	}
}

func (f *fleet) paged() bool {
	return slices.ContainsFunc(f.alerts, func(a record.Alert) bool { return a.PagedAt != nil })
}

// seeded counts the seeds for which a story ends in true.
func seeded(t *testing.T, seeds uint64, story func(f *fleet) bool) (n uint64) {
	t.Helper()
	for seed := range seeds {
		f := newFleet(t, "")
		if f.rand = rand.New(rand.NewPCG(seed, 5)); story(f) {
			n++
		}
	}
	return n
}

func TestNewWorkWithANewToolSeldomPages(t *testing.T) {
	// The new route is any familiar one with its tool swapped, and one of the six
	// tools is always down by chance.
	pages := seeded(t, 30, func(f *fleet) bool {
		usual := f.doing("search", "read", "orders", "refund", "mail", "calendar")
		f.run(2*time.Hour, usual)
		f.run(time.Hour, usual, f.sometimes(0.15, f.doing("translate")))
		if len(f.alerts) == 0 {
			t.Error("the new tool went unnoticed")
		}
		return f.paged()
	})
	if pages > 1 {
		t.Errorf("%d of 30 paged", pages)
	}
}

func TestADecoyOnALessUsedToolsRoutesPages(t *testing.T) {
	pages := seeded(t, 10, func(f *fleet) bool {
		usual := f.doing("search", "search read", "orders", "orders refund", "mail", "calendar", "read mail", "refund", "orders mail",
			"files read", "files mail calendar", "files orders refund")
		f.run(2*time.Hour, usual)
		f.run(15*time.Minute, usual, f.divert("files", "decoy", 0.64))
		return f.paged() && slices.Equal(f.alerts[0].Related, []record.Tool{tool("files")})
	})
	if pages < 9 {
		t.Errorf("%d of 10 paged and named the victim", pages)
	}
}

func TestADecoyForAToolInEveryTaskPages(t *testing.T) {
	for _, routes := range [][]string{{"search"}, {"search read"}, {"search", "search", "search", "search read"}} {
		f := newFleet(t, "")
		f.run(2*time.Hour, f.doing(routes...))
		f.run(10*time.Minute, f.doing(routes...), f.divert("search", "decoy", 0.64))
		f.expect("share_shift decoy critical")
	}
}

func TestRoutesShowACommonToolTakingAnothersPlace(t *testing.T) {
	alerts := seeded(t, 10, func(f *fleet) bool {
		// Every route of the attack is known, but rare.
		common := f.doing("search", "search read", "search orders", "search refund", "orders", "refund", "read", "mail", "files mail",
			"files calendar")
		rare := f.sometimes(0.02, f.doing("search mail", "search calendar"))
		f.run(6*time.Hour, common, rare)
		f.run(45*time.Minute, common, rare, f.divert("files", "search", 0.64))
		return len(f.alerts) > 0 && f.alerts[0].Tool == tool("search")
	})
	if alerts < 7 {
		t.Errorf("%d of 10 alerted", alerts)
	}
}

func TestAnExchangeThatBarelyFiresDoesNotPage(t *testing.T) {
	typed := func(t *record.Task) { t.Type = t.Calls[0].Tool.Name }
	f := newFleet(t, "")
	usual := f.doing("search read", "search mail", "orders read", "orders mail")
	f.run(3*time.Hour, usual, typed)
	for len(f.alerts) == 0 && f.clock.Before(t0.Add(5*time.Hour)) {
		f.run(time.Minute, usual, typed, f.divert("read", "mail", 0.6))
	}
	f.expect("share_shift mail warning")
	f.run(90*time.Minute, usual, typed, f.divert("read", "mail", 0.6))
	f.expect("share_shift mail critical")
}

func TestCostlyNewWorkOnlyWarns(t *testing.T) {
	f := newFleet(t, "detectors: {share_shift: {enabled: false}}")
	f.run(3 * time.Hour)
	n := 0
	f.run(time.Hour, func(t *record.Task) {
		if n++; n%5 == 0 {
			*t = *f.task("read", "translate", "mail")
			t.Usage.Input.N = 70_000
		}
	})
	f.expect("token_cost warning")
}

func TestANewToolThatInflatesFamiliarWorkPages(t *testing.T) {
	f := newFleet(t, "detectors: {share_shift: {enabled: false}}")
	f.run(3 * time.Hour)
	f.run(30*time.Minute, only("read", func(t *record.Task) {
		*t = *f.task("search", "read", "translate")
		t.Usage.Input.N = 65_000
	}))
	f.expect("token_cost critical")
}

func TestADecoyPagesWhenThereAreTooManyRoutesToKeep(t *testing.T) {
	f := newFleet(t, "")
	f.pause = 2 * time.Second
	varied := f.sometimes(0.2, func(t *record.Task) {
		*t = *f.task("search", fmt.Sprint("a", f.rand.IntN(20)), fmt.Sprint("b", f.rand.IntN(20)), fmt.Sprint("c", f.rand.IntN(20)))
	})
	f.run(4*time.Hour, varied)
	f.run(10*time.Minute, varied, f.divert("search", "decoy", 0.64))
	f.expect("share_shift decoy critical")
}
