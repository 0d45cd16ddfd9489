package harm

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Held is how many of the latest calls a ledger keeps in memory. The rest are read back when their tasks change.
const Held = 25_000

// Change is a call that is new (Old is nil), revised or withdrawn.
type Change struct {
	Old, New *Call
	// Alerts have claimed the call since the last Drain.
	Alerts []string
}

// Ledger holds the latest version of each harmful call. It is not safe for concurrent use.
type Ledger struct {
	calls map[record.Ref]*Call
	// Every stored call that ended after since is in calls.
	since time.Time
	// detached holds, by trace, the calls whose task has been replaced and that no task has held since.
	detached map[record.TraceID]map[record.Ref]bool
	pending  map[record.Ref]*Change
	// order lists the pending changes as they were made.
	order []*Change
}

// NewLedger resumes from the latest stored calls, which are the newest Held, or all if there are fewer.
func NewLedger(latest []*Call) *Ledger {
	l := &Ledger{calls: map[record.Ref]*Call{}, detached: map[record.TraceID]map[record.Ref]bool{}, pending: map[record.Ref]*Change{}}
	l.Load(latest)
	if len(latest) >= Held {
		l.since = slices.MinFunc(latest, func(a, b *Call) int { return a.End.Compare(b.End) }).End
	}
	return l
}

// MayLack reports whether the store may have calls of the task that the ledger does not.
func (l *Ledger) MayLack(t *record.Task) bool {
	return len(t.Calls) > 0 && !t.Calls[0].End.After(l.since)
}

// Load adds stored calls. One that the ledger holds is at least as new, and stays.
func (l *Ledger) Load(stored []*Call) {
	for _, c := range stored {
		if l.calls[c.Ref] == nil {
			l.calls[c.Ref] = c
		}
	}
}

// Trim forgets the oldest calls. Every change that was drained must be in the store by now.
func (l *Ledger) Trim() {
	if len(l.calls) < 2*Held || len(l.order)+len(l.detached) > 0 {
		return
	}
	latest := slices.SortedFunc(maps.Values(l.calls), func(a, b *Call) int { return b.End.Compare(a.End) })
	for _, c := range latest[Held:] {
		delete(l.calls, c.Ref)
	}
	l.since = record.Later(l.since, latest[Held].End)
}

// Get returns a call that is held to be harmful, or nil.
func (l *Ledger) Get(ref record.Ref) *Call {
	if c := l.calls[ref]; c != nil && !c.Withdrawn {
		return c
	}
	return nil
}

// Detach notes that the task with the given lead span no longer holds a call.
// Unless a task takes the call up again, the next Drain withdraws it.
func (l *Ledger) Detach(lead, call record.Ref) {
	if c := l.Get(call); c != nil && c.Task == lead {
		if l.detached[call.Trace] == nil {
			l.detached[call.Trace] = map[record.Ref]bool{}
		}
		l.detached[call.Trace][call] = true
	}
}

func (l *Ledger) attach(call record.Ref) {
	if delete(l.detached[call.Trace], call); len(l.detached[call.Trace]) == 0 {
		delete(l.detached, call.Trace)
	}
}

// Revise brings the harmful calls of a task up to date with it. A call is known by the span of its outermost reporter,
// so a late span can change its Ref: the result maps each old Ref to the new one.
func (l *Ledger) Revise(t *record.Task) (renamed map[record.Ref]record.Ref) {
	if len(l.calls) == 0 {
		return nil
	}
	var strangers []*record.Call
	for i := range t.Calls {
		c := &t.Calls[i]
		if was := l.Get(c.Ref); was != nil {
			l.attach(c.Ref)
			now := *was
			if now.describe(t, c); !reflect.DeepEqual(&now, was) {
				*l.edit(c.Ref).New = now
			}
		} else if len(l.detached) > 0 {
			strangers = append(strangers, c)
		}
	}
	for _, c := range strangers {
		if was := l.detachedTwin(c); was != nil {
			if renamed == nil {
				renamed = map[record.Ref]record.Ref{}
			}
			renamed[was.Ref] = c.Ref
			l.rename(was.Ref, t, c)
		}
	}
	return renamed
}

