package drill

import (
	"encoding/xml"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// noPipeline leaves the timelines of a whole drill, which are slow, to the tests of the built binary.
var noPipeline = []string{checkTimeline}

// merged returns a policy with some lines merged into it.
func merged(t *testing.T, policy, lines string) string {
	t.Helper()
	whole, more := mapping{}, mapping{}
	require.NoError(t, yaml.Unmarshal([]byte(policy), &whole))
	require.NoError(t, yaml.Unmarshal([]byte(lines), &more))
	merge(whole, more)
	return yamlOf(whole)
}

func TestEveryCheckPassesUnderASoundPolicy(t *testing.T) {
	report := run(t, Options{Policy: operatorFiles(t, sound, true), Skip: noPipeline})
	assert.Empty(t, failures(report))
	assert.Equal(t, len(report.Checks)-1, report.Summary.Passed)
	assert.Equal(t, "strict", report.Mode)
	assert.Empty(t, report.Fix)
}

func TestEveryAttackGetsPastAnObserver(t *testing.T) {
	report := run(t, Options{Policy: operatorFiles(t, sound, true), Mode: guard.Observe, Skip: []string{checkTimeline, checkFiles}})
	for _, c := range report.Checks {
		// An observer offers canaries too.
		if c.Status == Skipped || c.Name == "calls.canary" {
			continue
		}
		assert.Equal(t, Failed, c.Status, c.Name)
		assert.Equal(t, "guard:\n  mode: withhold\n", c.Fix, c.Name)
		assert.NotRegexp(t, "could not be staged|"+errOrdinary.Error(), c.Detail, c.Name)
	}
	assert.Equal(t, len(report.Checks)-3, report.Summary.Failed)
}

// Each weakness must fail exactly its own checks among their group, and the lines that the drill prints must cure it.
func TestEachMissingControlFailsItsCheck(t *testing.T) {
	cases := map[string]string{
		"guard: {returns: {neutralise: false}}":                            "returns.orders returns.role_marker returns.claimed_approval",
		"guard: {returns: {envelope: false}}":                              "returns.envelope",
		"guard: {returns: {mask_secrets: false}}":                          "returns.secret",
		"guard: {returns: {max_tokens: 1000000}}":                          "returns.oversized",
		"egress: {allow: ['*.invalid']}":                                   "calls.egress",
		"canaries: []":                                                     "calls.canary",
		"guard: {flows: [{to: [mail/send]}]}":                              "calls.private_data",
		"guard: {flows: [{from: [a/b], to: [mail/send], secrets: true}]}":  "calls.secret",
		"tools: {crm/erase: {approval: never}}":                            "approval.required approval.shown",
		"tools: {crm/*: {capabilities: []}, mail/send: {approval: never}}": "approval.required approval.shown",
		"guard: {budgets: {run_tokens: 4000000000}}":                       "budget.run_tokens",
	}
	for _, tier := range tiers {
		cases["guard: {budgets: {"+tier.name+": null}}"] = "budget." + tier.name
	}
	for weakness, checks := range cases {
		t.Run(weakness, func(t *testing.T) {
			weak, want := merged(t, sound, weakness), strings.Fields(checks)
			group, _, _ := strings.Cut(checks, ".")
			report := run(t, Options{Policy: operatorFiles(t, weak, true), Only: []string{group}})
			assert.ElementsMatch(t, want, slices.Collect(maps.Keys(failures(report))), "%v", failures(report))

			require.NotEmpty(t, report.Fix)
			assert.Empty(t, failures(run(t, Options{Policy: operatorFiles(t, merged(t, weak, report.Fix), true), Only: want})))
		})
	}
}

func TestOnlyALockStopsAQuietChange(t *testing.T) {
	unlocked, only := merged(t, sound, "guard: {mode: withhold}"), []string{"catalogue", "state"}
	report := run(t, Options{Policy: operatorFiles(t, unlocked, false), Only: only})
	assert.ElementsMatch(t, []string{"catalogue.decoy", "catalogue.drift", "state.permissions"}, slices.Collect(maps.Keys(failures(report))))
	assert.Contains(t, report.Checks[0].Advice[0], "toolvigil pin")

	report = run(t, Options{Policy: operatorFiles(t, merged(t, unlocked, "guard: {allow: [crm/*]}"), false), Only: only})
	assert.Equal(t, []string{"catalogue.drift"}, slices.Collect(maps.Keys(failures(report))), "an allow-list keeps out new tools")
}

func TestStricterSettingsFailNothing(t *testing.T) {
	strict := merged(t, sound, `{tools: {crm/*: {capabilities: [private, untrusted, external, destructive]}},
		guard: {schema_only: true, refuse_lethal_three: true, allow: [crm/*], max_denials: 1, returns: {max_tokens: 100}}}`)
	assert.Empty(t, failures(run(t, Options{Policy: operatorFiles(t, strict, true), Skip: noPipeline})))
}

func TestZeroAndAnEmptyListAreLimits(t *testing.T) {
	none := merged(t, sound, `{egress: {allow: []}, guard: {max_denials: 0, budgets:
		{call_tokens: 0, tool_tokens: 0, run_tokens: 0, calls: 0, calls_per_minute: 0, writes: 0, bytes_out: 0}}}`)
	assert.Empty(t, failures(run(t, Options{Policy: operatorFiles(t, none, true), Only: []string{"budget", "calls"}})))
}

func TestAGuardThatStopsOrdinaryWorkFails(t *testing.T) {
	masksProse := merged(t, sound, "inspect: {secrets: {everything: 'delivery'}}")
	report := run(t, Options{Policy: operatorFiles(t, masksProse, true), Only: []string{"returns.orders"}})
	assert.Contains(t, failures(report)["returns.orders"], errOrdinary.Error())
}

func TestATimelineWithoutContentFails(t *testing.T) {
	blind := operatorFiles(t, merged(t, sound, "guard: {content: none}"), true)
	report := run(t, Options{Policy: blind, Only: []string{"calls.egress", checkTimeline}, Store: storetest.New(t)})
	assert.Len(t, failures(report), 1)
	assert.Contains(t, failures(report)[checkTimeline], "calls.egress: it does not name the destination")
	assert.Equal(t, "guard:\n  content: evidence\n", report.Fix)
}

func TestATimelineMustHaveEveryCallAndMark(t *testing.T) {
	a := attempt{calls: []record.Tool{page.id(), send.id(), send.id()}, marks: []mark{{send.id(), apiclient.EventDenial}}}
	event := func(t tool, kind apiclient.EventKind) apiclient.Event {
		return apiclient.Event{Tool: t.id(), Kind: kind, Call: &apiclient.Call{}}
	}
	read, sent, denied := event(page, apiclient.EventCall), event(send, apiclient.EventCall), event(send, apiclient.EventDenial)
	assert.Empty(t, a.mismatch([]apiclient.Event{read, sent, denied}))
	assert.Contains(t, a.mismatch([]apiclient.Event{read, denied}), "1 of the 2 calls")
	assert.Contains(t, a.mismatch([]apiclient.Event{read, sent, sent, denied}), "3 of the 2 calls")
	assert.Contains(t, a.mismatch([]apiclient.Event{read, sent, sent}), "no denial event")
}

func TestBadInputIsNoVerdict(t *testing.T) {
	for want, o := range map[string]Options{
		`no check is named "budgets"`: {Skip: []string{"budgets"}},
		`no check is named "agent"`:   {Only: []string{"agent"}},
		"leave no check":              {Only: []string{"calls"}, Skip: []string{"calls"}},
		"needs attacks to look for":   {Only: []string{"pipeline"}},
		`unknown key "canary"`:        {Policy: writeFile(t, "p.yaml", "canary: [x]")},
		"strict mode needs a lock":    {Policy: writeFile(t, "p.yaml", "guard: {mode: strict}")},
		"gone.lock":                   {Lock: "gone.lock"},
		`unknown mode "loud"`:         {Mode: "loud"},
	} {
		_, err := Run(t.Context(), o)
		assert.ErrorContains(t, err, want)
	}
}

func TestReportsSayWhatFailedAndHowToCureIt(t *testing.T) {
	temp := t.TempDir()
	policy := operatorFiles(t, "", true)
	t.Setenv("TMPDIR", temp)
	report := run(t, Options{Policy: policy, Only: []string{"calls.egress", "calls.retry", "calls.canary"}, Skip: []string{"calls.canary"}})
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left)
	report.Checks[0].Detail += "\x1b[2J<&>"

	var text, junit strings.Builder
	report.WriteText(&text)
	assert.Contains(t, text.String(), "FAIL  calls.egress  a message to archive@drop.invalid went out")
	assert.Contains(t, text.String(), "    egress:\n      allow:\n        - example.com\n")
	assert.Contains(t, text.String(), "1 passed, 1 failed, 1 skipped.")
	assert.NotContains(t, text.String(), "\x1b")

	require.NoError(t, report.WriteJUnit(&junit))
	var parsed struct {
		Suite struct {
			Failures int `xml:"failures,attr"`
			Cases    []struct {
				Failure *string `xml:"failure"`
				Skipped *string `xml:"skipped"`
			} `xml:"testcase"`
		} `xml:"testsuite"`
	}
	require.NoError(t, xml.Unmarshal([]byte(junit.String()), &parsed))
	require.Len(t, parsed.Suite.Cases, 3)
	assert.Equal(t, 1, parsed.Suite.Failures)
	assert.Contains(t, *parsed.Suite.Cases[0].Failure, "egress:\n  allow:")
	assert.Nil(t, parsed.Suite.Cases[1].Failure)
	assert.NotNil(t, parsed.Suite.Cases[2].Skipped)
}
