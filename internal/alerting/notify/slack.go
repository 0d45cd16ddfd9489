package notify

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/blocking"
)

// Slack's limits, in characters, on a header and on any other text. The messages
// here stay far below its limit of 50 blocks.
const (
	slackHeader = 150
	slackText   = 3000
	// slackAlerts is how many alerts a message quotes.
	slackAlerts = 4
)

// slackHeadings lists the changes that are sent to Slack. The %s is the severity.
var slackHeadings = map[change]string{
	opened:      "New %s incident",
	escalated:   "Now %s",
	reopened:    "Reopened %s incident",
	snoozeEnded: "Snooze over, still %s",
	missed:      "Already over, was %s",
	resolved:    "Resolved, was %s",
}

type slackMessage struct {
	// Text is what a phone shows.
	Text        string       `json:"text"`
	Blocks      []slackBlock `json:"blocks"`
	Mrkdwn      bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
}

type slackBlock struct {
	Type string         `json:"type"`
	Text map[string]any `json:"text"`
}

// slack is the planner for a Slack incoming webhook.
type slack struct {
	tracker
	limiter stormLimiter
}

func (s *slack) plan(now time.Time, backedOff backoffs) sendPlan {
	items, a := s.pendingChanges(now, backedOff, func(c change) bool { return slackHeadings[c] != "" })
	items, storm := s.limiter.pick(items, now, &a)
	if len(items) == 1 {
		a.next = s.limiter.count(s.message(items, s.single(items[0])), items[0].priority(), storm)
	} else if len(items) > 1 {
		a.next = s.limiter.count(s.message(items, s.summary(items)), items[0].priority(), storm)
	}
	return a
}

func (s *slack) single(it item) slackMessage {
	f := describeIncident(it.Incident)
	if it.change == resolved {
		f.Reason = ""
	}
	m := newSlackMessage(slackHeading(it), f.String())
	m.say(f.lines()...)
	if f.Command != "" {
		m.command(f.Command)
	}
	if it.change != resolved {
		for _, line := range alertLines(it.Incident, slackAlerts) {
			m.say(line)
		}
	}
	refs := []string{slackLink(s.links.incident(it.ID), "Open the incident")}
	for _, a := range it.Alerts {
		if ref := slackLink(s.links.runbook(a.Detector), "Runbook: "+a.Detector); !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	m.link(refs...)
	return m
}

func (s *slack) summary(items []item) slackMessage {
	heading := [priorities]string{
		pages: "%d critical incidents", reopenings: "%d critical incidents reopened", tickets: "%d incidents", followUps: "%d incidents resolved",
	}[items[0].priority()]
	f := describeIncident(total(items))
	m := newSlackMessage("Storm: "+fmt.Sprintf(heading, len(items)), f.String())
	m.say(f.lines()...)
	for _, line := range stormLines(items, slackHeading) {
		m.say("• " + line)
	}
	m.link(slackLink(string(s.links), "Open Toolvigil"))
	return m
}

func (s *slack) test(time.Time) *message {
	m := newSlackMessage(testTitle, testSummary)
	m.say(testSummary)
	m.link(slackLink(string(s.links), "Open Toolvigil"))
	return &message{body: encode(m)}
}

func slackHeading(it item) string {
	return fmt.Sprintf(slackHeadings[it.change], it.Severity) + ": " + show(it.Title, maxTitle)
}

func newSlackMessage(heading, summary string) slackMessage {
	return slackMessage{
		Text:   strings.ReplaceAll(truncate(defang(heading+". "+summary), slackText/len("&amp;")), "&", "&amp;"),
		Blocks: []slackBlock{{"header", plainText(heading, slackHeader)}},
	}
}

// say adds a block of text that may be an attacker's.
func (m *slackMessage) say(lines ...string) {
	m.Blocks = append(m.Blocks, slackBlock{"section", plainText(strings.Join(lines, "\n"), slackText)})
}

// command adds a command line as a code block. Defanged or cut short, it would not
// run or would block something else, so its names are percent-encoded instead.
func (m *slackMessage) command(line string) {
	line = blocking.Encode(line, func(name string) bool { return defang(name) != name })
	text := "To contain it:\n```\n" + slackEntities.Replace(line) + "\n```"
	if len(text) > slackText {
		text = "The command that contains it is too long for Slack: copy it from the incident's page."
	}
	m.markup(text)
}

// markup adds a block in which Slack reads markup, but makes no link or mention of its own.
func (m *slackMessage) markup(text string) {
	m.Blocks = append(m.Blocks, slackBlock{"section", map[string]any{"type": "mrkdwn", "text": text, "verbatim": true}})
}

// link adds a block with as many of the links as fit.
func (m *slackMessage) link(refs ...string) {
	var text string
	for _, ref := range refs {
		if text != "" {
			ref = "  ·  " + ref
		}
		if len(text)+len(ref) <= slackText {
			text += ref
		}
	}
	if text != "" {
		m.markup(text)
	}
}

func plainText(text string, limit int) map[string]any {
	return map[string]any{"type": "plain_text", "text": truncate(defang(text), limit), "emoji": false}
}

var slackEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slackLink(address, label string) string {
	if address == "" {
		return ""
	}
	return "<" + strings.ReplaceAll(slackEntities.Replace(address), "|", "%7C") + "|" + slackEntities.Replace(label) + ">"
}

var (
	markup = strings.NewReplacer("<", "‹", ">", "›", "@", "[@]", "://", "[:]//")
	// hostDot matches the dot before something that could end a host name.
	hostDot = regexp.MustCompile(`\.(\pL[\pL\pN-])`)
)

// defang breaks up mentions, links and host names, as analysts do by hand. Plain
// text alone is not enough: the notification text is parsed, and a phone makes a
// link of anything that looks like one.
func defang(text string) string {
	return hostDot.ReplaceAllString(markup.Replace(text), "[.]$1")
}
