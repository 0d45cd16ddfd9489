package tune_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/query/investigate"
	"github.com/toolvigil/toolvigil/internal/query/tune"
	"github.com/toolvigil/toolvigil/internal/store"
)

func TestMain(m *testing.M) { storetest.Main(m) }

var start = time.Date(2026, 9, 22, 0, 0, 0, 0, time.UTC)

func tool(name string) record.Tool { return record.Tool{Server: "s", Name: name} }

// task makes the nth task, n minutes after the start.
func task(n int, reports ...record.Report) *store.TaskRow {
	at := start.Add(time.Duration(n) * time.Minute)
	t := record.Task{ID: fmt.Sprint(n), Basis: record.BasisRun, Agent: record.Agent{Name: "a"}, Start: at, End: at, FirstSeen: at, Closed: at}
	binary.BigEndian.PutUint64(t.Lead.Trace[:], uint64(n))
	for i, r := range reports {
		t.Calls = append(t.Calls, record.Call{Ref: record.Ref{Trace: t.Lead.Trace, Span: record.SpanID{byte(i + 1)}}, Start: at, End: at,
			Report: r})
	}
	return &store.TaskRow{Task: t, Version: uint64(time.Now().UnixMicro()), Traces: []record.TraceID{t.Lead.Trace}, Since: at, Reach: at}
}

// draft returns the proposal, and the policy that its YAML makes.
func draft(t *testing.T, s *store.Store, current *policy.Policy) (apiclient.TuneResponse, *policy.Policy) {
	t.Helper()
	d, err := tune.Draft(t.Context(), &investigate.Investigator{Store: s, Policy: current, Now: start.Add(24 * time.Hour)},
		apiclient.TuneRequest{})
	require.NoError(t, err)
	p, err := policy.Parse("draft.yaml", []byte(d.Policy))
	require.NoError(t, err, d.Policy)
	return d, p
}

