package incident

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// paused reports whether somebody has acknowledged or snoozed the incident, and it has not opened since.
func (d *tracked) paused() bool { return d.Status == record.Acknowledged || d.Status == record.Snoozed }

// spread counts the incident's agents, users and destinations. The denials by its own block are left out.
func (d *tracked) spread() record.Spread {
	return record.Spread{Agents: len(d.agents(record.Warning)), Users: d.tally.Users(), Destinations: d.tally.Destinations()}
}

// cover records an acknowledgement or snooze, made when the incident had the given spread. After the first, one more
// agent, user or destination pages again. After that page a count must double to page, or a spreading attack could
// never be quieted.
func (d *tracked) cover(seen record.Spread, at time.Time) {
	if d.Covered.At = at; d.Covered.Next == (record.Spread{}) {
		d.Covered.Next = beyond(seen)
	}
}

func beyond(s record.Spread) record.Spread {
	return record.Spread{Agents: s.Agents + 1, Users: s.Users + 1, Destinations: s.Destinations + 1}
}

func larger(a, b record.Spread) record.Spread {
	return record.Spread{Agents: max(a.Agents, b.Agents), Users: max(a.Users, b.Users), Destinations: max(a.Destinations, b.Destinations)}
}

// pageAgain opens the incident anew if it holds harm that nobody has been told of.
func (d *tracked) pageAgain(now time.Time, before *record.Incident) {
	causes := slices.Concat(d.causes, d.newHarm(), d.newSpread())
	paging := d.newlyPaging()
	switch {
	case !d.paused():
	case d.Severity.Rank() > before.Severity.Rank():
		causes = append(causes, "its severity rose to "+string(d.Severity))
	case stageRank(d.Stage) > stageRank(before.Stage):
		causes = append(causes, "it reached the stage "+string(d.Stage))
	case len(paging) > 0:
		causes = append(causes, "it has a critical alert from "+strings.Join(paging, " and "))
	}
	// A new incident's first page already reports everything in it, and an ended one pages nobody.
	if d.causes = nil; len(causes) == 0 || d.ResolvedAt != nil || before.UpdatedAt.IsZero() {
		return
	}
	reason := safetext.Visible(strings.Join(slices.Compact(causes), "; "))
	d.Status, d.SnoozedUntil = record.Open, nil
	d.Reopenings, d.ReopenedAt, d.ReopenReason = d.Reopenings+1, &now, strings.ToUpper(reason[:1])+reason[1:]+"."
}

// newlyPaging returns the detectors that have their first critical alert in the incident.
func (d *tracked) newlyPaging() (detectors []string) {
	for _, a := range d.Alerts {
		if a.Severity == record.Critical && !slices.Contains(d.Covered.Detectors, a.Detector) {
			detectors, d.Covered.Detectors = append(detectors, a.Detector), union(d.Covered.Detectors, []string{a.Detector})
		}
	}
	return detectors
}

// newHarm returns the reasons to page again that apply even to an acknowledged incident: the first call that went
// through or got past a block, a new kind of secret, or a new environment.
func (d *tracked) newHarm() (causes []string) {
	was, im := d.Covered, &d.Impact
	var environments []string
	for a := range d.agents(record.Warning) {
		environments = append(environments, a.Environment)
	}
	d.Covered.Delivered, d.Covered.Bypassed, d.Covered.Secrets = im.Delivered > 0, im.Bypassed > 0, im.Secrets
	d.Covered.Environments = union(was.Environments, environments)

	if d.Covered.Bypassed && !was.Bypassed {
		causes = append(causes, "a call got past a block")
	} else if d.Covered.Delivered && !was.Delivered {
		causes = append(causes, "a call went through")
	}
	if added := slices.DeleteFunc(slices.Clone(im.Secrets), func(class string) bool {
		return slices.Contains(was.Secrets, class)
	}); len(added) > 0 {
		causes = append(causes, "a call carried a new kind of secret ("+strings.ReplaceAll(strings.Join(added, ", "), record.SecretClass, "")+")")
	}
	if len(was.Environments) > 0 && len(d.Covered.Environments) > len(was.Environments) {
		causes = append(causes, "it reached another environment")
	}
	return causes
}

