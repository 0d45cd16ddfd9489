package derive

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// A difference holds the rows that must be written, and the changes to report once they are.
type difference struct {
	// links are those that a task has come to depend on.
	links   []*record.Span
	rows    []*store.TaskRow
	changes []Change
	// size counts the spans that the rows name.
	size int
}

func (d *difference) empty() bool { return len(d.links)+len(d.rows) == 0 }

// keep adds the links that are not yet kept for as long as agent spans.
func (d *difference) keep(needed []*record.Span, raw store.RawSpans) (added []*record.Span) {
	if len(needed) == 0 {
		return nil
	}
	kept := map[record.Ref]bool{}
	for _, s := range raw.Spans {
		if s.Kind == record.KindOther {
			kept[s.Ref] = true
		}
	}
	before := len(d.links)
	for _, link := range needed {
		if !kept[link.Ref] {
			d.links = append(d.links, new(*link))
		}
	}
	return d.links[before:]
}

// compare adds the rows that turn the stale tasks into the fresh ones, and returns them.
func (d *difference) compare(fresh []*assemble.Task, stale []*store.TaskRow, horizons store.Horizons,
	version uint64) (added []*store.TaskRow) {
	old := map[rowKey]*store.TaskRow{}
	// A task whose spans have begun to expire would come out smaller, so it is sealed and stays as it is. A task whose
	// fingerprints have begun to expire keeps the data flows that were traced from them.
	sealed, traced := map[record.Ref]bool{}, map[record.Ref]*record.Call{}
	for _, row := range stale {
		if row.Since.Before(horizons.Raw) {
			for _, ref := range refsIn(&row.Task) {
				sealed[ref] = true
			}
			continue
		}
		old[keyOf(&row.Task)] = row
		if row.Since.Before(horizons.Fingerprints) {
			for i := range row.Calls {
				traced[row.Calls[i].Ref] = &row.Calls[i]
			}
		}
	}

	before, firstChange := len(d.rows), len(d.changes)
	slices.SortFunc(fresh, func(a, b *assemble.Task) int { return a.FirstSeen.Compare(b.FirstSeen) })
	for _, t := range fresh {
		if t.Empty || slices.ContainsFunc(t.Spans, func(s *record.Span) bool { return sealed[s.Ref] }) {
			continue
		}
		for i := range t.Calls {
			if was := traced[t.Calls[i].Ref]; was != nil {
				t.Calls[i].Obeyed, t.Calls[i].ObeyedValue, t.Calls[i].Leaked = was.Obeyed, was.ObeyedValue, was.Leaked
			}
		}
		row := rowOf(t, version)
		var replaced *record.Task
		if was := old[keyOf(&t.Task)]; was != nil {
			delete(old, keyOf(&t.Task))
			if reflect.DeepEqual(was.Task, t.Task) && slices.Equal(was.Traces, row.Traces) {
				continue
			}
			if replaced = &was.Task; was.Reach.After(row.Reach) {
				row.Reach = was.Reach
			}
		}
		d.add(row, replaced)
	}
	var withdrawn []Change
	for _, was := range old {
		d.rows = append(d.rows, &store.TaskRow{
			Task:    record.Task{Lead: was.Lead, FirstSeen: was.FirstSeen},
			Version: version, Deleted: true, Since: was.Since, Reach: was.Reach,
		})
		withdrawn = append(withdrawn, Change{Old: &was.Task})
	}
	// Withdrawals go first, so that a call which moved is seen to leave before it arrives.
	d.changes = slices.Insert(d.changes, firstChange, withdrawn...)
	return d.rows[before:]
}

// add adds a row, which replaces the old task if there is one.
func (d *difference) add(row *store.TaskRow, old *record.Task) {
	d.rows, d.changes = append(d.rows, row), append(d.changes, Change{Old: old, New: &row.Task})
	d.size += 1 + len(row.Calls) + len(row.ModelCalls)
}

// applied returns the live rows after the written ones have replaced the stored ones with the same key.
func applied(stored, written []*store.TaskRow) []*store.TaskRow {
	if len(stored) == 0 {
		return written
	}
	rows := make(map[rowKey]*store.TaskRow, len(stored))
	for _, row := range slices.Concat(stored, written) {
		rows[keyOf(&row.Task)] = row
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(rows)), func(row *store.TaskRow) bool { return row.Deleted })
}

func rowOf(t *assemble.Task, version uint64) *store.TaskRow {
	row := &store.TaskRow{Task: t.Task, Version: version, Since: t.Spans[0].Received}
	row.Reach = extent(t.Spans).To.Truncate(time.Second).Add(time.Second)
	for _, s := range t.Spans {
		if len(row.Traces) == 0 || s.Trace != row.Traces[0] {
			row.Traces = append(row.Traces, s.Trace)
		}
		if s.Received.Before(row.Since) {
			row.Since = s.Received
		}
	}
	slices.SortFunc(row.Traces, func(a, b record.TraceID) int { return bytes.Compare(a[:], b[:]) })
	row.Traces = slices.Compact(row.Traces)
	return row
}
