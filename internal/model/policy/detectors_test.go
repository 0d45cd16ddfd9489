package policy

import (
	"strings"
	"testing"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestDetectorSettingsGoFromToolToFleet(t *testing.T) {
	p, err := Parse("p.yaml", []byte(`
detectors: {share_shift: {enabled: false, min_ratio: 2, min_tasks: 9}}
agents: {support: {detectors: {share_shift: {enabled: true, min_ratio: 3}}}}
tools: {docs/*: {detectors: {share_shift: {min_ratio: 4, severity: info}}}}
`))
	if err != nil {
		t.Fatal(err)
	}
	d := p.Detector("share_shift", "support", record.Tool{Server: "docs", Name: "read"})
	if d.Off() || d.MinRatio != 4 || d.MinTasks != 9 || d.Severity != "info" {
		t.Errorf("%+v", d)
	}
	if d := p.Detector("share_shift", "billing", record.Tool{}); !d.Off() || d.MinRatio != 2 {
		t.Errorf("%+v", d)
	}
}

func TestBadDetectorSettings(t *testing.T) {
	for text, want := range map[string]string{
		"detectors:\n  sanitizer_signal: {}":          `p.yaml:2: unknown detector "sanitizer_signal" (did you mean "sanitiser_signal"?)`,
		"detectors: {canary: {severity: page}}":       "use info, warning or critical",
		"detectors: {token_cost: {min_ratio: 0.5}}":   "must be above 1",
		"detectors: {token_cost: {min_ratio: .nan}}":  "must be above 1",
		"egress: {allow: ['https://example.com/v1']}": "without a scheme or path",
		"egress: {allow: ['*example.com']}":           "wildcard in the wrong place",
		"egress: {allow: ['*']}":                      "every destination",
	} {
		if _, err := Parse("p.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestEgressAllows(t *testing.T) {
	e := Egress{Allow: []Destination{"Corp.example", "*.cloud.example", "ann@mail.example", "*@team.example"}}
	for destination, want := range map[string]bool{
		"corp.example": true, "CORP.example.": true, "bob@corp.example": true, "api.corp.example": false,
		"evilcorp.example": false, "corp.example.evil.example": false, "corp.example@evil.example": false,
		"a.b.cloud.example": true, "cloud.example": false, "evilcloud.example": false,
		"ann@mail.example": true, "bob@mail.example": false, "mail.example": false,
		"bob@team.example": true, "team.example": false,
	} {
		if got := e.Allows(destination); got != want {
			t.Errorf("%s: got %t", destination, got)
		}
	}
}

func TestAnEmptyAllowListAllowsNothing(t *testing.T) {
	for text, restricts := range map[string]bool{
		"": false, "egress:": false, "egress: {}": false,
		"egress: {allow: []}": true, "egress:\n  allow:\n    # - example.com\n": true, "egress: {allow: [a.example]}": true,
	} {
		if e := parse(t, text).Egress; e.Restricts() != restricts || e.Allows("example.com") {
			t.Errorf("%q: got %#v", text, e)
		}
	}
	if parse(t, "guard:\n  allow:\n    # - read\n").Guard.Offers(record.Tool{Name: "read"}, "") {
		t.Error("a guard with an empty allow-list offers a tool")
	}
}
