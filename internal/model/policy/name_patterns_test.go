package policy

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

var exportAll, search = record.Tool{Server: "crm", Name: "export_all"}, record.Tool{Server: "docs", Name: "search"}

func TestANameMatchesHoweverItIsWritten(t *testing.T) {
	for _, written := range []string{
		"export_*", "crm/export_*", "'*_all'", "'*/export_all'", "c?m/export_al[k-m]", "crm/*", "export_all,",
		"export_all;", `"export_all,"`, "dump_ledger  export_all", "crm/dump crm/export_all", "dump_ledger\texport_all",
		"dump, export_all", "dump|export_all", `" export_all "`, `"'export_all'"`, `export_all"`, "export_all]",
		"export_all()", "crm / export_all",
		"export_all.", "dump，export_all",
	} {
		p := parse(t, "canaries:\n  - "+written+"\ntools:\n  "+written+": {capabilities: [write]}")
		assert.True(t, p.IsCanary(exportAll), written)
		assert.False(t, p.IsCanary(search), written)
		assert.Equal(t, record.Declared|record.Write, p.Capabilities(exportAll), written)
		assert.Zero(t, p.Capabilities(search), written)
	}
	assert.True(t, parse(t, "canaries:\n  - Export customers, all of them,").IsCanary(record.Tool{Name: "Export customers, all of them"}))
}

func TestCanaryPatternsWhereNoServerIsKnown(t *testing.T) {
	p := parse(t, "canaries: [crm/export_*, decoys/*, dump]")
	assert.True(t, p.IsCanary(record.Tool{Name: "export_all"}))
	assert.False(t, p.IsCanary(record.Tool{Name: "search"}), "decoys/* must not cover every tool")
	assert.False(t, p.IsCanary(record.Tool{Server: "decoys"}))
	assert.Equal(t, []string{"dump"}, p.CanaryNames())
}

func TestTheMostSpecificPatternWins(t *testing.T) {
	p := parse(t, `tools: {"*": {}, crm/*: {}, export_*: {}, crm/export_*: {}, "export_all,": {}, docs/*: {}, crm/export_all: {}}`)
	assert.Equal(t, []string{"export_all,", "crm/export_*", "export_*", "crm/*", "*"}, p.LooseKeys(exportAll))
	assert.Equal(t, []string{"*"}, p.LooseKeys(record.Tool{Server: "evil", Name: "crm/export_all"}))
}

func TestAgentsTakePatterns(t *testing.T) {
	p := parse(t, `agents: {support-*: {team: helpdesk, detectors: {egress: {enabled: false}}},
  support-eu: {team: europe}, "a, b ": {team: both}}`)
	for agent, team := range map[string]string{"support-us": "helpdesk", "support-eu": "europe", "a": "both", "b": "both", "billing": ""} {
		assert.Equal(t, team, p.Team(agent), agent)
	}
	assert.True(t, p.Detector("egress", "support-eu", record.Tool{}).Off())
	assert.False(t, p.Detector("egress", "billing", record.Tool{}).Off())
}

func TestEveryListOfNamesIsTidied(t *testing.T) {
	p := parse(t, `
attributes: {user: ["app.user, app.login "]}
guard:
  allow:
    - read, write,
egress:
  allow:
    - a.example, .b.example,
    - "@c.example"
    - d.example:8443
`)
	assert.Equal(t, []string{"app.user", "app.login"}, p.Attributes.User)
	assert.Equal(t, ToolKeys{"read", "write"}, p.Guard.Allow)
	for destination, want := range map[string]bool{
		"a.example": true, "x.b.example": true, "ann@c.example": true, "d.example": true,
		"evilb.example": false, "c.example": false, "x.d.example": false,
	} {
		assert.Equal(t, want, p.Egress.Allows(destination), destination)
	}
}

func TestWhatCouldNeverMatchIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"canaries:\n  - export_.*":              `p.yaml:2: "export_.*" would never match`,
		"canaries:\n  - export_{all,users}":     "p.yaml:2: ",
		"canaries:\n  - export_[a":              "p.yaml:2: ",
		"canaries:\n  - '*'":                    "p.yaml:2: this would make every tool a canary",
		"canaries:\n  - crm/":                   "write crm/NAME or crm/*",
		"canaries:\n  - ' '":                    `p.yaml:2: "canaries" has an empty item`,
		"canaries:\n  - a\n    - b":             `p.yaml:2: "a - b" runs over several lines`,
		"canaries: [a\n  b]":                    `p.yaml:1: "a b" runs over several lines`,
		"tools:\n  ^export: {}":                 "p.yaml:2: ",
		"tools:\n  crm/: {}":                    "p.yaml:2: ",
		"agents:\n  support-.*: {}":             "p.yaml:2: ",
		"attributes:\n  user: [app.*]":          "p.yaml:2: ",
		"canaries:\n  - export_\\d+":            "p.yaml:2: ",
		"canaries:\n  - export.*$":              "p.yaml:2: ",
		"guard:\n  flows:\n    - to: [mail/.*]": "p.yaml:3: ",
	} {
		_, err := Parse("p.yaml", []byte(text))
		require.ErrorContains(t, err, want, "%q", text)
	}
}

func TestZeroMeansNone(t *testing.T) {
	for _, setting := range []string{"max_per_day: 0", "for: 0s"} {
		_, perDay := parse(t, "containment: {detectors: [canary], "+setting+"}").Containment.Limits()
		assert.Zero(t, perDay, setting)
	}
	p := parse(t, "tools: {a: {max_return_tokens: 0}, b: {max_return_tokens: }}")
	assert.Equal(t, new(uint32(0)), p.Tools["a"].ReturnCeiling)
	assert.Nil(t, p.Tools["b"].ReturnCeiling)
}

func TestAnOddNameThatCanMatchLoadsWithAWarning(t *testing.T) {
	for _, name := range []string{"dump wipe", "Export all_users", "GET /admin/", `CORP\svc`, "price$"} {
		p := parse(t, "canaries:\n  - "+name)
		assert.Equal(t, Canaries{name}, p.Canaries)
		assert.True(t, p.IsCanary(record.Tool{Name: name}), name)
		require.Len(t, p.warnings, 1, name)
		assert.Contains(t, p.warnings[0], "2: "+strconv.Quote(name)+" is taken as one name")
		assert.Empty(t, parse(t, "canaries:\n  - "+strconv.Quote(name)).warnings, name)
	}
	assert.Equal(t, "ops", parse(t, `agents: {HOST$: {team: ops}}`).Team("HOST$"))
	p := parse(t, "canaries:\n  - a, b\n  - a_b c_d\nagents: {Research Agent: {team: R and D}}\nattributes: {user: ['ids[]']}")
	assert.Equal(t, Canaries{"a", "b", "a_b", "c_d"}, p.Canaries)
	assert.Equal(t, []string{"ids[]"}, p.Attributes.User)
	assert.Empty(t, p.warnings)
}
