package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// webhookBytes is the size that Standard Webhooks recommends staying under.
	webhookBytes = 20_000
	// webhookStorm is the most changes that are sent one by one. A program needs no
	// protection from noise, so beyond it they are batched, but never held back.
	webhookStorm = 20
	// webhookList is the most entries in one of an incident's lists.
	webhookList = 20
)

type webhookEvent struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      any       `json:"data"`
}

type webhookIncident struct {
	record.Incident
	URL string `json:"url"`
	// Text is the incident in a few sentences, safe to show.
	Text string `json:"text"`
	// Truncated is set if any list is shorter than the API gives it.
	Truncated bool `json:"truncated"`
}

// A webhookBrief is one change in a storm.
type webhookBrief struct {
	Type     string                `json:"type"`
	ID       string                `json:"id"`
	Title    string                `json:"title"`
	Severity record.Severity       `json:"severity"`
	Status   record.IncidentStatus `json:"status"`
	URL      string                `json:"url"`

	Reopenings   int    `json:"reopenings"`
	ReopenReason string `json:"reopen_reason"`
}

// webhook is the planner for an endpoint that takes Standard Webhooks.
type webhook struct {
	tracker
	key []byte
}

func (w *webhook) plan(now time.Time, backedOff backoffs) sendPlan {
	items, a := w.pendingChanges(now, backedOff, func(change) bool { return true })
	if len(items) == 0 {
		return a
	}
	var event webhookEvent
	if len(items) > webhookStorm {
		items, event = w.summary(items)
	} else {
		items, event = items[:1], w.single(items[0])
	}
	// The message id leaves out the incident's counts, so that a retry with newer counts keeps the same id.
	var identity []any
	for _, it := range items {
		identity = append(identity, it.ID, it.change, w.messages(it.ID), it.Reopenings, it.Severity, it.Status, contentDigest(it.Incident))
	}
	a.next = w.sign(w.message(items, event), digest(identity...), now)
	return a
}

func eventType(c change) string {
	if c == reopened {
		c = opened // One type stands for "somebody must look at this".
	}
	return "incident." + string(c)
}

func (w *webhook) single(it item) webhookEvent {
	data := &webhookIncident{
		Incident: *it.Incident, URL: w.links.incident(it.ID),
		Text: show(it.Title, maxTitle) + ". " + describeIncident(it.Incident).String(),
	}
	data.Title, data.ReopenReason = truncate(it.Title, maxTitle), truncate(it.ReopenReason, maxSummary)
	data.Suspect = record.Tool{Server: truncate(it.Suspect.Server, maxLabel), Name: truncate(it.Suspect.Name, maxLabel)}
	data.Alerts, data.Impact.Secrets = slices.Clone(it.Alerts), append([]string{}, it.Impact.Secrets...)
	data.Truncated = it.AlertCount > len(it.Alerts)
	event := webhookEvent{Type: eventType(it.change), Timestamp: it.UpdatedAt, Data: data}

	// What a program needs least to act on is the first to be shortened.
	im := &data.Impact
	lists := []func(n int) (dropped bool){first(&data.Lessons), first(&data.NotLearnt)}
	for i := range data.Alerts {
		lists = append(lists, first(&data.Alerts[i].Lessons))
	}
	lists = append(lists, first(&data.Covered.Environments), first(&data.Absorbed), first(&data.Blocks), last(&data.Actions),
		first(&im.Users.Names), first(&data.Alerts), first(&data.Agents),
		first(&im.DeniedTo.Names), first(&im.FailedTo.Names), first(&im.Destinations), first(&im.DeliveredTo.Names))
	for _, keep := range lists {
		data.Truncated = keep(webhookList) || data.Truncated
	}
	fits := len(encode(event)) <= webhookBytes
	for _, keep := range lists {
		for n := webhookList; n > 0 && !fits; {
			if n /= 2; keep(n) {
				data.Truncated = true
				fits = len(encode(event)) <= webhookBytes
			}
		}
	}
	if !fits { // JSON takes six bytes for some characters.
		data.Text = truncate(data.Text, maxSummary)
	}
	return event
}

// first returns a function that keeps the first n values of a list. It never
// leaves nil, which JSON would show as null.
func first[T any](values *[]T) func(n int) (dropped bool) {
	return func(n int) bool {
		all := *values
		*values = append([]T{}, all[:min(len(all), n)]...)
		return len(all) > n
	}
}

// last is like first, but keeps the end of the list.
func last[T any](values *[]T) func(n int) (dropped bool) {
	return func(n int) bool {
		all := *values
		*values = append([]T{}, all[max(len(all)-n, 0):]...)
		return len(all) > n
	}
}

// summary builds one event from as many items as fit in webhookBytes, and returns those items.
func (w *webhook) summary(items []item) ([]item, webhookEvent) {
	const envelope = 200
	var briefs []webhookBrief
	event, size := webhookEvent{Type: "storm"}, envelope
	for _, it := range items {
		brief := webhookBrief{
			eventType(it.change), it.ID, truncate(it.Title, maxTitle), it.Severity, it.Status, w.links.incident(it.ID),
			it.Reopenings, truncate(it.ReopenReason, maxTitle),
		}
		if size += len(encode(brief)) + len(","); size > webhookBytes && len(briefs) > 0 {
			break
		}
		briefs, event.Timestamp = append(briefs, brief), record.Later(event.Timestamp, it.UpdatedAt)
	}
	event.Data = map[string]any{"incidents": briefs}
	return items[:len(briefs)], event
}

func (w *webhook) test(now time.Time) *message {
	event := w.single(item{Incident: testIncident(now)})
	event.Type, event.Data.(*webhookIncident).Text, event.Data.(*webhookIncident).URL = "test", testSummary, string(w.links)
	return w.sign(&message{body: encode(event)}, digest(event), now)
}

// sign adds the headers of Standard Webhooks. A repeat of a message has the same
// id, even after a restart, and a fresh timestamp.
func (w *webhook) sign(m *message, identity string, now time.Time) *message {
	id, stamp := "msg_"+identity, strconv.FormatInt(now.Unix(), 10)
	m.header = http.Header{"Webhook-Id": {id}, "Webhook-Timestamp": {stamp}}
	if len(w.key) > 0 {
		m.header.Set("Webhook-Signature", signature(w.key, id, stamp, m.body))
	}
	return m
}

func signature(key []byte, id, stamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + stamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
