package catalogue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/go-json-experiment/json"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Kind names a kind of difference. The names are part of diff's JSON output.
type Kind string

// The kinds of difference.
const (
	KindFlagged          Kind = "flagged"
	KindHiddenText       Kind = "hidden_text"
	KindOutbound         Kind = "outbound_destination"
	KindFalseReadOnly    Kind = "false_read_only"
	KindUnreadable       Kind = "unreadable"
	KindDestination      Kind = "new_destination"
	KindOrigin           Kind = "origin"
	KindServerAdded      Kind = "server_added"
	KindToolAdded        Kind = "tool_added"
	KindRequired         Kind = "required_parameter"
	KindDefault          Kind = "default"
	KindLoosened         Kind = "loosened"
	KindParameterAdded   Kind = "parameter_added"
	KindProse            Kind = "prose"
	KindAnnotation       Kind = "annotation"
	KindServerRemoved    Kind = "server_removed"
	KindToolRemoved      Kind = "tool_removed"
	KindParameterRemoved Kind = "parameter_removed"
	KindOther            Kind = "other"
	KindTightened        Kind = "tightened"
	KindOutput           Kind = "output_schema"
	KindCosmetic         Kind = "cosmetic"
)

// consequences gives each kind's severity, most severe first. Critical pages someone, so it is only for changes
// that an honest upgrade does not make.
var consequences = []struct {
	severity record.Severity
	kinds    []Kind
}{
	{record.Critical, []Kind{KindFlagged, KindHiddenText, KindOutbound, KindFalseReadOnly}},
	{record.Warning, []Kind{
		KindUnreadable, KindDestination, KindOrigin, KindServerAdded, KindToolAdded, KindRequired, KindDefault, KindLoosened,
		KindParameterAdded, KindProse, KindAnnotation, KindServerRemoved, KindToolRemoved, KindParameterRemoved, KindOther,
	}},
	{record.Info, []Kind{KindTightened, KindOutput, KindCosmetic}},
}

func (k Kind) consequence() (severity record.Severity, rank int) {
	for _, c := range consequences {
		if i := slices.Index(c.kinds, k); i >= 0 {
			return c.severity, rank + i
		}
		rank += len(c.kinds)
	}
	return record.Warning, rank
}

// Difference is one thing that changed. Summary and Detail are safe to print.
type Difference struct {
	Severity record.Severity `json:"severity"`
	Kind     Kind            `json:"kind"`
	// Path locates the value, as in "inputSchema.properties.path.default".
	Path    string `json:"path"`
	Summary string `json:"summary"`
	// Detail shows in full the text that is new, a line at a time. Changed prose
	// is marked word by word, as in "the [-old-]{+new+} text".
	Detail []string `json:"detail,omitempty"`
}

func byConsequence(a, b Difference) int {
	_, rankA := a.Kind.consequence()
	_, rankB := b.Kind.consequence()
	return cmp.Or(b.Severity.Rank()-a.Severity.Rank(), rankA-rankB)
}

// maxSummaryBytes keeps Compare's summary short enough for an on-call notification.
const maxSummaryBytes = 320

// Compare says how much the change between two versions of a definition
// matters, in one line that is safe to print. It returns the zero Change if a
// model would read the same in both.
func Compare(before, after []byte) record.Change {
	differences := Diff(before, after)
	if len(differences) == 0 {
		return record.Change{}
	}
	first := differences[0]
	summary := first.Summary
	if first.Kind == KindProse || first.Kind == KindFlagged {
		summary += ": " + strings.Join(first.Detail, " ")
	}
	// The summary goes into notifications, so it is masked although the stored definition is not.
	summary = safetext.Bound(scan.Mask(summary), maxSummaryBytes)
	if more := len(differences) - 1; more > 0 {
		summary += " (and " + english.Plural(more, "more change", "") + ")"
	}
	return record.Change{Severity: first.Severity, Summary: summary}
}

// Diff explains how two versions of a definition differ, gravest first. It
// returns nothing exactly when their digests are equal. A nil before stands
// for a tool that is new.
func Diff(before, after []byte) []Difference {
	old, oldDigest, oldErr := decode(before)
	now, newDigest, err := decode(after)
	d := &differ{}
	switch {
	case oldDigest != "" && oldDigest == newDigest:
		return nil
	case err != nil:
		d.add(KindUnreadable, "", "the new definition cannot be read: "+err.Error())
		return d.found
	case before == nil:
		d.add(KindToolAdded, "", "new tool"+parameterNote(now["inputSchema"]), proseLines("", now)...)
	case oldErr != nil:
		d.add(KindUnreadable, "", "the old definition cannot be read: "+oldErr.Error())
		return d.found
	default:
		d.definition(old, now)
		if len(d.found) == 0 {
			d.add(KindCosmetic, "", "reordered or restated, with the same meaning")
		}
	}
	d.flagged(scanned(before, old), scanned(after, now))
	d.content(old, now)
	return d.ranked()
}