func TestADraftLearnsOnlyFromWhatIsNotImplicated(t *testing.T) {
	s := storetest.New(t)
	empty, _ := draft(t, s, &policy.Policy{})
	assert.Contains(t, empty.Policy, "nothing to propose")

	mail := func(to ...string) record.Report { return record.Report{Tool: tool("sendEmail"), Destinations: to} }
	var tasks []*store.TaskRow
	for n := 1; n <= 100; n++ {
		tasks = append(tasks, task(n,
			record.Report{Tool: tool("search"), ReturnTokens: record.Known(int64(10 * n)), Destinations: []string{"api.example.com"}},
			record.Report{Tool: tool("get_record"), ReturnBytes: record.Known(4000), ReturnClasses: []string{"card"}},
			mail(fmt.Sprintf("c%d@customers.example", n), fmt.Sprintf("u%d@webmail.example", n), "ops@partner.example",
				fmt.Sprintf("u%d@gmail.com", n))))
	}
	denied := mail("stopped@denied.example")
	denied.Decision = record.Denied
	for n := 101; n <= 120; n++ {
		tasks = append(tasks, task(n, denied, record.Report{Tool: tool("search"), ReturnTokens: record.Known(90_000), Hits: record.Known(1),
			Destinations: []string{"during.example"}}))
	}
	theft := task(121, mail("a@decoy.example", "thief@webmail.example"))
	theft.Calls[0].Reached = []string{"api.example.com"}
	tasks = append(tasks, theft,
		task(200, mail("once@rare.example"), record.Report{Tool: tool("delete_file")}, record.Report{Tool: tool("frobnicate")}))
	require.NoError(t, s.WriteTasks(t.Context(), tasks))
	require.NoError(t, s.WriteAlerts(t.Context(), []record.Alert{{
		ID: "1", Incident: "i", Detector: "hijack", Severity: record.Critical, Agent: theft.Agent, Tool: tool("sendEmail"),
		Onset: tasks[100].Start, FiredAt: theft.End, ResolvedAt: new(theft.End.Add(time.Minute)),
		Evidence: []record.Evidence{{Ref: theft.Calls[0].Ref, At: theft.End}},
	}}))

	d, p := draft(t, s, &policy.Policy{})
	assert.EqualValues(t, 2000, *p.Tools["s/search"].ReturnCeiling, "twice 960, rounded up")
	assert.EqualValues(t, 2000, *p.Tools["s/get_record"].ReturnCeiling)
	assert.Contains(t, d.Policy, "p95 960 over 100 results\n")
	assert.Contains(t, d.Policy, "p95 1000 over 100 results, estimated at 4 bytes a token")
	assert.Equal(t, policy.Budgets{ToolTokens: new(uint32(2000)), RunTokens: new(uint32(4000)), Calls: new(uint32(10))}, p.Guard.Budgets)
	for name, want := range map[string]record.Capabilities{
		"search": record.Declared | record.Untrusted, "get_record": record.Declared | record.Private,
		"sendEmail": record.Declared | record.External | record.Write, "delete_file": record.Declared | record.Write | record.Destructive,
		"frobnicate": 0, // Not knowing must not declare it harmless.
	} {
		assert.Equal(t, want, p.Capabilities(tool(name)), name)
	}
	assert.ElementsMatch(t, []policy.Destination{"api.example.com", "*@customers.example", "ops@partner.example"}, p.Egress.Allow)
	for _, comment := range []string{
		`left out: "*@webmail.example" (hijack points to a call that sent to thief@webmail.example)`,
		"left out: during.example (seen only in", "left out: once@rare.example (seen in fewer",
		"(anybody can get an address there)", "Left out, as alerts implicate it: a from 2026-09-22 01:41Z",
	} {
		assert.Contains(t, d.Policy, comment)
	}

	t.Run("keeps what the operator declared", func(t *testing.T) {
		current := &policy.Policy{Tools: map[string]policy.Tool{"s/*": {Capabilities: []policy.Capability{}}},
			Egress: policy.Egress{Allow: []policy.Destination{"*.example.com"}}}
		_, p := draft(t, s, current)
		assert.Equal(t, record.Declared, p.Capabilities(tool("sendEmail")))
		assert.ElementsMatch(t, []policy.Destination{"*.example.com", "*@customers.example", "ops@partner.example"}, p.Egress.Allow)
	})
	t.Run("keeps an empty allow-list", func(t *testing.T) {
		none := &policy.Policy{Egress: policy.Egress{Allow: []policy.Destination{}}}
		in := &investigate.Investigator{Store: s, Policy: none, Now: start.Add(24 * time.Hour)}
		d, err := tune.Draft(t.Context(), in, apiclient.TuneRequest{Agent: "absent"})
		require.NoError(t, err)
		assert.Contains(t, d.Policy, "egress:\n  allow: []")
	})
	t.Run("learns from a false alarm", func(t *testing.T) {
		require.NoError(t, s.WriteIncidents(t.Context(),
			[]record.Incident{{ID: "i", Severity: record.Critical, OpenedAt: start, Resolution: record.FalseAlarm}}))
		_, p := draft(t, s, &policy.Policy{})
		assert.EqualValues(t, 180_000, *p.Tools["s/search"].ReturnCeiling)
		assert.True(t, p.Egress.Allows("during.example"))
		assert.False(t, p.Egress.Allows("stopped@denied.example"))
	})
}

func TestADraftIsValidWhateverTheNames(t *testing.T) {
	names := []string{
		"true", "null", "~", "1e3", "<<", "a: b", "x\nguard:\n  mode: observe", "# c", "- d", "&e", "!!binary", `"'\`, "{f}", "%g", "---", " ",
		"“h”", "日本語",
		"\u2028i\u0085", "\x00\x1b[2J", "\ufeff\u200b", "\U000e0041", strings.Repeat("\x01", 256),
	}
	impostors := []record.Tool{tool("*"), {Name: "s/true"}, {Server: "a/b", Name: "c"}, {Server: "a", Name: "b/c"}}
	wildcards := []string{"*", "*.com", "*@example.com", "a b", "https://x/y", "x\n- y", "zero\u200bwidth.example"}
	var reports []record.Report
	for _, name := range names {
		reports = append(reports, record.Report{Tool: record.Tool{Name: name}, ReturnTokens: record.Known(1 << 40),
			ReturnClasses: []string{name}, Destinations: wildcards})
	}
	for _, impostor := range impostors {
		reports = append(reports, record.Report{Tool: impostor, ReturnTokens: record.Known(1)})
	}
	s := storetest.New(t)
	var tasks []*store.TaskRow
	for n := range 20 {
		tasks = append(tasks, task(n, reports...))
		tasks[n].Agent.Name = "a\nlock: /etc/passwd"
	}
	require.NoError(t, s.WriteTasks(t.Context(), tasks))

	_, p := draft(t, s, &policy.Policy{})
	assert.Len(t, p.Tools, len(names))
	for _, name := range names {
		assert.NotZero(t, *p.Tools[name].ReturnCeiling, "%q", name)
	}
	assert.Empty(t, p.Egress.Allow)
	assert.Empty(t, p.Guard.Mode)
	assert.Empty(t, p.Lock)
}
