package policy

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// DetectorName names a detector.
type DetectorName string

// Validate rejects an unknown name.
func (n DetectorName) Validate() error {
	if !slices.Contains(detector.Names(), string(n)) {
		return unknown("detector", string(n), detector.Names())
	}
	return nil
}

// Detectors holds settings by detector name.
type Detectors map[DetectorName]Detector

// Detector holds the settings of one detector. A zero field is not set.
type Detector struct {
	Enabled  *bool    `yaml:"enabled" doc:"False switches the detector off."`
	Severity Severity `yaml:"severity" doc:"Gives every alert of the detector this severity: info, warning or critical."`
	MinRatio Ratio    `yaml:"min_ratio" doc:"The smallest change worth an alert, as a multiple of the baseline. Only for detectors that compare with a baseline."`
	MinTasks uint32   `yaml:"min_tasks" doc:"The fewest tasks that must show a change. Only for detectors that compare with a baseline."`
}

// Off reports whether the detector is switched off.
func (d Detector) Off() bool { return d.Enabled != nil && !*d.Enabled }

// Or fills the fields that are not set from a less specific entry.
func (d Detector) Or(general Detector) Detector {
	if d.Enabled == nil {
		d.Enabled = general.Enabled
	}
	if d.Severity == "" {
		d.Severity = general.Severity
	}
	if d.MinRatio == 0 {
		d.MinRatio = general.MinRatio
	}
	if d.MinTasks == 0 {
		d.MinTasks = general.MinTasks
	}
	return d
}

// Detector returns a detector's settings for one agent and tool. Each comes
// from the tool's entries if it is set there, then the agent's, then the fleet's.
func (p *Policy) Detector(name DetectorName, agent string, tool record.Tool) Detector {
	var d Detector
	if tool.Name != "" {
		for _, t := range p.ToolSettings(tool) {
			d = d.Or(t.Detectors[name])
		}
	}
	for _, a := range p.agentSettings(agent) {
		d = d.Or(a.Detectors[name])
	}
	return d.Or(p.Detectors[name])
}

// Severity is the policy's spelling of a record.Severity.
type Severity record.Severity

// Validate rejects an unknown severity.
func (s Severity) Validate() error {
	_, err := record.ParseSeverity(string(s))
	return err
}

// Ratio is a multiple of a baseline.
type Ratio float64

// Validate rejects a ratio that is no change at all.
func (r Ratio) Validate() error {
	if r > 1 {
		return nil
	}
	return fmt.Errorf("a ratio must be above 1, not %v: 2 means twice the baseline", float64(r))
}

// Egress says where tools may send data.
type Egress struct {
	Allow []Destination `yaml:"allow" doc:"Allowed hosts and recipients: example.com (that host, and addresses at it), *.example.com (everything below it), or ann@example.com. An empty list allows none."`
}

// Restricts reports whether there is an allow-list. An empty one allows nothing.
func (e Egress) Restricts() bool { return e.Allow != nil }

// Allows reports whether a host or recipient is on the allow-list.
func (e Egress) Allows(destination string) bool {
	return slices.ContainsFunc(e.Allow, func(d Destination) bool { return d.matches(destination) })
}

// Destination is an entry of the egress allow-list.
type Destination string

// Validate rejects an entry that could never match, or would match look-alikes.
func (d Destination) Validate() error {
	rest := strings.TrimPrefix(strings.TrimPrefix(string(d), "*@"), "*.")
	switch {
	case d == "*":
		return errors.New(`"*" would allow every destination: remove the allow key, or switch the egress detector off`)
	case rest == "", strings.ContainsAny(rest, "/ \t"):
		return fmt.Errorf("%q is not a host or recipient: write example.com, without a scheme or path", string(d))
	case strings.Contains(rest, "*"):
		return fmt.Errorf("%q has a wildcard in the wrong place: write *.example.com or *@example.com", string(d))
	}
	return nil
}

func (d Destination) matches(destination string) bool {
	pattern := strings.TrimSuffix(strings.ToLower(string(d)), ".")
	if strings.HasPrefix(pattern, ".") || strings.HasPrefix(pattern, "@") {
		pattern = "*" + pattern // Other programs' allow-lists spell a wildcard so.
	}
	if host, port, err := net.SplitHostPort(pattern); err == nil && strings.Trim(port, "0123456789") == "" && pattern != destination {
		pattern = host // Destinations are kept without their ports.
	}
	destination = strings.TrimSuffix(strings.ToLower(destination), ".")
	at := strings.LastIndexByte(destination, '@')
	if domain, ok := strings.CutPrefix(pattern, "*@"); ok {
		if at < 0 {
			return false
		}
		pattern = domain
	}
	host := destination[at+1:]
	if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
		return strings.HasSuffix(host, suffix)
	}
	return pattern == destination || pattern == host
}
