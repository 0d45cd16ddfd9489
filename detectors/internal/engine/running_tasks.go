package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A task is tallied when it ends, and one that is stuck in a loop may not. So
// token_cost also watches the running tasks that have cost the most so far.
const (
	maxRunning = 32
	// ExtremeCost is the multiple of a task's usual cost that pages.
	ExtremeCost = 10
	// A running task is outsized above OutsizedBy times the cost of the baseline's costliest task. It takes
	// outsizedToWarn such tasks to warn, and outsizedToPage to page.
	OutsizedBy                     = 2
	outsizedToWarn, outsizedToPage = 3, 5
	// A single task warns only above aloneBy times the baseline's costliest and after running for aloneFor, since
	// every agent loops now and then.
	aloneBy  = 20
	aloneFor = 5 * time.Minute
)

func (a *AgentState) trackRunning(t *record.Task, adding bool, now time.Time) {
	now = record.Later(now, t.FirstSeen)
	a.running = slices.DeleteFunc(a.running, func(r *record.Task) bool { return r.Lead == t.Lead || !r.Closed.After(now) })
	if !adding || !t.Closed.After(now) || t.Basis == record.BasisNone || !t.Usage.Known() {
		return
	}
	if a.running = append(a.running, t); len(a.running) > maxRunning {
		cheapest := slices.MinFunc(a.running, func(a, b *record.Task) int {
			return cmp.Compare(cost(a.Usage.Input, a.Usage.Output), cost(b.Usage.Input, b.Usage.Output))
		})
		a.running = slices.DeleteFunc(a.running, func(r *record.Task) bool { return r == cheapest })
	}
}

// Costliest returns a cost that no task in the sums exceeds, or zero.
func Costliest(h *history.History, sums *history.Sums) float64 {
	var top float64
	for mark, series := range h.Marks[history.CostBand] {
		if sums.Of(series).Weight > 0 {
			top = max(top, BandTop(mark.Number))
		}
	}
	return top
}

// RunawayTask is a running task that has cost far more than any in the baseline.
type RunawayTask struct {
	task *record.Task
	// cost is what the task has spent so far, and last is its latest model call.
	cost float64
	last *record.ModelCall
}

// Runaways lists the outsized running tasks, costliest first, if they are worth an alert.
func (j *Evaluation) Runaways() []RunawayTask {
	if len(j.Agent.running) == 0 {
		return nil
	}
	h, now := j.Agent.History, j.Engine.now
	top := Costliest(h, j.Base.Sums)
	var found []RunawayTask
	for _, t := range j.Agent.running {
		// A new kind of task has no usual cost.
		if kind := h.Kind(t.Type, false); kind == nil || j.Base.Sums.Of(kind.All.Series[history.Cost]).Weight == 0 {
			continue
		}
		r := RunawayTask{task: t}
		for i := range t.ModelCalls {
			if m := &t.ModelCalls[i]; !j.replay || !m.End.After(now) {
				r.cost, r.last = r.cost+float64(cost(m.Input, m.Output)), m
			}
		}
		if r.cost > OutsizedBy*top && history.MinuteOf(r.last.End) >= j.after {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b RunawayTask) int {
		return cmp.Or(cmp.Compare(b.cost, a.cost), cmp.Compare(a.task.ID, b.task.ID))
	})
	if len(found) >= outsizedToWarn || slices.ContainsFunc(found, func(r RunawayTask) bool {
		return r.cost > aloneBy*top && r.last.End.Sub(r.task.Start) >= aloneFor
	}) {
		return found
	}
	return nil
}

// ExplainRunaways describes the running tasks that cost far more than any in the baseline. There must be some.
func (j *Evaluation) ExplainRunaways() Verdict {
	h, found := j.Agent.History, j.Runaways()
	top, worst := Costliest(h, j.Base.Sums), found[0]
	v := Verdict{
		Severity: record.Warning, Corroborable: true,
		Measure: record.Measure{Unit: "weighted tokens in a running task", Observed: worst.cost, Expected: top},
		Sentence: fmt.Sprintf("Tokens rose: task %s is still running and has used %s weighted tokens, where none of the %s tasks in the "+
			"baseline used more than %s",
			wording.Label(worst.task.ID), wording.Number(worst.cost), wording.Number(j.Base.tasks), wording.Number(top)),
	}
	if len(found) > 1 {
		v.Sentence += fmt.Sprintf(", and it is one of %d such tasks", len(found))
	}
	usual := MeanOf(history.Tokens)(compare(h, j.Base.Period, j.Base.Sums, j.Base.Sums), &h.All).Expected
	if len(found) >= outsizedToPage && found[outsizedToPage-1].cost >= ExtremeCost*usual {
		v.Severity, v.Extreme = record.Critical, true
	}
	for _, r := range found[:min(len(found), maxEvidence)] {
		v.evidence = append(v.evidence, record.Evidence{Ref: r.last.Ref, At: r.last.End.UTC(), Task: r.task.ID})
	}
	calls, most := map[record.Tool]int{}, 0
	for i := range worst.task.Calls {
		if c := &worst.task.Calls[i]; !c.End.After(worst.last.End) {
			if calls[c.Tool]++; calls[c.Tool] > most {
				most, v.Related = calls[c.Tool], []record.Tool{c.Tool}
			}
		}
	}
	if most > 0 {
		v.Sentence += ", with " + wording.Plural(most, "call") + " to " + wording.ToolName(v.Related[0])
	}
	v.Suspects = v.Related
	return v
}
