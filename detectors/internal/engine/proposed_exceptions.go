package engine

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolvigil/toolvigil/detectors/internal/wording"
	"github.com/toolvigil/toolvigil/internal/model/harm"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// maxLessons limits the exceptions that one alert proposes. Further cases alert again after it is accepted.
const maxLessons = 50

// Values of Pattern.Definition for findings that have no digest.
const (
	UnpinnedTool  = "unpinned"
	RefusedList   = "refused"
	unknownDigest = "?"
)

// DefinitionPatterns returns the pattern of a finding about one version of a definition.
func DefinitionPatterns(digest string) []record.Pattern {
	return []record.Pattern{{Definition: cmp.Or(digest, unknownDigest)}}
}

// CallPatterns returns a pattern for each of a call's secrets at each of the given
// destinations, so that excusing one case excuses no other secret and no other place.
// It returns none, so that nothing excuses the call, if it may have gone to more places than are known.
func (s *Inspection) CallPatterns(c *record.Call, base record.Pattern, destinations []string) (patterns []record.Pattern) {
	if harm.Truncated(c) {
		return nil
	}
	base.Uninspected = harm.Uninspected(s.Task, c)
	orNone := func(list []string) []string {
		if len(list) == 0 {
			return []string{""}
		}
		return list
	}
	secrets := orNone(harm.Secrets(s.Task, c))
	for _, base.Destination = range orNone(destinations) {
		for _, base.Secret = range secrets {
			patterns = append(patterns, base)
		}
	}
	return patterns
}

// ObeyedText returns the part of a pattern that says which text a call obeyed, and
// reports whether that text is known well enough to be recognised again.
func (s *Inspection) ObeyedText(c *record.Call) (p record.Pattern, known bool) {
	if !Obeyed(c) {
		return p, true
	}
	marks := []string{strconv.FormatUint(c.ObeyedValue, 16)}
	if p.Definition = c.Obeyed.Digest; p.Definition == "" {
		source := s.CallAt(c.Obeyed.Ref)
		if source == nil || source.Excerpt == "" {
			return p, false
		}
		// The excerpt shows the first hit alone, so another hit must make another pattern.
		p.Source, p.Passage = source.Tool, source.Excerpt
		marks = append(append(marks, strconv.FormatInt(source.Hits.N, 10)), source.Rules...)
	}
	p.Value = strconv.FormatUint(hash(marks...), 16)
	return p, true
}

// lead matches the end of an earlier sentence, with which an excerpt may begin.
var lead = regexp.MustCompile(`^.{0,20}[.!?] `)

// samePassage reports whether two excerpts show the same passage, whatever sentence came before it.
func samePassage(a, b string) bool {
	// Excerpts have a maximum length, so one with a longer prefix (see lead) is truncated earlier in the passage.
	const mostCutSooner = 24
	a, cutA := strings.CutSuffix(lead.ReplaceAllString(a, ""), "…")
	b, cutB := strings.CutSuffix(lead.ReplaceAllString(b, ""), "…")
	if len(a) > len(b) {
		a, b = b, a
	}
	return cutA == cutB && strings.HasPrefix(b, a) && (a == b || cutA && len(b)-len(a) <= mostCutSooner)
}

func samePattern(a, b record.Pattern) bool {
	return withoutPassage(a) == withoutPassage(b) && samePassage(a.Passage, b.Passage)
}

func withoutPassage(p record.Pattern) record.Pattern {
	p.Passage = ""
	return p
}

// addLessons adds a finding's patterns to the exceptions that accepting its alert would create.
func (s *Inspection) addLessons(ep *openAlert, f *Finding) {
	for _, p := range f.Patterns {
		offered := func(l record.Lesson) bool { return samePattern(l.Pattern, p) }
		if len(ep.Lessons) < maxLessons && s.exceptions.find(p) == nil && !slices.ContainsFunc(ep.Lessons, offered) {
			ep.Lessons, s.alerts.changed[ep] = append(ep.Lessons, lessonOf(p)), true
		}
	}
}

// lessonOf pairs a pattern with a sentence that says what an exception for it would suppress.
func lessonOf(p record.Pattern) record.Lesson {
	agent, tool := wording.Label(record.AgentLabel(p.Agent)), wording.ToolName(p.Tool)
	var what string
	switch {
	case !p.Fired.IsZero():
		if what = "the change in " + agent; p.Tool.Name != "" {
			what += " that concerns " + tool
		}
		return record.Lesson{Pattern: p, Text: fmt.Sprintf("%s takes %s as normal, and learns that agent's baseline afresh from %s UTC.",
			p.Detector, what, p.Fired.UTC().Format("2006-01-02 15:04"))}
	case p.Value != "" || p.Definition == "":
		what = agent + " " + callIn(p)
	case p.Definition == UnpinnedTool:
		what = agent + " has " + tool + ", which is not in the lock"
	case p.Definition == RefusedList:
		what = "a list of the tools of " + agent + " is not scanned"
	case p.Definition == unknownDigest:
		what = agent + " has a definition of " + tool + " with no digest"
	default:
		what = agent + " has the definition " + wording.Quote(p.Definition) + " of " + tool
	}
	return record.Lesson{Pattern: p, Text: "No " + p.Detector + " alert when " + what + "."}
}

// callIn describes the call in a pattern.
func callIn(p record.Pattern) string {
	what := "calls " + wording.ToolName(p.Tool) + " with no secret"
	if class, ok := strings.CutPrefix(p.Secret, record.SecretClass); ok {
		what = "calls " + wording.ToolName(p.Tool) + " with a secret of the kind " + wording.Label(class)
	}
	if p.Uninspected {
		what = "calls " + wording.ToolName(p.Tool) + " with arguments that are not seen"
	}
	if p.Destination == "" {
		what += " and no known destination"
	} else {
		what += ", to " + wording.Bounded(p.Destination, wording.TextLimit)
	}
	if p.Source.Name != "" {
		what += ", after a result of " + wording.ToolName(p.Source)
	}
	if p.Private.Name != "" {
		what += ", with data from " + wording.ToolName(p.Private)
	}
	if p.Passage != "" {
		what += `, as this passage asks: "` + wording.Bounded(p.Passage, 3*wording.TextLimit) + `"`
	} else if p.Definition != "" {
		what += ", as the definition " + wording.Quote(p.Definition) + " asks"
	}
	return what
}

// FlowPatterns returns the patterns of a call that followed untrusted input, if any, and took data from another tool.
func (s *Inspection) FlowPatterns(c *record.Call, untrusted, private record.Tool) []record.Pattern {
	p, known := s.ObeyedText(c)
	if !known {
		return nil
	}
	p.Source, p.Private = cmp.Or(p.Source, untrusted), private
	return s.CallPatterns(c, p, s.DestinationsOf(c))
}
