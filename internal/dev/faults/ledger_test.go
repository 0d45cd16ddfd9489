package faults

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

// Floods are too large for the ledger. Their agents' names start with this, and they are checked by their totals.
const flooder = "flood"

const inLedger = " WHERE NOT startsWith(agent, '" + flooder + "')"

// settle repeats a check until it passes. It goes slowly, as the queries are not cheap.
func (r *rig) settle(check func(c *assert.CollectT)) {
	r.t.Helper()
	require.EventuallyWithT(r.t, check, *patience, 500*time.Millisecond)
}

// check waits until everything sent is acknowledged, counted and alerted on.
func (r *rig) check() {
	r.t.Helper()
	r.await("the last acknowledgement", r.idle)
	r.balance(r.books())
	r.checkAlerts()
	spans, _ := r.contents()
	r.t.Logf("%d spans counted once, after %d failed attempts to send them", len(spans), r.failed(""))
	if *long {
		r.checkMinutes()
	}
}

// checkMinutes is apart from check because the minutes lag by many seconds.
func (r *rig) checkMinutes() {
	r.t.Helper()
	r.balance(r.minuteBooks())
}

// balance waits until each query gives its rows.
func (r *rig) balance(books map[string][]string) {
	r.t.Helper()
	r.settle(func(c *assert.CollectT) {
		for sql, want := range books {
			r.same(c, want, sql)
		}
	})
}

// books returns queries of the views, each with the rows that the ledger expects.
func (l *ledger) books() map[string][]string {
	spans, _ := l.contents()
	want := map[string][]string{}
	for _, s := range spans {
		switch s.kind {
		case run:
			want[run] = append(want[run], fmt.Sprint(traceID(s.root), " ", s.agent))
		default:
			want[s.kind] = append(want[s.kind], fmt.Sprint(spanID(s.number), " ", traceID(s.root), " ", s.agent, " ", s.number))
		}
	}
	return map[string][]string{
		"SELECT span_id, trace_id, agent, return_bytes FROM invocations" + inLedger: want[call],
		"SELECT span_id, trace_id, agent, input_tokens FROM model_calls" + inLedger: want[chat],
		"SELECT trace_id, agent FROM tasks" + inLedger:                              want[run],
	}
}

func (l *ledger) minuteBooks() map[string][]string {
	type total struct{ count, sum uint64 }
	totals := map[string]map[string]total{run: {}, chat: {}, call: {}}
	spans, _ := l.contents()
	for _, s := range spans {
		key, amount := fmt.Sprint(s.end.Truncate(time.Minute).Unix(), " ", s.agent), s.number
		switch s.kind {
		case call:
			key += " " + s.tool
		case run:
			key, amount = s.agent, 1
		}
		t := totals[s.kind][key]
		totals[s.kind][key] = total{t.count + 1, t.sum + amount}
	}
	rows := func(kind string) (rows []string) {
		for key, t := range totals[kind] {
			rows = append(rows, fmt.Sprint(key, " ", t.count, " ", t.sum))
		}
		return rows
	}
	return map[string][]string{
		"SELECT toUnixTimestamp(minute), agent, tool, invocations, return_bytes FROM tool_minutes" +
			inLedger + " AND invocations > 0": rows(call),
		"SELECT toUnixTimestamp(minute), agent, model_calls, input_tokens FROM agent_minutes" +
			inLedger + " AND model_calls > 0": rows(chat),
		"SELECT agent, sum(tasks), sum(succeeded) FROM agent_minutes" + inLedger + " GROUP BY agent": rows(run),
	}
}

// same requires a query to give each wanted row once, and nothing else.
func (r *rig) same(t require.TestingT, want []string, sql string) {
	surplus := map[string]int{}
	for _, row := range r.views.Rows(t, sql) {
		surplus[strings.ReplaceAll(row, "\t", " ")]++
	}
	for _, row := range want {
		surplus[row]--
	}
	maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
	var examples []string
	for _, row := range slices.Sorted(maps.Keys(surplus))[:min(len(surplus), 10)] {
		examples = append(examples, fmt.Sprintf("%+d of %s", surplus[row], row))
	}
	require.Zero(t, len(surplus), "rows are wrong, of %d, in %s\n%s", len(want), sql, strings.Join(examples, "\n"))
}

// paging leaves out what the traffic earns fairly: its sizes grow with its numbers, and its agents fall silent.
const paging = "(severity = 'critical' OR detector = 'share_shift') AND detector NOT IN ('token_cost', 'return_size', 'telemetry_gap')"

// checkAlerts waits until each due alert is stored once and was sent, and checks that nothing else paged.
func (r *rig) checkAlerts() {
	r.t.Helper()
	_, due := r.contents()
	var want []string
	for _, a := range due {
		want = append(want, a.Detector+" "+a.Agent)
	}
	r.settle(func(c *assert.CollectT) {
		r.same(c, want, "SELECT detector, agent FROM alerts"+inLedger+" AND agent != '' AND "+paging)
		assert.Subset(c, slices.Collect(maps.Keys(r.paged(c))), due)
	})
}

// paged returns when each alert first reached the pager.
func (r *rig) paged(t require.TestingT) map[alert]time.Time {
	first := map[alert]time.Time{}
	for _, request := range r.pager.Requests() {
		var posted []testenv.ManagedAlert
		require.NoError(t, json.Unmarshal(request.Body, &posted))
		for _, p := range posted {
			if a := (alert{p.Labels["detector"], p.Labels["agent"]}); first[a].IsZero() {
				first[a] = request.At
			}
		}
	}
	return first
}
