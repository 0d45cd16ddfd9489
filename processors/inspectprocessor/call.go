package inspectprocessor

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/identifier"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// part is a call's arguments, result or error, read once.
type part struct {
	*document.Document
	secrets []sensitive.Match
	// data holds personal data, and own the matches of the operator's classes.
	data, own []sensitive.Match
}

func (s *settings) read(text string) part {
	doc := document.Read(text)
	return part{doc, s.secrets(doc.Text), sensitive.Personal(doc.Text), find(s.classes, doc.Text)}
}

func (p part) classes(into []string) []string {
	for _, matches := range [...][]sensitive.Match{p.secrets, p.own, p.data} {
		for _, m := range matches {
			into = appendNew(into, m.Class)
		}
	}
	return into
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// knownSecrets returns the secret values in a call's parts. One that is recognised by its key in one place may
// appear without a key in another, as when an error repeats a password.
func knownSecrets(parts []part) (known []string) {
	const most, shortest = 64, 6
	for _, p := range parts {
		for _, m := range p.secrets {
			if len(known) < most && m.End-m.Start >= shortest {
				known = appendNew(known, p.Text[m.Start:m.End])
			}
		}
	}
	return known
}

// hidden returns the ranges to mask before any of the part is stored: its secrets, and occurrences of the known
// ones.
func (p part) hidden(known []string) []sensitive.Match {
	if len(known) == 0 {
		return p.secrets
	}
	return sensitive.Merge(p.secrets, sensitive.Occurrences(p.Text, known))
}

func (in *inspector) inspectCall(set *settings, s *record.Span, c content) {
	var parts []part
	for _, text := range [...]*string{c.arguments, c.result, c.failure} {
		if text != nil {
			parts = append(parts, set.read(*text))
		}
	}
	known := knownSecrets(parts)
	// Only Reason is masked with the known secrets. If names were, a result could hide its tool's name by labelling
	// it a password.
	s.Reason = set.mask(s.Reason, known)
	if c.arguments != nil {
		in.inspectArguments(set, s, parts[0], known)
		parts = parts[1:]
	} else if in.key != nil {
		s.Prints.Arguments = in.argumentPrints(s.Tool, set.read(""))
	}
	if len(parts) > 0 {
		in.inspectReturn(s, parts, known)
	}
}

func (in *inspector) inspectArguments(set *settings, s *record.Span, p part, known []string) {
	hidden := p.hidden(known)
	s.ArgumentClasses = p.classes(nil)
	call := identifier.Call{Tool: s.Tool.Name, Can: set.policy.Capabilities(s.Tool), Args: p.Document, Secrets: hidden}
	for _, to := range call.Destinations() {
		s.Destinations = appendNew(s.Destinations, to)
	}
	// A guard's reason may quote an address that the call only mentioned.
	s.Reason = withoutEmails(s.Reason, s.Destinations)
	if set.audits(s.Tool) {
		s.Arguments = auditCopy(p, hidden)
	}
	if in.key != nil {
		s.Prints.Arguments = in.argumentPrints(s.Tool, p)
		s.Prints.SecretsSent = in.secretPrints(p)
	}
}

func (in *inspector) inspectReturn(s *record.Span, parts []part, known []string) {
	var hits []scan.Finding
	for _, p := range parts {
		s.ReturnClasses = p.classes(s.ReturnClasses)
		for _, f := range scan.Return(p.Document, p.hidden(known)) {
			if f.Flags {
				hits = append(hits, f)
			}
		}
	}
	if !s.Hits.Known {
		s.Hits = record.Known(int64(len(hits)))
	}
	if len(s.Rules) == 0 && s.Hits.N > 0 {
		for _, f := range hits {
			s.Rules = appendNew(s.Rules, f.Rule)
		}
	}
	// Keep an excerpt even if the reporter's own sanitiser counted no hits: it is the evidence if a later call obeys
	// the text.
	if len(hits) > 0 && s.Excerpt == "" {
		s.Excerpt = strings.Clone(hits[0].Excerpt)
	}
	if in.key != nil {
		s.Prints.Bait = in.baitPrints(hits)
		s.Prints.Returned = in.returnedPrints(parts)
		s.Prints.SecretsReturned = in.secretPrints(parts...)
	}
}