// newSpread returns a reason to page again for each count of agents, users or destinations that has reached its
// threshold in Covered.Next, and sets that threshold to twice the count.
func (d *tracked) newSpread() (causes []string) {
	spread, next := d.spread(), &d.Covered.Next
	if d.paused() {
		d.cover(spread, d.Covered.At) // This matters only if release 0.1.0 took the acknowledgement.
	}
	check := func(n int, next *int, noun string) {
		if *next > 0 && n >= *next {
			causes, *next = append(causes, "it reached another "+noun), 2*n
		}
	}
	check(spread.Agents, &next.Agents, "agent")
	check(spread.Users, &next.Users, "user")
	check(spread.Destinations, &next.Destinations, "destination")
	return causes
}

// mergeCoverage combines what was already notified and acknowledged (Covered) when the incident absorbs another.
func (d *tracked) mergeCoverage(other *tracked) {
	if other.UpdatedAt.IsZero() {
		return // It was never announced, so its alerts count as new ones.
	}
	mine, theirs := &d.Covered, other.Covered
	mine.Delivered, mine.Bypassed = mine.Delivered || theirs.Delivered, mine.Bypassed || theirs.Bypassed
	mine.Secrets, mine.Environments = union(mine.Secrets, theirs.Secrets), union(mine.Environments, theirs.Environments)
	mine.Detectors = union(mine.Detectors, theirs.Detectors)
	if mine.At = record.Later(mine.At, theirs.At); !mine.At.IsZero() {
		mine.Next = larger(larger(mine.Next, theirs.Next), beyond(d.spread()))
	}
	// An incident that never asked for attention, or that recovered after it got it, needs none now.
	unattended := func(x *tracked) bool {
		return x.Severity != record.Info && (x.Status == record.Open || x.Status == record.Resolved && x.Covered.At.IsZero())
	}
	switch {
	case d.paused() && unattended(other) || other.paused() && unattended(d):
		d.causes = append(d.causes, "it merged with an incident that nobody had acknowledged")
	case d.paused() && other.Status == record.Snoozed && (d.SnoozedUntil == nil || other.SnoozedUntil.Before(*d.SnoozedUntil)):
		d.Status, d.SnoozedUntil = record.Snoozed, other.SnoozedUntil
	}
}

// A revision is what a reader has been shown of an incident, as far as it bears on an action.
type revision struct {
	reopenings, severity, stage, paging, absorbed, lessons int
	record.Spread
}

func (d *tracked) currentRevision() revision {
	return revision{d.Reopenings, d.Severity.Rank(), stageRank(d.Stage) +
		1, len(d.Covered.Detectors), len(d.Absorbed), len(d.Lessons), d.spread()}
}

const revisionFormat = "%d.%d.%d.%d.%d.%d.%d.%d.%d"

func (r revision) String() string {
	return fmt.Sprintf(revisionFormat, r.reopenings, r.severity, r.stage, r.paging, r.absorbed, r.lessons, r.Agents, r.Users, r.Destinations)
}

func parseRevision(text string) (r revision, err error) {
	_, err = fmt.Sscanf(text, revisionFormat, &r.reopenings, &r.severity, &r.stage, &r.paging, &r.absorbed, &r.lessons, &r.Agents, &r.Users,
		&r.Destinations)
	if err != nil || r.String() != text {
		return r, fmt.Errorf("%w: the revision must be one that the incident had", ErrRefused)
	}
	return r, nil
}

// suffices reports whether somebody who saw r may act on the incident as it is now. An acknowledgement is allowed if
// the incident has spread since, because the new spread then pages. Closing is not, because it would hide that spread.
func (r revision) suffices(kind record.ActionKind, now revision) bool {
	same := r.reopenings == now.reopenings && r.severity == now.severity && r.stage >= now.stage &&
		r.paging == now.paging && r.absorbed == now.absorbed
	switch kind {
	case record.ActAcknowledge, record.ActSnooze:
		return same
	case record.ActFalseAlarm, record.ActAccept:
		// An exception applies to every user, so one more user changes nothing that is being decided.
		r.Users = now.Users
		return same && r.lessons == now.lessons && (larger(r.Spread, now.Spread) == r.Spread || r.lessons == maxLessons)
	case record.ActResolve:
		return same && larger(r.Spread, now.Spread) == r.Spread
	}
	return true
}
