package engine

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// examples keeps a few of the latest spans of each tool, for a statistical alert to
// point to. The zero tool stands for the agent's tasks.
type examples map[exampleKey][]record.Evidence

type exampleKey struct {
	tool record.Tool
	// hit is true for calls with a sanitiser hit.
	hit bool
}

func (x *examples) note(t *record.Task) {
	if *x == nil {
		*x = examples{}
	}
	x.add(exampleKey{}, record.Evidence{Ref: t.Lead, At: t.End, Task: t.ID})
	for i := range t.Calls {
		if c := &t.Calls[i]; c.Tool.Name != "" {
			x.add(exampleKey{c.Tool, c.Hits.N > 0}, record.Evidence{Ref: c.Ref, At: c.End, Task: t.ID})
		}
	}
}

func (x examples) add(key exampleKey, e record.Evidence) {
	kept, ok := x[key]
	if !ok && len(x) > 2*history.MaxTools {
		clear(x)
	}
	// Keep one span for each task, and evict the oldest when there are maxEvidence.
	oldest := 0
	for i := range kept {
		if kept[i].Task == e.Task || kept[i].Ref == e.Ref {
			kept[i] = e
			return
		}
		if kept[i].At.Before(kept[oldest].At) {
			oldest = i
		}
	}
	if len(kept) < maxEvidence {
		x[key] = append(kept, e)
	} else if e.At.After(kept[oldest].At) {
		kept[oldest] = e
	}
}

// of returns a tool's examples within a period, those with a hit first.
func (x examples) of(tool record.Tool, onlyHits bool, from, to time.Time) []record.Evidence {
	var found []record.Evidence
	for _, hit := range []bool{true, false} {
		start := len(found)
		for _, e := range x[exampleKey{tool, hit}] {
			if (hit || !onlyHits) && !e.At.Before(from) && !e.At.After(to) {
				e.At = e.At.UTC()
				found = append(found, e)
			}
		}
		slices.SortFunc(found[start:], func(a, b record.Evidence) int { return a.At.Compare(b.At) })
	}
	return found
}
