package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
	"github.com/toolvigil/toolvigil/internal/tasks/derive"
)

func rigWith(t *testing.T, policy string) *rig {
	r := newRig(t)
	r.policyFile = filepath.Join(t.TempDir(), "toolvigil.yaml")
	require.NoError(t, os.WriteFile(r.policyFile, []byte(policy), 0o600))
	r.start()
	r.after(0)
	return r
}

func all(changes ...func(*record.Span)) func(*record.Span) {
	return func(s *record.Span) {
		for _, change := range changes {
			change(s)
		}
	}
}

func denied(s *record.Span) { s.Decision = record.Denied }
func failed(s *record.Span) { s.Failed = record.Yes }

func to(destinations ...string) func(*record.Span) {
	return func(s *record.Span) { s.Destinations, s.ArgumentBytes = destinations, record.Known(100) }
}

func carrying(class string) func(*record.Span) {
	return func(s *record.Span) { s.ArgumentClasses = append(s.ArgumentClasses, record.SecretClass+class) }
}

func user(id string) func(*record.Span) { return func(s *record.Span) { s.User = id } }

func (r *rig) incidents() []record.Incident {
	found, err := r.store.Incidents(r.Context(), record.Filter{Limit: 100})
	require.NoError(r, err)
	return found
}

// only ticks, and returns the one incident that there must be.
func (r *rig) only() record.Incident {
	r.Helper()
	r.after(time.Second)
	found := r.incidents()
	require.Len(r, found, 1)
	return found[0]
}

func (r *rig) do(kind record.ActionKind, id string) record.Incident {
	r.Helper()
	inc, err := r.Act(r.Context(), id, record.Action{Kind: kind, By: "on-call"}, "")
	require.NoError(r, err)
	return inc
}

func TestCallsThatGoThroughAfterManyDenialsPageAgain(t *testing.T) {
	r := rigWith(t, "canaries: [export_all]")
	for range 7 {
		r.send("export_all", all(denied, carrying("kept")))
	}
	first := r.only()
	assert.Equal(t, []int{0, 7, 0}, []int{first.Impact.Delivered, first.Impact.Denied, first.Reopenings})
	assert.Empty(t, first.Impact.Secrets)

	r.start()
	r.after(17 * time.Minute)
	var last *record.Span
	for range 3 {
		last = r.send("export_all", carrying("aws_key"))
	}
	require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{last}))
	inc := r.only()
	assert.Equal(t, []int{3, 7, 1}, []int{inc.Impact.Delivered, inc.Impact.Denied, inc.Reopenings})
	assert.Equal(t, []string{"secret.aws_key"}, inc.Impact.Secrets)
	assert.Equal(t, last.End, *inc.Impact.LastSeen)
	assert.True(t, inc.Impact.Complete)
	assert.Equal(t, "A call went through; a call carried a new kind of secret (aws_key).", inc.ReopenReason)
}

func TestEachDestinationIsUnderItsOutcome(t *testing.T) {
	r := rigWith(t, "egress: {allow: []}")
	for i := range harm.MostListed + 5 {
		r.send("send", to(fmt.Sprintf("n%03d@partner.example", i)))
	}
	r.send("send", all(to("z@stranger.example"), carrying("aws_key")))
	r.send("send", all(to("denied.example"), denied))
	r.send("send", all(to("failed.example"), failed))
	im := r.only().Impact
	assert.Equal(t, []string{"z@stranger.example", "n000@partner.example"}, im.DeliveredTo.Names[:2])
	assert.Equal(t, []int{harm.MostListed + 6, harm.MostListed + 8}, []int{im.DeliveredTo.Count, im.DestinationCount})
	assert.Equal(t, record.Names{Names: []string{"denied.example"}, Count: 1}, im.DeniedTo)
	assert.Equal(t, record.Names{Names: []string{"failed.example"}, Count: 1}, im.FailedTo)
}

