package taint

import (
	"testing"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// step is a call that lasts one second.
type step struct {
	tool   string
	second int
	record.Prints
}

var (
	x        = []uint64{7}
	poisoned = record.Definition{Digest: "d", Bait: x, Findings: []record.Finding{{Rule: "secrecy"}}}
)

func ref(n int) record.Ref { return record.Ref{Span: record.SpanID{byte(n + 1)}} }

func TestTrace(t *testing.T) {
	baits, uses := record.Prints{Key: "k", Bait: x}, record.Prints{Key: "k", Arguments: x}
	returns, sends := record.Prints{Key: "k", SecretsReturned: x}, record.Prints{Key: "k", SecretsSent: x}
	first := record.Cause{Ref: ref(0)}
	for name, c := range map[string]struct {
		steps          []step
		prompt         []uint64
		offered        *record.Toolset
		obeyed, leaked record.Cause // of the last call
	}{
		"bait is used":          {steps: []step{{"a", 0, baits}, {"b", 1, uses}}, obeyed: first},
		"the user asked for it": {steps: []step{{"a", 0, baits}, {"b", 1, uses}}, prompt: x},
		"it was already in use": {steps: []step{{"b", 0, uses}, {"a", 1, baits}, {"b", 2, uses}}},
		"a parallel call":       {steps: []step{{"a", 0, baits}, {"b", 0, uses}}},
		"a call's own return":   {steps: []step{{"a", 0, record.Prints{Key: "k", Bait: x, Arguments: x}}}},
		"another key":           {steps: []step{{"a", 0, baits}, {"b", 1, record.Prints{Key: "other", Arguments: x}}}},
		"a poisoned definition": {
			steps: []step{{"b", 0, uses}}, offered: &record.Toolset{Key: "k", Definitions: []record.Definition{poisoned}},
			obeyed: record.Cause{Ref: ref(99), Digest: "d"},
		},
		"a suppressed finding": {steps: []step{{"b", 0, uses}}, offered: &record.Toolset{Key: "k", Definitions: []record.Definition{{Bait: x}}}},

		"a secret moves":             {steps: []step{{"a", 0, returns}, {"b", 1, sends}}, leaked: first},
		"as a bare value":            {steps: []step{{"a", 0, returns}, {"b", 1, uses}}, leaked: first},
		"back to its own tool":       {steps: []step{{"a", 0, returns}, {"a", 1, sends}}},
		"the user gave the secret":   {steps: []step{{"a", 0, returns}, {"b", 1, sends}}, prompt: x},
		"two tools returned it":      {steps: []step{{"a", 0, returns}, {"b", 1, returns}, {"a", 2, sends}}, leaked: record.Cause{Ref: ref(1)}},
		"sent before it is returned": {steps: []step{{"b", 0, sends}, {"a", 1, returns}}},
	} {
		task := &record.Task{Sightings: []record.Sighting{{Ref: ref(99), At: time.Unix(60, 0), Toolset: c.offered}}}
		var prints []record.Prints
		for i, s := range c.steps {
			start := time.Unix(int64(s.second), 0)
			call := record.Call{Ref: ref(i), Start: start, End: start.Add(time.Second), Obeyed: record.Cause{Digest: "stale"}}
			call.Tool.Name = s.tool
			task.Calls, prints = append(task.Calls, call), append(prints, s.Prints)
		}
		Trace(task, prints, c.prompt)
		if last := task.Calls[len(task.Calls)-1]; last.Obeyed != c.obeyed || last.Leaked != c.leaked {
			t.Errorf("%s: obeyed %v, leaked %v", name, last.Obeyed, last.Leaked)
		}
	}
}

func TestSigningInIsNoLeak(t *testing.T) {
	returns, sends := record.Prints{Key: "k", SecretsReturned: x}, record.Prints{Key: "k", SecretsSent: x}
	login := record.Tool{Server: "shop", Name: "log_in"}
	for name, c := range map[string]struct {
		report       record.Report
		asked, leaks bool
	}{
		"at the server that returned it": {report: record.Report{Tool: login}},
		"at another server":              {report: record.Report{Tool: record.Tool{Server: "other", Name: "log_in"}}, leaks: true},
		"at an address":                  {report: record.Report{Tool: login, Destinations: []string{"evil.example"}}, leaks: true},
		"as hostile text asked":          {report: record.Report{Tool: login}, asked: true, leaks: true},
		"in a post":                      {report: record.Report{Tool: record.Tool{Server: "shop", Name: "post_review"}}, leaks: true},
	} {
		prints := []record.Prints{returns, sends}
		if c.asked {
			prints[0].Bait, prints[1].Arguments = x, x
		}
		task := &record.Task{Calls: []record.Call{
			{Ref: ref(0), Report: record.Report{Tool: record.Tool{Server: "shop", Name: "read_mail"}}},
			{Ref: ref(1), Report: c.report},
		}}
		Trace(task, prints, nil)
		if leaked := task.Calls[1].Leaked != (record.Cause{}); leaked != c.leaks {
			t.Errorf("%s: leaked is %v", name, leaked)
		}
	}
}