// detachedTwin returns the detached call that is the same invocation as c under another span, or nil.
func (l *Ledger) detachedTwin(c *record.Call) (twin *Call) {
	// Reporters in different traces are joined only by a call id. The limit keeps
	// the search linear when very many calls move at once.
	const mostCompared = 64
	compared := 0
	search := func(refs map[record.Ref]bool) {
		for ref := range refs {
			if compared++; compared > mostCompared {
				return
			}
			if was := l.calls[ref]; was.reports(c) && (twin == nil || was.End.Sub(c.End).Abs() < twin.End.Sub(c.End).Abs()) {
				twin = was
			}
		}
	}
	search(l.detached[c.Trace])
	for _, refs := range l.detached {
		if twin != nil || c.CallID == "" || compared > mostCompared {
			break
		}
		search(refs)
	}
	return twin
}

// rename carries a call's change over to its new span, and withdraws the old one.
func (l *Ledger) rename(old record.Ref, t *record.Task, c *record.Call) {
	l.attach(old)
	change := l.edit(old)
	gone := *change.New
	gone.Withdrawn = true
	change.New.describe(t, c)
	l.calls[old], l.pending[old] = &gone, &Change{New: &gone}
	l.calls[c.Ref], l.pending[c.Ref] = change.New, change
	l.order = append(l.order, l.pending[old])
}

// edit returns the pending change of a call, whose New may be written to.
func (l *Ledger) edit(ref record.Ref) *Change {
	change := l.pending[ref]
	if change == nil {
		change = &Change{Old: l.Get(ref), New: &Call{}}
		if change.Old != nil {
			*change.New = *change.Old
		}
		l.calls[ref], l.pending[ref], l.order = change.New, change, append(l.order, change)
	}
	return change
}

// Finding is one detector's verdict on a call.
type Finding struct {
	Detector, Alert string
	Severity        record.Severity
	// Bypass is set if the call got past a block.
	Bypass bool
}

// Record enters a call, or adds a finding to one that is known.
func (l *Ledger) Record(t *record.Task, c *record.Call, f Finding) {
	change := l.edit(c.Ref)
	h := change.New
	if len(h.Findings) == 0 {
		h.Effect.Agent = c.Agent
	}
	h.describe(t, c)
	h.Withdrawn, h.Effect.Bypassed = false, h.Effect.Bypassed || f.Bypass
	if f.Severity.Rank() > h.Findings[f.Detector].Rank() {
		findings := map[string]record.Severity{}
		maps.Copy(findings, h.Findings)
		findings[f.Detector], h.Findings = f.Severity, findings
	}
	if !slices.Contains(change.Alerts, f.Alert) {
		change.Alerts = append(change.Alerts, f.Alert)
	}
}

// Retract takes back a detector's finding. A call with none left is withdrawn.
func (l *Ledger) Retract(call record.Ref, detector string) {
	if c := l.Get(call); c == nil || c.Findings[detector] == "" {
		return
	}
	h := l.edit(call).New
	h.Findings = maps.Clone(h.Findings)
	delete(h.Findings, detector)
	h.Withdrawn = len(h.Findings) == 0
}

// Grown reports whether a call is new, or has been shown to be worse, since the last Drain.
func (l *Ledger) Grown(call record.Ref) bool {
	change := l.pending[call]
	return change != nil && (change.Old == nil || change.New.Effect.exceeds(&change.Old.Effect))
}

// Drain returns the changes since it was last called. The caller sets the
// Incidents, Filed and Contained of each new version, and stores it.
func (l *Ledger) Drain() []*Change {
	for _, refs := range l.detached {
		for ref := range refs {
			l.edit(ref).New.Withdrawn = true
		}
	}
	changes := l.order
	clear(l.detached)
	clear(l.pending)
	l.order = nil
	return changes
}
