package notify

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Names, titles and summaries may be an attacker's, so each has its own limit, in
// bytes: a long one cannot crowd out the facts after it.
const (
	maxName    = 80
	maxTitle   = 300
	maxSummary = 700
	// maxStormLine bounds a title, and a reason, in a storm's summary.
	maxStormLine = 150
	// maxListed is how many agents or destinations are named, and maxSecrets how many kinds of secret.
	maxListed, maxSecrets = 3, 40
)

// The title and summary of the test alert.
const (
	testTitle   = "TEST: this is a test alert from Toolvigil"
	testSummary = "Somebody asked for this message, to check that notifications arrive. Nothing is wrong."
)

// resolutionText has the sentence that says how an incident ended.
var resolutionText = map[record.Resolution]string{
	record.Recovered:  "It is over: every alert has resolved.",
	record.Closed:     "Somebody closed it.",
	record.FalseAlarm: "Somebody marked it as a false alarm.",
	record.Accepted:   "Somebody accepted it as normal.",
	record.Merged:     "It goes on as part of another incident.",
}

// links is the console's address, or empty if that is unknown.
type links string

func (l links) to(path, name string) string {
	if l == "" || name == "" {
		return ""
	}
	return string(l) + path + url.PathEscape(name)
}

func (l links) incident(id string) string      { return l.to("/incidents/", id) }
func (l links) runbook(detector string) string { return l.to("/runbooks/", detector) }

// incidentText holds the sentences that describe an incident to the person on call. A field is empty if it does not apply.
type incidentText struct {
	// Outcome says whether the calls went through, Reason why the incident last
	// reopened, and Progress whether it is still going on.
	Outcome, Rotate, Reason, Progress, Where string
	// Command is the command line that blocks the attack. It must not be truncated, so String leaves it out.
	Command string
}

func describeIncident(in *record.Incident) incidentText {
	f := incidentText{Outcome: outcome(in.Impact), Rotate: rotate(in.Impact), Reason: reason(in), Progress: progress(in), Where: where(in)}
	if in.Status != record.Resolved {
		f.Command = in.Containment
	}
	return f
}

// lines puts the most urgent first, since a pager cuts from the end.
func (f incidentText) lines() []string {
	return slices.DeleteFunc([]string{f.Outcome, f.Rotate, f.Reason, f.Progress, f.Where}, func(line string) bool { return line == "" })
}

func (f incidentText) String() string { return strings.Join(f.lines(), " ") }

// atLeast returns the qualifier for an impact's figures: "at least " if they are lower bounds, and otherwise "".
func atLeast(im record.Impact) string {
	if im.Complete {
		return ""
	}
	return "at least "
}

func outcome(im record.Impact) string {
	var parts []string
	for _, kind := range []struct {
		n    int
		fate string
	}{{im.Delivered, "went through"}, {im.Denied, "denied"}, {im.Failed, "failed"}} {
		if kind.n > 0 {
			parts = append(parts, atLeast(im)+count(kind.n, "call")+" "+kind.fate)
		}
	}
	switch {
	case im.Delivered > 0:
	case !im.Complete:
		parts = append(parts, "calls that were not counted may have gone through")
	case len(parts) == 0:
		parts = append(parts, "no harmful call has been seen")
	default:
		parts = append(parts, "none seen to go through")
	}
	text := sentence(strings.Join(parts, ", "))
	if im.Bypassed > 0 {
		text += " " + sentence(atLeast(im)+count(im.Bypassed, "call")+" got past a block")
	}
	return text
}

// rotate names the secrets that were seen, and says so if there may be others.
func rotate(im record.Impact) string {
	var parts []string
	if len(im.Secrets) > 0 {
		parts = append(parts, "Rotate: "+list(im.Secrets, 0, maxSecrets, "")+".")
	}
	switch {
	case im.Uninspected > 0:
		parts = append(parts, sentence(atLeast(im)+count(im.Uninspected, "call")+" could not be inspected, and may have carried any secret"))
	case !im.Complete:
		parts = append(parts, "Calls that were not counted may have carried any secret.")
	}
	return strings.Join(parts, " ")
}

// reason says when and why the incident last reopened. The time matters, as a later message may have another cause.
func reason(in *record.Incident) string {
	if in.ReopenedAt == nil || in.ReopenReason == "" {
		return ""
	}
	return "Reopened " + clock(*in.ReopenedAt) + ": " + why(in) + "."
}

func why(in *record.Incident) string { return show(strings.TrimSuffix(in.ReopenReason, "."), maxTitle) }