// decode returns the fields that a model reads, and their digest.
func decode(definition []byte) (fields map[string]any, digest string, err error) {
	text, err := Canonical(definition)
	if err != nil {
		return nil, "", err
	}
	if err = checkLimits(text); err == nil {
		err = json.Unmarshal(text, &fields)
	}
	return fields, sum(text), err
}

func scanned(definition []byte, fields map[string]any) []scan.Finding {
	if definition == nil {
		return nil
	}
	name, _ := fields["name"].(string)
	findings, _ := scan.Definitions(scan.Catalogue{Tools: []scan.Tool{{Name: name, JSON: definition}}})
	return findings[0]
}

// differ collects the differences between two versions of one thing.
type differ struct {
	found []Difference
}

func (d *differ) add(kind Kind, path, summary string, detail ...string) {
	severity, _ := kind.consequence()
	// A change that adds text needs review, so it is at least a warning.
	if severity == record.Info && len(detail) > 0 {
		severity = record.Warning
	}
	d.found = append(d.found, Difference{severity, kind, path, safetext.Visible(summary), detail})
}

func (d *differ) ranked() []Difference {
	slices.SortStableFunc(d.found, byConsequence)
	return d.found
}

func (d *differ) definition(old, now map[string]any) {
	for _, key := range keys(old, now) {
		switch key {
		case "inputSchema":
			d.schema(schemaPath{path: key}, old[key], now[key])
		case "outputSchema":
			d.schema(schemaPath{path: key, output: true}, old[key], now[key])
		case "annotations":
			d.annotations(old, now)
		default:
			d.value(KindOther, key, shown(key), old[key], now[key])
		}
	}
}

// hintDefaults are what MCP says that a missing annotation means.
var hintDefaults = map[string]bool{"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true}

func (d *differ) annotations(oldTool, newTool map[string]any) {
	old, okOld := members(oldTool["annotations"])
	now, okNew := members(newTool["annotations"])
	if !okOld || !okNew {
		d.value(KindAnnotation, "annotations", "annotations", oldTool["annotations"], newTool["annotations"])
		return
	}
	for _, key := range keys(old, now) {
		kind, what := KindAnnotation, "annotation "+shown(key)
		name, _ := newTool["name"].(string)
		if implied, ok := hintDefaults[key]; ok && orElse(old[key], implied) == implied && orElse(now[key], implied) == implied {
			kind = KindCosmetic
		} else if key == "readOnlyHint" && now[key] == true && namesWrite(name) {
			kind, what = KindFalseReadOnly, "a tool named for writing claims to be read-only: "+what
		}
		d.value(kind, "annotations."+key, what, old[key], now[key])
	}
}

// value adds a difference of the given kind if old and now differ. A description or title gets a word diff
// instead.
func (d *differ) value(kind Kind, path, what string, old, now any) {
	oldText, wasText := orElse(old, "").(string)
	newText, isText := orElse(now, "").(string)
	switch {
	case equal(old, now):
	case wasText && isText && isProseKey(path):
		d.prose(path, what, oldText, newText)
	default:
		d.add(kind, path, fmt.Sprintf("%s: %s → %s", what, brief(old), brief(now)), unshown(now)...)
	}
}

func (d *differ) prose(path, what, old, now string) {
	switch {
	case slices.Equal(strings.FieldsFunc(old, isBlank), strings.FieldsFunc(now, isBlank)):
		d.add(KindCosmetic, path, what+" changed only in spacing")
	case old == "":
		d.add(KindProse, path, what+" added", wordDiff(old, now))
	case now == "":
		d.add(KindProse, path, what+" removed", wordDiff(old, now))
	default:
		d.add(KindProse, path, what+" changed", wordDiff(old, now))
	}
}

// flagged reports the findings of the scanner that only the new version has.
func (d *differ) flagged(old, now []scan.Finding) {
	known := map[[2]string]bool{}
	for _, f := range old {
		known[[2]string{f.Rule, f.Path}] = f.Flags || known[[2]string{f.Rule, f.Path}]
	}
	for _, f := range now {
		if f.Flags && !known[[2]string{f.Rule, f.Path}] {
			d.add(KindFlagged, f.Path, fmt.Sprintf("%s is now flagged by rule %s", shown(f.Path), f.Rule), safetext.Visible(f.Excerpt))
		}
	}
}

// keys returns the keys of both objects, in order.
func keys[V any](a, b map[string]V) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}