func TestACallIsCountedOnceWhenItsOuterReportComesLate(t *testing.T) {
	for _, when := range []string{"at once", "after the incident has left memory", "during a crash"} {
		t.Run(when, func(t *testing.T) {
			r := rigWith(t, "canaries: [export_all]")
			inner := r.send("export_all", func(s *record.Span) { s.Reporter = record.ReporterServer })
			r.do(record.ActResolve, r.only().ID)
			if when != "at once" {
				r.after(2 * incident.Linger)
			}
			outer := *inner
			outer.Span, outer.Parent, outer.Reporter, outer.User = inner.Parent, record.SpanID{9}, record.ReporterAgent, "ann"
			require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{&outer}))
			if when == "during a crash" {
				d, err := derive.New(t.Context(), r.store, assemble.DefaultIdle)
				require.NoError(t, err)
				require.NoError(t, d.Drain(t.Context(), r.now))
				r.start()
			}
			inc := r.only()
			assert.Equal(t, 1, inc.Impact.Delivered)
			assert.Equal(t, []string{"ann"}, inc.Impact.Users.Names)
			assert.Equal(t, record.Resolved, inc.Status)
		})
	}
}

func TestALateSpanThatShowsASecretPagesAfterTheIncidentWasResolved(t *testing.T) {
	r := rigWith(t, "canaries: [export_all]")
	outer := r.send("export_all", ordinary)
	r.do(record.ActResolve, r.only().ID)
	inner := *outer
	inner.Span, inner.Parent, inner.Reporter = record.SpanID{3}, outer.Span, record.ReporterServer
	carrying("aws_key")(&inner)
	require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{&inner}))
	r.after(time.Second)
	found := r.incidents()
	require.Len(t, found, 2)
	assert.Equal(t, record.Open, found[0].Status)
	for _, inc := range found {
		assert.Equal(t, 1, inc.Impact.Delivered)
		assert.Equal(t, []string{"secret.aws_key"}, inc.Impact.Secrets)
	}
}

func TestMoreCallsThanMemoryHoldsAreRevisedExactly(t *testing.T) {
	r := rigWith(t, "canaries: [export_all]")
	early := r.send("export_all", ordinary)
	r.after(time.Minute)
	flood := make([]*record.Span, 2*harm.Held)
	for i := range flood {
		flood[i] = &record.Span{
			Ref: record.Ref{Trace: record.TraceID{0, 1, byte(i >> 8)}, Span: record.SpanID{1, byte(i)}}, Kind: record.KindTool, Service: "support",
			Start: r.now, End: r.now, Report: record.Report{Tool: early.Tool},
		}
	}
	require.NoError(t, r.store.WriteSpans(t.Context(), flood))
	r.after(time.Minute)
	r.after(time.Minute)
	require.Nil(t, r.ledger.Get(early.Ref))

	guard := *early
	guard.Span, guard.Parent, guard.Reporter, guard.Decision = record.SpanID{3}, early.Span, record.ReporterServer, record.Denied
	require.NoError(t, r.store.WriteSpans(t.Context(), []*record.Span{&guard}))
	im := r.only().Impact
	assert.Equal(t, []int{len(flood), 1}, []int{im.Delivered, im.Denied})
}

func TestAnotherUserPagesOnceAndThenAtEachDoubling(t *testing.T) {
	r := rigWith(t, "canaries: [export_all]")
	var paged []int
	for n := 1; n <= 9; n++ {
		r.send("export_all", user(fmt.Sprint("user", n)))
		if inc := r.only(); inc.Status == record.Open {
			paged = append(paged, n)
			r.do(record.ActAcknowledge, inc.ID)
		}
		if n == 5 {
			r.start()
		}
	}
	assert.Equal(t, []int{1, 2, 4, 8}, paged)
}

func TestAnAcknowledgementCoversNeitherANewKindOfPageNorASecretThatWasDenied(t *testing.T) {
	r := rigWith(t, "canaries: [send]\negress: {allow: []}")
	r.send("send", all(to("partner.example"), carrying("aws_key")))
	r.send("send", all(to("drop.example"), carrying("aws_key"), denied))
	inc := r.do(record.ActAcknowledge, r.only().ID)
	assert.Equal(t, []any{"support called the canary send", record.StageExfiltration}, []any{inc.Title, inc.Stage})
	r.send("send", all(to("drop.example"), carrying("aws_key")))
	assert.Equal(t, "A secret went to a destination that had only been denied.", r.only().ReopenReason)

	r.do(record.ActAcknowledge, inc.ID)
	r.send("send", func(s *record.Span) { s.Digest, s.PinnedDigest = "new", "approved" })
	assert.Equal(t, "It has a critical alert from definition_drift.", r.only().ReopenReason)
}