// sentence capitalises words and adds a full stop. They must start with an ASCII character.
func sentence(words string) string { return strings.ToUpper(words[:1]) + words[1:] + "." }

func progress(in *record.Incident) string {
	var text string
	switch {
	case in.Status == record.Resolved:
		text = resolutionText[in.Resolution]
	case in.Firing > 0:
		text = fmt.Sprintf("Still going on: %d of %s firing.", in.Firing, count(in.AlertCount, "alert"))
	default:
		text = "No alert is firing now."
	}
	if at := in.Impact.LastSeen; at != nil {
		text += " Last seen " + clock(*at) + "."
	}
	if suppressed(in) {
		text += " Somebody has " + string(in.Status) + " it."
	}
	return strings.TrimSpace(text)
}

func where(in *record.Incident) string {
	im := in.Impact
	parts := destinations(im)
	if len(in.Agents) > 0 {
		parts = append(parts, "Agents: "+list(agentNames(in), in.AgentCount, maxListed, atLeast(im))+".")
	}
	if im.Users.Count > 0 { // Only the count: user ids stay out of chat rooms and pagers.
		parts = append(parts, "In the tasks of "+atLeast(im)+count(im.Users.Count, "user")+".")
	}
	if in.Suspect != (record.Tool{}) {
		parts = append(parts, "Suspected tool: "+show(in.Suspect.String(), 2*maxName)+".")
	}
	return strings.Join(parts, " ")
}

// destinations gives a sentence for each outcome. An incident that release 0.1.0
// stored has destinations whose outcome is not known.
func destinations(im record.Impact) (sentences []string) {
	add := func(label string, to record.Names) {
		if len(to.Names) > 0 {
			sentences = append(sentences, label+": "+list(to.Names, to.Count, maxListed, atLeast(im))+".")
		}
	}
	add("Delivered to", im.DeliveredTo)
	add("Denied to", im.DeniedTo)
	add("Failed to", im.FailedTo)
	allNamed := len(im.DeliveredTo.Names)+len(im.DeniedTo.Names)+len(im.FailedTo.Names) ==
		im.DeliveredTo.Count+im.DeniedTo.Count+im.FailedTo.Count
	if !im.Complete && allNamed {
		add("Sent or tried to send to", record.Names{Names: im.OtherDestinations()})
	}
	return sentences
}

func agentNames(in *record.Incident) []string {
	names := make([]string, len(in.Agents))
	for i, a := range in.Agents {
		names[i] = a.Name
		if a.Environment != "" {
			names[i] += " (" + a.Environment + ")"
		}
	}
	return names
}

// list joins up to limit names, and ends with "and N more" for the rest of total. The qualifier goes before N.
func list(names []string, total, limit int, qualifier string) string {
	shown := make([]string, min(len(names), limit))
	for i := range shown {
		shown[i] = show(names[i], maxName)
	}
	text := strings.Join(shown, ", ")
	if rest := max(total, len(names)) - len(shown); rest > 0 {
		text += fmt.Sprintf(" and %s%d more", qualifier, rest)
	}
	return text
}

// alertLines quotes up to limit of an incident's alerts, and counts the rest.
func alertLines(in *record.Incident, limit int) []string {
	lines := []string{}
	for _, a := range mostSevere(in.Alerts, limit) {
		lines = append(lines, show(a.Detector, maxName)+": "+show(a.Summary, maxSummary))
	}
	if rest := max(in.AlertCount, len(in.Alerts)) - len(lines); rest > 0 {
		lines = append(lines, "and "+count(rest, "more alert"))
	}
	return lines
}

// stormLines gives a line to each of the first incidents of a storm, and counts the rest.
func stormLines(items []item, name func(item) string) (lines []string) {
	for _, it := range items[:min(len(items), maxSummarised)] {
		line := truncate(name(it), maxStormLine)
		if it.ReopenReason != "" && it.change != resolved {
			line += " (" + truncate(why(it.Incident), maxStormLine) + ")"
		}
		lines = append(lines, line)
	}
	if rest := len(items) - len(lines); rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	return lines
}

func count(n int, noun string) string { return fmt.Sprint(n, " ", english.PluralWord(n, noun, "")) }

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// show returns text on one line, with nothing hidden in it, in at most limit bytes.
func show(text string, limit int) string { return truncate(safetext.Visible(text), limit) }

// truncate shortens text to at most limit bytes, ending it with an ellipsis and splitting no character.
func truncate(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit - len("…")
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}
