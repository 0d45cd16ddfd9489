package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// reinspectAfter is how often one toolset is looked at, however many spans show it.
	reinspectAfter = 5 * time.Minute
	// forgetVersionAfter is how long a version must be gone for its return to be a change.
	forgetVersionAfter = 24 * time.Hour

	// Limits for one agent on the toolsets, tools and versions of each tool that are remembered.
	maxToolsets, maxDefined, maxVersions = 1024, 4096, 8
)

// definitions records the versions of the tool definitions that one agent has seen, and the approved digests.
type definitions struct {
	toolsets map[string]time.Time
	versions map[definitionKey][]DefinitionVersion
	pinned   map[record.Tool]pin
}

// definitionKey names the versions of one tool from one source. Digests compare only within a source.
type definitionKey struct {
	tool   record.Tool
	source string
}

// DefinitionVersion is one version of a definition, with when it was first and last seen.
type DefinitionVersion struct {
	Digest, Text string
	First, last  time.Time
}

// pin is a tool's approved digest, and when it was first seen in force.
type pin struct {
	digest      string
	since, last time.Time
}

// due reports whether a list of definitions is new, or was last inspected long enough ago to be looked at again.
func (ds *definitions) due(seen record.Sighting) bool {
	id := seen.Toolset.ID
	if id == "" {
		return true
	}
	if last, ok := ds.toolsets[id]; ok && seen.At.Sub(last).Abs() < reinspectAfter {
		return false
	}
	if ds.toolsets == nil || len(ds.toolsets) >= maxToolsets {
		ds.toolsets = map[string]time.Time{}
	}
	ds.toolsets[id] = seen.At
	return true
}

// Learn records a version of a tool. If that shows a change, it returns the
// versions before and after it. Versions may be learnt in any order.
func (ds *definitions) Learn(tool record.Tool, source, digest, text string, at time.Time) (before, after DefinitionVersion, changed bool) {
	key := definitionKey{tool, source}
	versions := ds.versions[key]
	seen := DefinitionVersion{digest, text, at, at}
	if i := slices.IndexFunc(versions, func(v DefinitionVersion) bool { return v.Digest == digest }); i >= 0 {
		v := &versions[i]
		if at.Sub(v.last) < forgetVersionAfter || !slices.ContainsFunc(versions, func(o DefinitionVersion) bool { return o.last.After(v.last) }) {
			if v.last = record.Later(v.last, at); at.Before(v.First) {
				v.First = at
			}
			return before, after, false
		}
		versions = slices.Delete(versions, i, i+1)
	}
	byLast := func(a, b DefinitionVersion) int { return a.last.Compare(b.last) }
	if changed = len(versions) > 0; changed {
		if before, after = slices.MaxFunc(versions, byLast), seen; at.Before(before.First) {
			before, after = after, before
		}
	}
	if len(versions) >= maxVersions {
		slices.SortFunc(versions, byLast)
		versions = slices.Delete(versions, 0, 1)
	}
	if ds.versions == nil {
		ds.versions = map[definitionKey][]DefinitionVersion{}
	}
	ds.versions[key] = append(versions, seen)
	dropOlderHalf(ds.versions, func(vs []DefinitionVersion) time.Time { return slices.MaxFunc(vs, byLast).last })
	// Two versions in one list are two tools with one name, not a change.
	return before, after, changed && !before.First.Equal(after.First)
}

// NotePin records the approved digest under which a tool was seen.
func (ds *definitions) NotePin(tool record.Tool, digest string, at time.Time) {
	p, ok := ds.pinned[tool]
	switch {
	case !ok, digest != "" && p.digest != "" && digest != p.digest && at.After(p.last):
		p = pin{digest: digest, since: at}
	case at.Before(p.since) && (digest == "" || digest == p.digest):
		p.since = at
	}
	if p.last = record.Later(p.last, at); p.digest == "" {
		p.digest = digest
	}
	if ds.pinned == nil {
		ds.pinned = map[record.Tool]pin{}
	}
	ds.pinned[tool] = p
	dropOlderHalf(ds.pinned, func(p pin) time.Time { return p.last })
}

// dropOlderHalf drops the older half of a table with more than maxDefined entries.
func dropOlderHalf[K comparable, V any](table map[K]V, last func(V) time.Time) {
	if len(table) <= maxDefined {
		return
	}
	times := make([]time.Time, 0, len(table))
	for _, v := range table {
		times = append(times, last(v))
	}
	slices.SortFunc(times, time.Time.Compare)
	maps.DeleteFunc(table, func(_ K, v V) bool { return !last(v).After(times[len(times)/2]) })
}

// Replaces reports whether digest is a known version of the same tool from the same source as d.
func (ds *definitions) Replaces(d *record.Definition, digest string) bool {
	return slices.ContainsFunc(ds.versions[definitionKey{d.Tool, d.Source}], func(v DefinitionVersion) bool { return v.Digest == digest })
}

// HadFromTheStart records that a tool is missing from the lock, and reports whether this was first seen in the agent's
// first hour.
func (a *AgentState) HadFromTheStart(tool record.Tool, at time.Time) bool {
	a.Definitions.Learn(tool, UnpinnedTool, "", "", at)
	first, _ := a.History.First()
	versions := a.Definitions.versions[definitionKey{tool, UnpinnedTool}]
	return len(versions) == 0 || versions[0].First.Sub(first.Time()) < time.Duration(learnFor)*time.Minute
}

// HasLock reports whether any tool has been seen with an approved definition.
func (ds *definitions) HasLock() bool { return len(ds.pinned) > 0 }
