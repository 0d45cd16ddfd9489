package incident

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	maxActions = 500
	// maxSnooze keeps a typing mistake from silencing an incident for good.
	maxSnooze = 30 * 24 * time.Hour
	// RepeatWindow is how long after an action the very same one is taken for a form that was sent twice.
	RepeatWindow = 15 * time.Minute
)

var (
	// ErrRefused is wrapped by the error for an action that makes no sense.
	ErrRefused = errors.New("refused")
	// ErrNotFound is wrapped by the error for an unknown id.
	ErrNotFound = errors.New("not found")
	// ErrChanged refuses an action because the incident got worse after the revision that its author read.
	ErrChanged = errors.New("the incident has changed since you read it: look at it again, and then decide")
)

var endings = map[record.ActionKind]record.Resolution{
	record.ActResolve:    record.Closed,
	record.ActFalseAlarm: record.FalseAlarm,
	record.ActAccept:     record.Accepted,
}

// Ends reports whether an action ends an incident, or changes how it ended.
func Ends(kind record.ActionKind) bool { return endings[kind] != "" }

// Act records an action on an incident in the tracker. If a revision is given, the action applies only to the harm
// shown in that revision. A repeat of an action changes nothing. Act also returns the ids of the alerts that the
// caller must end in the detectors.
func (t *Tracker) Act(id string, action record.Action, revision string) (changes Changes, ended []string, err error) {
	d := t.find(id)
	switch {
	case d == nil:
		return Changes{}, nil, fmt.Errorf("incident %q: %w", id, ErrNotFound)
	case d.ID != id || d.MergedInto != "":
		return Changes{}, nil, fmt.Errorf("%w: the incident goes on as %s", ErrRefused, cmp.Or(d.MergedInto, d.ID))
	case d.repeats(action):
		return Changes{}, nil, nil
	}
	if err := d.allows(action); err != nil {
		return Changes{}, nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	seen, err := d.check(action.Kind, revision)
	if err != nil {
		return Changes{}, nil, err
	}
	switch action.Kind {
	case record.ActAcknowledge:
		d.Status, d.SnoozedUntil = record.Acknowledged, nil
		d.cover(seen.Spread, action.At)
	case record.ActSnooze:
		d.Status, d.SnoozedUntil = record.Snoozed, action.Until
		d.cover(seen.Spread, action.At)
	case record.ActReopen:
		d.causes = append(d.causes, "somebody reopened it")
	case record.ActNote:
	default:
		d.close(action.At, endings[action.Kind])
		ended = slices.Sorted(maps.Keys(d.firing))
	}
	d.Actions, t.touched[d] = append(d.Actions, action), true
	return t.collect(action.At), ended, nil
}

// check returns the given revision, or the current one if none is given. It fails with ErrChanged if the given one is
// too old for this kind of action.
func (d *tracked) check(kind record.ActionKind, given string) (revision, error) {
	if given == "" {
		return d.currentRevision(), nil
	}
	seen, err := parseRevision(given)
	if err == nil && !seen.suffices(kind, d.currentRevision()) {
		err = ErrChanged
	}
	return seen, err
}

// LessonsOf returns the exceptions that accepting one firing alert creates: those of its lessons that its incident
// lists. An alert's summary shows only one case, so if there are several and one has a secret, a revision is required
// as proof that the list was read.
func (t *Tracker) LessonsOf(a record.Alert, revision string) ([]record.Lesson, error) {
	d := t.find(a.Incident)
	if _, err := d.check(record.ActAccept, revision); err != nil {
		return nil, err
	}
	lessons := slices.DeleteFunc(cloneList(d.Lessons), func(l record.Lesson) bool { return !slices.ContainsFunc(a.Lessons, l.Same) })
	another := func(l record.Lesson) bool {
		return l.Secret != lessons[0].Secret || l.Secret != "" && l.Destination != lessons[0].Destination
	}
	if revision == "" && slices.ContainsFunc(lessons, another) {
		return nil, fmt.Errorf("%w: the alert covers several cases, and a secret among them: read `toolvigil incidents %s`, "+
			"and give its revision",
			ErrRefused, d.ID)
	}
	return lessons, nil
}

// Record adds to an incident's history something that was done elsewhere, if the incident is in the tracker.
func (t *Tracker) Record(id string, action record.Action) Changes {
	if d := t.find(id); d != nil && len(d.Actions) < maxActions {
		d.Actions, t.touched[d] = append(d.Actions, action), true
	}
	return t.collect(action.At)
}

// repeats reports whether the same person took the same action within RepeatWindow, and it is still in effect.
func (d *tracked) repeats(action record.Action) bool {
	holds := map[record.ActionKind]bool{
		record.ActNote:        true,
		record.ActAcknowledge: d.Status == record.Acknowledged,
		record.ActSnooze:      d.Status == record.Snoozed,
		record.ActReopen:      d.Status == record.Open,
	}[action.Kind] || Ends(action.Kind) && d.Resolution == endings[action.Kind]
	// Closing an incident again after its exceptions were withdrawn is no repeat: it recreates them.
	withdrew := len(d.Actions) > 0 && d.Actions[len(d.Actions)-1].Kind == record.ActWithdraw
	return holds && !withdrew && slices.ContainsFunc(d.Actions, func(old record.Action) bool {
		return old.Kind == action.Kind && old.By == action.By && old.Note == action.Note && action.At.Sub(old.At) <= RepeatWindow &&
			SameLength(old.At, old.Until, action.At, action.Until) && (old.Until == nil || old.Until.Equal(*d.SnoozedUntil))
	})
}

// SameLength reports whether two periods were asked for with the same length, or both with no end.
func SameLength(from time.Time, until *time.Time, otherFrom time.Time, otherUntil *time.Time) bool {
	if until == nil || otherUntil == nil {
		return until == otherUntil
	}
	// The client reckons an end from its own clock, a moment before the server stamps the start.
	const slack = time.Second
	return (until.Sub(from) - otherUntil.Sub(otherFrom)).Abs() < slack
}

func (d *tracked) allows(action record.Action) error {
	pauses := action.Kind == record.ActAcknowledge || action.Kind == record.ActSnooze
	switch ends, reopens := Ends(action.Kind), action.Kind == record.ActReopen; {
	case !ends && !pauses && !reopens && action.Kind != record.ActNote:
		return fmt.Errorf("unknown action %q: use acknowledge, snooze, reopen, note, resolve, false_alarm or accept", action.Kind)
	case (pauses || reopens) && d.ResolvedAt != nil:
		return errors.New("the incident is resolved")
	case reopens && !d.paused():
		return errors.New("the incident is open already")
	case action.Kind == record.ActNote && action.Note == "":
		return errors.New("a note needs text")
	case action.Kind == record.ActSnooze && (action.Until == nil || !action.Until.After(action.At) || action.Until.Sub(action.At) > maxSnooze):
		return errors.New("a snooze needs an end within the next 30 days")
	case !ends && !reopens && len(d.Actions) >= maxActions:
		return fmt.Errorf("the incident already has %d actions", maxActions)
	}
	return nil
}

// notLearnt says what would alert again although the incident was marked as a false alarm.
func (d *tracked) notLearnt() (sentences []string) {
	for _, a := range d.Alerts {
		sentence := fill(detector.Named(a.Detector).NotLearnt, "", a.Tool)
		if sentence != "" && !d.isOwnBlock(a) && !slices.Contains(sentences, sentence) {
			sentences = append(sentences, sentence)
		}
	}
	if len(d.Lessons) == maxLessons {
		sentences = append(sentences, fmt.Sprintf("Only these %d cases are learnt. Any other alerts again.", maxLessons))
	}
	return sentences
}
