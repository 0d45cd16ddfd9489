// Package investigate answers the questions that follow a critical alert: which text led to which action, which tasks were
// exposed, and what data was sent out. Every answer is bounded, and its notes say what was omitted or could not be seen.
package investigate

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

// An Investigator answers questions from one store, as of one time. An invalid request gets an *apiclient.Error.
type Investigator struct {
	Store  *store.Store
	Policy *policy.Policy
	Now    time.Time
	// TraceURL links to a span, with {trace_id} and {span_id} to replace. It may be empty.
	TraceURL string
	// Key is the fingerprint key. It may be nil.
	Key *fingerprint.Key
}

// Window is the part of a long list that is wanted.
type Window struct{ Offset, Limit int }

func invalid(format string, args ...any) error {
	return &apiclient.Error{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) error {
	return &apiclient.Error{Status: http.StatusNotFound, Message: fmt.Sprintf(format, args...)}
}

// maxSubjectBytes is above the length of any stored name or id.
const maxSubjectBytes = 1024

// countSubjects counts the names and ids that are not empty. It refuses one that is too long to have been stored.
func countSubjects(subjects ...string) (n int, err error) {
	for _, s := range subjects {
		if len(s) > maxSubjectBytes {
			return 0, invalid("a name or id has at most %d bytes", maxSubjectBytes)
		} else if s != "" {
			n++
		}
	}
	return n, nil
}

// periodOf returns the range as a period, taking any end that it leaves unset from open.
func periodOf(r apiclient.Range, open record.Period) record.Period {
	if !r.From.IsZero() {
		open.From = r.From
	}
	if !r.To.IsZero() {
		open.To = r.To
	}
	return open
}

func within(t time.Time, p record.Period) bool { return p.Holds(record.Period{From: t, To: t}) }

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (in *Investigator) link(ref record.Ref) apiclient.SpanLink {
	url := strings.NewReplacer("{trace_id}", ref.Trace.String(), "{span_id}", ref.Span.String()).Replace(in.TraceURL)
	return apiclient.SpanLink{Ref: ref, URL: url}
}

// inParallel runs two reads at once. A short query spends most of its time on planning, which uses only one core.
func inParallel(a, b func() error) error {
	done := make(chan error, 1)
	go func() { done <- b() }()
	err := a()
	return cmp.Or(err, <-done)
}

// notes are the caveats of an answer, each said once.
type notes []string

func (n *notes) add(format string, args ...any) {
	if note := sentence(format, args...); !slices.Contains(*n, note) {
		*n = append(*n, note)
	}
}

// coverage returns the period that an answer covers, with a note if it starts before the oldest stored task.
func (in *Investigator) coverage(ctx context.Context, p record.Period, n *notes) (apiclient.Coverage, error) {
	oldest, err := in.Store.OldestTask(ctx)
	switch {
	case err != nil:
	case oldest == nil:
		n.add("No live task is stored. Only tasks that were kept as the evidence of alerts count.")
	case p.From.After(store.Always.From) && p.From.Before(oldest.Add(-time.Minute)):
		n.add("Tasks reach back to %s. Before that, only those kept as the evidence of alerts count.", clock(*oldest))
	}
	return in.covering(p, oldest), err
}

// covering replaces the open ends of a period with the time of the oldest data and the present.
func (in *Investigator) covering(p record.Period, oldest *time.Time) apiclient.Coverage {
	if p.To.Equal(store.Always.To) {
		p.To = in.Now
	}
	if !p.From.After(store.Always.From) {
		if p.From = p.To; oldest != nil {
			p.From = earliest(*oldest, p.To)
		}
	}
	return apiclient.Coverage{From: p.From.UTC(), To: p.To.UTC(), Reaches: oldest}
}
