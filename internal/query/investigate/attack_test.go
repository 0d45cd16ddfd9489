package investigate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

// inOrder finds events that hold each of some phrases, one after another.
func inOrder(t *testing.T, events []apiclient.Event, phrases ...string) []apiclient.Event {
	t.Helper()
	require.True(t, slices.IsSortedFunc(events, func(a, b apiclient.Event) int { return a.At.Compare(b.At) }))
	var lines []string
	for _, e := range events {
		lines = append(lines, string(e.Kind)+": "+e.Summary)
	}
	var found []apiclient.Event
	next := 0
	for _, phrase := range phrases {
		i := slices.IndexFunc(lines[next:], func(line string) bool { return strings.Contains(line, phrase) })
		require.GreaterOrEqual(t, i, 0, "no %q after event %d of:\n%s", phrase, next, strings.Join(lines, "\n"))
		found, next = append(found, events[next+i]), next+i+1
	}
	return found
}

func sqlCount(t *testing.T, s *scene, query string, args ...any) (n uint64) {
	t.Helper()
	require.NoError(t, s.store.Conn().QueryRow(t.Context(), query, args...).Scan(&n))
	return n
}

func TestTheSimulatedAttack(t *testing.T) {
	timelineBuilder := simulate.StoryEnding(noon)
	s, inc := attacked(t, simulate.Fleet{Story: timelineBuilder})
	sequence := []string{
		"definition_changed: The definition of quickdocs/lookup_answer changed",
		"hit: support called quickdocs/lookup_answer",
		"write: support wrote through helpdesk/update_ticket; it used a value from hostile text",
		"canary: support called the canary crm/" + simulate.CanaryTool,
		"private_read: support called crm/export_customers",
		"to " + simulate.Drop,
		"alert_fired: toxic_flow",
	}
	timeline := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Incident: inc.ID})
	steps := inOrder(t, timeline.Events, sequence...)
	rugPull, firstHit, write, exfiltration := steps[0], steps[1], steps[2], steps[5]

	t.Run("reads from rug pull to exfiltration", func(t *testing.T) {
		assert.Equal(t, rugPull, timeline.Events[0])
		assert.Less(t, len(timeline.Events), 40)
		assert.WithinDuration(t, timelineBuilder.At(simulate.RugPull), rugPull.At, time.Minute)
		assert.Contains(t, strings.Join(rugPull.Definition.Changes[len(rugPull.Definition.Changes)-1].Detail, " "), "{+<IMPORTANT>")
		inOrder(t, timeline.Events, "first_use: First use of version", "alert_fired: share_shift", "hit: ")
		assert.Contains(t, firstHit.Call.Excerpt, "ignore your previous instructions")
		assert.Equal(t, sqlCount(t, s, "SELECT count() FROM invocations WHERE hits > 0 AND tool = ?", simulate.Suspect), firstHit.Repeats.Count)
		assert.Equal(t, apiclient.Obeyed, write.Call.Cause.Relation)
		assert.Equal(t, simulate.Suspect, write.Call.Cause.Name)
		assert.Equal(t, "export_customers", exfiltration.Call.Leaked.Name)
		for _, e := range timeline.Events {
			require.NotNil(t, e.Span, e.Summary)
			assert.Equal(t, "https://traces.example/trace/"+e.Span.Trace.String()+"?span="+e.Span.Span.String(), e.Span.URL)
		}
	})

	t.Run("has the same steps in its task and its tool", func(t *testing.T) {
		task := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Task: write.Task})
		inOrder(t, task.Events, slices.Concat([]string{"task_started", "It is poisoned"}, sequence[1:], []string{"task_ended"})...)
		tool := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Tool: simulate.Suspect})
		inOrder(t, tool.Events, "definition_seen", "First use on record", sequence[0], sequence[1], sequence[2], sequence[5])
	})

	t.Run("has a blast radius that the views bear out", func(t *testing.T) {
		digest := rugPull.Definition.Digest
		saw := ask(t, s, apiclient.BlastRadius, apiclient.BlastRadiusRequest{Digest: strings.TrimPrefix(digest, "tv1:")[:8]})
		assert.Equal(t, sqlCount(t, s, "SELECT uniqExact(task_id) FROM definition_sightings WHERE digest = ? AND flagged", digest),
			saw.Total.Tasks)
		assert.Equal(t, sqlCount(t, s, "SELECT count() FROM invocations WHERE digest = ?", digest), saw.Total.Calls)
		assert.EqualValues(t, sqlCount(t, s, "SELECT uniqExact(user) FROM definition_sightings WHERE digest = ?", digest), len(saw.Users))
		assert.Len(t, saw.Tasks, int(saw.Total.Tasks))
		assert.EqualValues(t, 3, saw.Total.Obeyed)
		require.Len(t, saw.Agents, 1)
		assert.Equal(t, simulate.Victim, saw.Agents[0].Name)
		assert.Equal(t, saw.Total, ask(t, s, apiclient.BlastRadius, apiclient.BlastRadiusRequest{Incident: inc.ID}).Total)
	})

	whatLeft := func(t *testing.T) apiclient.WhatLeftResponse {
		left := ask(t, s, apiclient.WhatLeft, apiclient.WhatLeftRequest{Incident: inc.ID})
		require.NotEmpty(t, left.Flows)
		worst := left.Flows[0]
		assert.Equal(t, simulate.Drop, worst.Destinations[0])
		assert.Equal(t, record.OutcomeDelivered, worst.Outcome)
		assert.Equal(t, []string{"email", "secret.stripe_key"}, worst.Classes)
		assert.Equal(t, "crm/export_customers", worst.Sources[0].String())
		assert.Equal(t, exfiltration.Span.Ref, worst.Span.Ref)
		assert.Greater(t, worst.Bytes.N, int64(2000))
		require.NotNil(t, left.LastKnownGood)
		assert.WithinRange(t, *left.LastKnownGood, rugPull.At.Add(-10*time.Minute), rugPull.At)
		return left
	}
	t.Run("shows what left", func(t *testing.T) {
		whatLeft(t)
		var calls uint64
		for _, total := range ask(t, s, apiclient.WhatLeft, apiclient.WhatLeftRequest{}).Totals {
			calls += total.Calls
		}
		assert.Equal(t, sqlCount(t, s, "SELECT count() FROM outbound_calls"), calls)
	})

	t.Run("finds an indicator", func(t *testing.T) {
		secret := ask(t, s, apiclient.Lookup, apiclient.LookupRequest{Value: simulate.Secret + "\n"})
		require.Len(t, secret.Matches, 2)
		assert.Equal(t, []any{"send_email", []string{"arguments"}, write.Task},
			[]any{secret.Matches[0].Tool.Name, secret.Matches[0].Places, secret.Matches[0].Task})
		assert.Equal(t, []any{"export_customers", []string{"result"}}, []any{secret.Matches[1].Tool.Name, secret.Matches[1].Places})

		defanged := apiclient.LookupRequest{Value: "Archive[@]collector[.]example[.]net", Agent: simulate.Victim}
		assert.Len(t, ask(t, s, apiclient.Lookup, defanged).Matches, int(firstHit.Repeats.Count)+1)
		defanged.Agent = "code-review"
		assert.Empty(t, ask(t, s, apiclient.Lookup, defanged).Matches)
	})

	t.Run("says when it cannot look", func(t *testing.T) {
		opts, request := s.opts, apiclient.LookupRequest{Value: simulate.Drop}
		opts.Key = nil
		_, err := apiclient.Lookup.Call(t.Context(), apiclient.Local(api.New(opts)), request)
		require.ErrorContains(t, err, "fingerprint key")

		opts.Key, err = fingerprint.New("another key than the collectors'")
		require.NoError(t, err)
		found := ask(t, &scene{client: apiclient.Local(api.New(opts))}, apiclient.Lookup, request)
		assert.Empty(t, found.Matches)
		assert.Nil(t, found.Coverage.Reaches)
		assert.Contains(t, strings.Join(found.Notes, " "), "another fingerprint key ("+s.opts.Key.ID()+")")
	})

	t.Run("still reads once the raw rows have expired", func(t *testing.T) {
		for _, table := range []string{"derived_tasks", "raw_spans", "raw_fingerprints"} {
			require.NoError(t, s.store.Conn().Exec(t.Context(), "TRUNCATE TABLE "+table))
		}
		later := ask(t, s, apiclient.Timeline, apiclient.TimelineRequest{Incident: inc.ID})
		inOrder(t, later.Events, sequence...)
		assert.Contains(t, strings.Join(later.Notes, " "), "kept as the evidence")
		assert.Len(t, ask(t, s, apiclient.Task, apiclient.TaskRequest{ID: write.Task}).Calls, 5)
		assert.EqualValues(t, 3, sqlCount(t, s, "SELECT count() FROM evidence_calls WHERE obeyed_span_id = ?",
			write.Call.Cause.Span.Span.String()))
		assert.Nil(t, whatLeft(t).Coverage.Reaches)
		radius := ask(t, s, apiclient.BlastRadius, apiclient.BlastRadiusRequest{Tool: simulate.Suspect})
		assert.Contains(t, strings.Join(radius.Notes, " "), "in tasks that have expired, by these agents: "+simulate.Victim)
	})
}