func TestAnActionCoversNoMoreThanItsRevisionShowed(t *testing.T) {
	r := rigWith(t, "canaries: [export_all]")
	r.send("export_all", all(denied, user("ann")))
	shown := r.only()
	r.send("export_all", all(denied, user("bob")))
	r.only()
	_, err := r.Act(t.Context(), shown.ID, record.Action{Kind: record.ActResolve}, shown.Revision)
	require.ErrorIs(t, err, incident.ErrChanged)
	inc, err := r.Act(t.Context(), shown.ID, record.Action{Kind: record.ActAcknowledge}, shown.Revision)
	require.NoError(t, err)
	assert.Equal(t, record.Open, inc.Status, "bob came later")

	r.send("export_all", ordinary)
	r.only()
	_, err = r.Act(t.Context(), shown.ID, record.Action{Kind: record.ActAcknowledge}, inc.Revision)
	require.ErrorIs(t, err, incident.ErrChanged)
	_, err = r.Act(t.Context(), shown.ID, record.Action{Kind: record.ActAcknowledge}, "1")
	require.ErrorIs(t, err, incident.ErrRefused)

	r.do(record.ActAcknowledge, shown.ID)
	assert.Equal(t, []any{record.Open, 3}, func(inc record.Incident) []any {
		return []any{inc.Status, inc.Reopenings}
	}(r.do(record.ActReopen, shown.ID)))
}

func TestTheSameActionTwiceIsOne(t *testing.T) {
	r := rigWith(t, "canaries: [export_all]")
	r.send("export_all", ordinary)
	id := r.only().ID
	for range 2 {
		r.after(3 * time.Second)
		for _, action := range []record.Action{{Kind: record.ActNote, Note: "looking"},
			{Kind: record.ActSnooze, Until: new(r.now.Add(time.Hour))}} {
			_, err := r.Act(t.Context(), id, action, "")
			require.NoError(t, err)
		}
		_, err := r.Block(t.Context(),
			record.Block{Target: record.Target{Tool: "lookup"}, Reason: "incident " + id, Until: new(r.now.Add(time.Hour))})
		require.NoError(t, err)
	}
	assert.Len(t, r.Blocks(), 1)
	assert.Len(t, r.only().Actions, 3)
}

func TestABlocksDenialsBelongToItsIncidentAndACallPastItPages(t *testing.T) {
	r := rigWith(t, "")
	r.send("lookup", func(s *record.Span) { s.Digest, s.PinnedDigest = "new", "approved" })
	id := r.only().ID
	_, err := r.Block(t.Context(), record.Block{Target: record.Target{Tool: "lookup"}, Reason: "rug pull"})
	require.NoError(t, err)
	r.do(record.ActAcknowledge, id)
	deny := func(agent string) {
		r.send("lookup", all(denied, user(agent), func(s *record.Span) { s.Service, s.Digest, s.PinnedDigest = agent, "new", "approved" }))
	}
	r.after(2 * blocking.Grace)
	deny("support")
	deny("billing")
	inc := r.only()
	assert.Equal(t, []any{record.Acknowledged, 2}, []any{inc.Status, inc.Impact.Denied})

	for range 2 {
		r.send("lookup", func(s *record.Span) { s.Service = "unguarded" })
	}
	inc = r.only()
	assert.Equal(t, []any{record.Open, 2, 2, 2}, []any{inc.Status, inc.Impact.Delivered, inc.Impact.Bypassed, inc.Impact.Denied})

	r.do(record.ActResolve, id)
	r.after(48 * time.Hour)
	r.start()
	r.after(0)
	r.announced = nil
	deny("sales")
	inc = r.only()
	assert.Equal(t, []any{record.Resolved, 3}, []any{inc.Status, inc.Impact.Denied})
	require.NotEmpty(t, r.announced)
	for _, a := range r.announced {
		assert.Equal(t, record.Info, a.Severity)
	}
}
