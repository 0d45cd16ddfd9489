package catalogue

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Status says what became of a tool or a server since it was approved.
type Status string

// The statuses.
const (
	Added   Status = "added"
	Changed Status = "changed"
	Removed Status = "removed"
)

// Drift is one tool that is not as approved. With an empty tool name it is
// about the server itself: its instructions, or where it is.
type Drift struct {
	record.Tool
	Status   Status          `json:"status"`
	Severity record.Severity `json:"severity"`
	// Digest is empty for what was removed, and PinnedDigest for what was added.
	Digest       string       `json:"digest"`
	PinnedDigest string       `json:"pinned_digest"`
	Changes      []Difference `json:"changes"`
}

// DiffServer lists all that differs between an approved server and the one that
// was seen, gravest first. Either may be nil. Use Inherit first, so that what
// was not seen is not taken for removed.
func DiffServer(name string, approved, seen *Server) []Drift {
	var drifts []Drift
	report := func(tool string, status Status, pinned, digest string, changes []Difference) {
		if len(changes) > 0 {
			drifts = append(drifts, Drift{record.Tool{Server: name, Name: tool}, status, changes[0].Severity, digest, pinned, changes})
		}
	}
	d, status := &differ{}, Changed
	switch {
	case seen == nil:
		d.add(KindServerRemoved, "", "server removed, with its "+english.Plural(len(approved.Tools), "tool", ""))
		report("", Removed, approved.Digest, "", d.found)
		return drifts
	case approved == nil:
		d.add(KindServerAdded, "", "the server is not in the lock")
		approved, status = &Server{}, Added
	default:
		d.origin(approved.Origin, seen.Origin)
		if old, now := approved.Identity.Name, seen.Identity.Name; old != "" {
			d.value(KindOrigin, "identity.name", "the server's own name", old, now)
		}
	}
	d.instructions(approved.Instructions, seen.Instructions)
	report("", status, approved.Digest, seen.Digest, d.ranked())

	for _, tool := range keys(approved.Tools, seen.Tools) {
		switch old, now := approved.Tools[tool], seen.Tools[tool]; {
		case old == nil:
			report(tool, Added, "", now.Digest, Diff(nil, now.Definition))
		case now == nil:
			removal := &differ{}
			removal.add(KindToolRemoved, "", "tool removed")
			report(tool, Removed, old.Digest, "", removal.found)
		case old.Digest != now.Digest:
			report(tool, Changed, old.Digest, now.Digest, Diff(old.Definition, now.Definition))
		}
	}
	SortDrifts(drifts)
	return drifts
}

// SortDrifts puts the gravest first, and among equals those with more changes.
func SortDrifts(drifts []Drift) {
	slices.SortStableFunc(drifts, func(a, b Drift) int {
		return cmp.Or(byConsequence(a.Changes[0], b.Changes[0]), len(b.Changes)-len(a.Changes))
	})
}

// Inherit copies from approved the fields that the source of list could not supply. A saved list has no command,
// and often no initialize result or only its instructions.
func (s *Server) Inherit(approved *Server, list *List) {
	if approved == nil {
		return
	}
	if s.Command == nil && s.URL == "" {
		s.Command, s.URL, s.Identity = approved.Command, approved.URL, cmp.Or(s.Identity, approved.Identity)
	}
	s.Artifact = cmp.Or(s.Artifact, approved.Artifact)
	if list.Instructions == nil {
		s.Instructions, s.Identity = approved.Instructions, cmp.Or(s.Identity, approved.Identity)
	}
	s.Digest = s.toolsetDigest()
}

// origin reports a change of command, URL or artifact, but only where the lock recorded one.
func (d *differ) origin(old, now Origin) {
	where := func(o Origin) string { return strings.TrimSpace(o.URL + " " + strings.Join(o.Command, " ")) }
	if where(old) != "" && !old.SamePlace(now) {
		path := "command"
		if now.URL != "" {
			path = "url"
		}
		d.add(KindOrigin, path, path+" changed", wordDiff(where(old), where(now)))
	}
	if old.Artifact != "" {
		d.value(KindOrigin, "artifact", "artifact digest", old.Artifact, now.Artifact)
	}
}

func (d *differ) instructions(old, now string) {
	const path = "instructions"
	if old == now {
		return
	}
	findings := func(text string) []scan.Finding {
		_, found := scan.Definitions(scan.Catalogue{Instructions: map[string]string{"": text}})
		return found[""]
	}
	d.prose(path, path, old, now)
	d.flagged(findings(old), findings(now))
	d.content(map[string]any{path: old}, map[string]any{path: now})
}
