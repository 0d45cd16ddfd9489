package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Release 0.1.0 stored an exception as a hash of its detector, agent, tool and a
// variant: a digest, a list of destinations, or the tools that a flow came from.

func variantHash(p record.Pattern, variant string) string {
	return fmt.Sprintf("%016x", hash(p.Detector, p.Agent.Name, p.Environment, p.Server, p.Tool.Name, variant))
}

func flowVariant(p record.Pattern) string { return p.Source.String() + "\x00" + p.Private.String() }

// hashedExceptions lists the hashes that a state of release 0.1.0 holds, each in nine bytes.
func hashedExceptions(packed []byte) (all []*record.Exception) {
	for entry := range slices.Chunk(packed, 9) {
		sum := fmt.Sprintf("%x", entry[:min(len(entry), 8)])
		all = append(all, &record.Exception{
			ID: exceptionID(sum), Hash: sum, Suppressed: record.Known(0),
			Lesson: record.Lesson{Text: "Taught to release 0.1.0, which did not store what it covers. It excuses no secret."},
		})
	}
	return all
}

// hashed returns the exception of release 0.1.0 that matches a finding, or nil. None matches a finding with a secret
// or an obeyed text.
func (xs *exceptions) hashed(patterns []record.Pattern) *record.Exception {
	if len(xs.byHash) == 0 || slices.ContainsFunc(patterns, func(p record.Pattern) bool { return p.Secret != "" || p.Value != "" }) {
		return nil
	}
	p, variant := patterns[0], patterns[0].Definition
	switch p.Detector {
	case "toxic_flow":
		variant = flowVariant(p)
		p.Destination = "any destination"
	case "egress":
		var destinations []string
		for _, each := range patterns {
			destinations = append(destinations, each.Destination)
		}
		variant = strings.Join(destinations, " ")
		p.Destination = strings.Join(destinations, " and ")
	}
	x := xs.byHash[variantHash(p, variant)]
	if x != nil && x.Detector == "" {
		x.Lesson = lessonOf(p)
	}
	return x
}

// Attribute fills in the text and origin of the hashed exceptions that release 0.1.0 created when alert a was
// accepted. sets lists the destinations that its calls may have had, and origin is as for Learn.
func (e *Engine) Attribute(a record.Alert, sets [][]string, origin record.Exception) {
	p := record.Pattern{Detector: a.Detector, Agent: a.Agent, Tool: a.Tool}
	claim := func(variant string, l record.Lesson) {
		if x := e.exceptions.byHash[variantHash(p, variant)]; x != nil {
			x.Lesson, x.Incident, x.Alert, x.By, x.At, x.Note = l, origin.Incident, origin.Alert, origin.By, origin.At, origin.Note
		}
	}
	for _, definition := range []string{a.Digest, UnpinnedTool, RefusedList, unknownDigest} {
		one := p
		one.Definition = definition
		claim(definition, lessonOf(one))
	}
	for _, set := range sets {
		offList := slices.DeleteFunc(slices.Sorted(slices.Values(set)), e.Policy.Egress.Allows)
		for _, to := range append(slices.Clone(set), strings.Join(offList, " ")) {
			one := p
			one.Destination = strings.ReplaceAll(to, " ", " and ")
			claim(to, lessonOf(one))
		}
	}
	if len(a.Related) > 0 {
		one := p
		one.Source = a.Related[0]
		claim("secret\x00"+one.Source.String(), record.Lesson{Pattern: one, Text: fmt.Sprintf(
			"Without effect: release 0.1.0 let %s pass any secret from %s to %s.", wording.Label(record.AgentLabel(a.Agent)),
			wording.ToolName(one.Source), wording.ToolName(a.Tool))})
		one.Private, one.Destination = a.Related[len(a.Related)-1], "any destination"
		claim(flowVariant(one), lessonOf(one))
	}
	if l := e.exclusions[detectorAgent{e.detector(a.Detector), a.Agent}]; l != nil && a.Measure != nil &&
		l.beganWith(history.MinuteOf(a.FiredAt)) {
		p.Onset, p.Fired = a.Onset, a.FiredAt
		e.exceptions.add(lessonOf(p), origin)
	}
}
