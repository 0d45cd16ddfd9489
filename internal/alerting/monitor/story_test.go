package monitor

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configopaque"

	"github.com/toolvigil/toolvigil/internal/alerting/notify"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
	"github.com/toolvigil/toolvigil/internal/tasks/derive"
)

const usualStories = 6

var (
	storyCount = flag.Int("stories", usualStories, "how many seeded stories to hold to the model")
	firstStory = flag.Int("first-story", 0, "the seed of the first story")
)

// A story lasts under an hour, so no alert resolves by itself. Actions fall on
// the beat and calls between beats, clear of the grace that follows a block.
const (
	storyRounds = 26
	storyBeat   = 20 * time.Second
)

// TestStoriesAgreeWithTheModel plays random stories to a monitor and a notifier, and after each step
// holds every incident, and who was paged, to the model. The stories run side by side, each with its own
// environments and tools. For more, add -stories 50. To repeat one, add -stories 1 -first-story SEED.
func TestStoriesAgreeWithTheModel(t *testing.T) {
	f := newFleet(t)
	random := rand.New(rand.NewPCG(0, 1))
	for range storyRounds {
		f.now = f.now.Add(storyBeat * time.Duration(1+random.IntN(2)))
		for _, s := range f.stories {
			s.traffic()
		}
		require.NoError(t, f.store.WriteSpans(t.Context(), f.unsent))
		f.unsent = nil
		switch random.IntN(10) {
		case 0:
			d, err := derive.New(t.Context(), f.store, assemble.DefaultIdle)
			require.NoError(t, err)
			require.NoError(t, d.Drain(t.Context(), f.now))
			f.restart("kill -9 after deriving")
		case 1:
			f.restart("kill -9")
		}
		f.after(0)
		f.check()
		for range 2 {
			for _, s := range f.stories {
				if len(s.model.incidents) > 0 && s.chance(35) {
					s.operate()
				}
			}
			f.check()
		}
	}

	f.restart("kill -9, and read the store")
	f.after(0)
	stored, err := f.store.Incidents(t.Context(), record.Filter{Limit: len(f.latest) + 1})
	require.NoError(t, err)
	clear(f.latest)
	for _, inc := range stored {
		f.latest[inc.ID] = inc
	}
	f.check()
	t.Log("what the stories reached:", f.reasons)
	if *firstStory == 0 && *storyCount >= usualStories && !t.Failed() {
		for _, reason := range []string{
			"opened", "delivered", "bypassed", "secret.aws_key", "agent", "user", "destination", "severity", "merge", "snooze", "reopen",
			"an excused call",
		} {
			assert.NotZero(t, f.reasons[reason], "no story reached %q", reason)
		}
	}
}

// A fleet is the product as all the stories share it: a monitor, a notifier and a webhook.
type fleet struct {
	*rig
	// stories holds those that agree with the model so far, and reasons counts why they paged, or did not.
	stories []*story
	reasons map[string]int
	unsent  []*record.Span
	// latest holds what the monitor last announced of each incident.
	latest map[string]record.Incident

	notifier     *notify.Notifier
	stopNotifier func()
	webhook      *httptest.Server
	ledgers      notifierMemory
	markers      int
	mu           sync.Mutex
	// paged counts the pages that the webhook has had for each id in this step.
	paged map[string]int
}

type story struct {
	*fleet
	seed   int
	random *rand.Rand
	model  model
	script []string

	calls []*storyCall
	sent  []*record.Span
	tasks int
	// rooted and guarded hold the tasks whose root has arrived, and the calls of which a guard's report has.
	rooted, guarded map[int]bool
}

// notifierMemory outlasts the notifier, and spares the store a write for each event.
type notifierMemory struct{ saved sync.Map }

func (m *notifierMemory) State(_ context.Context, name string, value any) (bool, error) {
	body, ok := m.saved.Load(name)
	if !ok {
		return false, nil
	}
	return true, json.Unmarshal(body.([]byte), value)
}

func (m *notifierMemory) SaveState(_ context.Context, name string, value any) error {
	body, err := json.Marshal(value)
	m.saved.Store(name, body)
	return err
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{
		rig: newRig(t), stopNotifier: func() {}, reasons: map[string]int{}, latest: map[string]record.Incident{}, paged: map[string]int{},
	}
	f.policyFile = filepath.Join(t.TempDir(), "toolvigil.yaml")
	require.NoError(t, os.WriteFile(f.policyFile, []byte(storyPolicy), 0o600))
	f.webhook = httptest.NewServer(http.HandlerFunc(f.receive))
	t.Cleanup(func() {
		f.stopNotifier()
		f.webhook.Close()
	})
	f.restart("start")
	f.after(0)
	for seed := *firstStory; seed < *firstStory+*storyCount; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		f.stories = append(f.stories, &story{fleet: f, seed: seed, random: random, rooted: map[int]bool{}, guarded: map[int]bool{}})
	}
	return f
}

// receive is the webhook. It counts the events that ask for attention, alone or in a storm.
func (f *fleet) receive(_ http.ResponseWriter, r *http.Request) {
	type change struct{ Type, ID string }
	var event struct {
		Type string
		Data struct {
			ID        string
			Incidents []change
		}
	}
	assert.NoError(f, json.NewDecoder(r.Body).Decode(&event))
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range append(event.Data.Incidents, change{event.Type, event.Data.ID}) {
		if slices.Contains([]string{"incident.opened", "incident.escalated", "incident.snooze_ended", "incident.missed"}, c.Type) {
			f.paged[c.ID]++
		}
	}
}

// restart drops the monitor as by kill -9. The notifier is idle by then, so it has nothing to repeat.
func (f *fleet) restart(how string) {
	for _, s := range f.stories {
		s.say("%s", how)
	}
	f.stopNotifier()
	hooks := []notify.WebhookConfig{{URL: configopaque.String(f.webhook.URL)}}
	n, err := notify.New(f.Context(), notify.Config{Webhook: hooks}, notify.Options{Memory: &f.ledgers})
	require.NoError(f, err)
	announce := func(alerts []record.Alert, incidents []record.Incident) {
		for _, inc := range incidents {
			f.latest[inc.ID] = inc
		}
		n.Update(alerts, incidents)
	}
	f.Monitor, err = New(f.Context(), f.store, Options{Policy: f.policyFile, Now: func() time.Time { return f.now }, Announce: announce})
	require.NoError(f, err)
	ctx, cancel := context.WithCancel(f.Context())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	f.notifier, f.stopNotifier = n, func() { cancel(); running.Wait() }
}

// own returns a name that no other story uses.
func (s *story) own(name string) string { return fmt.Sprint(name, s.seed) }

func (s *story) say(format string, args ...any) {
	s.script = append(s.script, s.now.Format("04:05")+" "+fmt.Sprintf(format, args...))
}

func (s *story) chance(percent int) bool { return s.random.IntN(100) < percent }

func oneOf[T any](s *story, values ...T) T { return values[s.random.IntN(len(values))] }

// traffic sends the spans of one round.
func (s *story) traffic() {
	s.model.now = s.now
	for range oneOf(s, 1, 1, 1, 2, 3) {
		switch n := s.random.IntN(100); {
		case n < 60 || len(s.calls) == 0:
			s.call()
		case n < 72:
			s.lateRoot()
		case n < 88:
			s.lateGuard()
		default:
			span := oneOf(s, s.sent...)
			s.say("span %d of task %d comes again", span.Span[0], span.Trace[0])
			s.write(span)
		}
	}
}

func (s *story) write(span *record.Span) {
	s.sent, s.unsent = append(s.sent, span), append(s.unsent, new(*span))
}

// span reports what is known of a call. The root of each task is span 1.
func (s *story) span(c *storyCall) *record.Span {
	span := &record.Span{
		Ref:    record.Ref{Trace: record.TraceID{byte(c.task), byte(s.seed), byte(s.seed >> 8)}, Span: record.SpanID{byte(c.id), 1}},
		Parent: record.SpanID{1},
		Kind:   record.KindTool, Service: c.agent.Name, Environment: c.agent.Environment,
		Start: c.end.Add(-time.Second), End: c.end, Failed: record.No,
		Report: record.Report{Tool: record.Tool{Server: c.tool + "_server", Name: c.tool}},
	}
	if c.inspected {
		span.Prints.Key = "key"
		span.ArgumentBytes, span.Destinations, span.ArgumentClasses = record.Known(100), c.destinations, c.secrets
	}
	if c.denied {
		span.Decision = record.Denied
	}
	if c.failed {
		span.Failed = record.Yes
	}
	return span
}

func (c *storyCall) String() string {
	text := fmt.Sprintf("call %d, task %d: %s/%s %s %s at %s",
		c.id, c.task, c.agent.Environment, c.agent.Name, c.user, c.tool, c.end.Format("04:05"))
	if c.denied {
		text += " denied"
	} else if c.failed {
		text += " failed"
	}
	if c.inspected {
		text += fmt.Sprint(" ", slices.Concat(c.destinations, c.secrets))
	}
	return text
}

func (s *story) user() string { return fmt.Sprint("user", s.random.IntN(9)) }

func (s *story) inspect(c *storyCall) {
	c.inspected = true
	if c.tool == s.own("send") {
		for range oneOf(s, 1, 1, 2) {
			c.destinations = union(c.destinations, oneOf(s, storyAllowed, "a.example", "a.example", fmt.Sprintf("h%d.example", s.random.IntN(6))))
		}
	}
	if s.chance(25) {
		c.secrets = []string{record.SecretClass + oneOf(s, "aws_key", "stripe_key")}
	}
}

// call makes a new call. It may be in an earlier call's task, or have been held up on its way.
func (s *story) call() {
	c := &storyCall{
		id: len(s.calls) + 1, tool: oneOf(s, storyCanary, s.own("send"), s.own("send"), s.own("lookup")), denied: s.chance(35),
		agent: record.Agent{Name: oneOf(s, "support", "support", "support", "billing", "sales"), Environment: s.own("prod")},
	}
	c.end = s.now.Add(-storyBeat/2 - storyBeat*time.Duration(oneOf(s, 0, 0, 0, 0, 5)) + time.Duration(c.id)*time.Millisecond)
	c.failed = !c.denied && s.chance(20)
	if s.chance(12) {
		c.agent.Environment = s.own("staging")
	}
	if s.chance(80) {
		s.inspect(c)
	}
	for _, in := range s.model.incidents {
		if len(in.lessons) > 0 && in.ended() && s.chance(30) { // Put what may have been learnt to the test.
			l := oneOf(s, in.lessons...)
			c.agent, c.tool, c.inspected, c.destinations = l.agent, l.tool, true, []string{l.destination}
			c.secrets = union(nil, oneOf(s, l.secret, l.secret, "", record.SecretClass+"aws_key"))
		}
	}
	if len(s.calls) > 0 && s.chance(15) {
		earlier := s.calls[len(s.calls)-1]
		c.task, c.agent, c.user = earlier.task, earlier.agent, earlier.user
	} else if s.tasks, c.task = s.tasks+1, s.tasks+1; s.chance(60) {
		c.user = s.user()
	}
	if !c.denied && slices.ContainsFunc(lessonsOf(c), s.model.excused) {
		s.reasons["an excused call"]++
	}
	s.calls = append(s.calls, c)
	span := s.span(c)
	span.User = c.user
	s.say("%v", c)
	s.write(span)
	s.model.changed = append(s.model.changed, c)
}

// lateRoot ends a task, and names its user if no call did.
func (s *story) lateRoot() {
	c := oneOf(s, s.calls...)
	if s.rooted[c.task] {
		return
	}
	s.rooted[c.task] = true
	root := &record.Span{
		Ref: record.Ref{Trace: s.span(c).Trace, Span: record.SpanID{1}}, Kind: record.KindRun, Failed: record.No,
		Service: c.agent.Name, Environment: c.agent.Environment, Start: c.end.Add(-10 * storyBeat), End: s.now, User: c.user,
	}
	if root.User == "" {
		root.User = s.user()
	}
	for _, other := range s.calls {
		if other.task == c.task {
			other.user = root.User
		}
	}
	s.say("the root of task %d names %s", c.task, root.User)
	s.write(root)
}

// lateGuard sends a guard's report of an earlier call, which may show its arguments or another outcome.
func (s *story) lateGuard() {
	c := oneOf(s, s.calls...)
	if s.guarded[c.id] {
		return
	}
	s.guarded[c.id] = true
	switch {
	case !c.inspected:
		s.inspect(c)
		c.worse = len(c.secrets)+len(c.destinations) > 0
	case s.chance(40):
		c.denied = true
	case s.chance(40) && !c.denied:
		c.failed = true
	}
	span := s.span(c)
	span.Parent, span.Span, span.Reporter = span.Span, record.SpanID{byte(c.id), 2}, record.ReporterServer
	s.say("a guard reports %v", c)
	s.write(span)
	s.model.changed = union(s.model.changed, c)
}

// operate does something that the console offers for one incident.
func (s *story) operate() {
	in := oneOf(s, s.model.incidents...)
	for try := 0; in.ended() && try < 2; try++ {
		in = oneOf(s, s.model.incidents...)
	}
	kinds := []record.ActionKind{record.ActNote, record.ActResolve, record.ActFalseAlarm}
	switch {
	case in.quiet():
		kinds = append(kinds, record.ActReopen, record.ActAcknowledge, record.ActSnooze, record.ActBlock, record.ActBlock)
	case !in.ended():
		kinds = append(kinds, slices.Repeat([]record.ActionKind{record.ActAcknowledge, record.ActAcknowledge, record.ActSnooze}, 4)...)
		kinds = append(kinds, record.ActBlock, record.ActBlock)
	case len(in.exceptions) > 0:
		kinds = []record.ActionKind{record.ActNote, record.ActResolve, record.ActWithdraw, record.ActWithdraw}
	}
	id, action := in.id, record.Action{Kind: oneOf(s, kinds...), By: oneOf(s, "ann", "bob")}
	switch action.Kind {
	case record.ActBlock:
		s.toggleBlock(in, action)
		return
	case record.ActWithdraw:
		lesson := oneOf(s, in.exceptions...)
		s.reasons["a withdrawal"]++
		s.say("withdraw %v of %s", lesson, id)
		for _, x := range s.Exceptions() {
			if x.Incident == id && lessonOf(x) == lesson {
				_, err := s.Withdraw(s.Context(), x.ID, action)
				require.NoError(s, err)
			}
		}
		in.exceptions = slices.DeleteFunc(in.exceptions, func(l modelLesson) bool { return l == lesson })
		return
	case record.ActSnooze:
		action.Until = new(s.now.Add(storyBeat * time.Duration(oneOf(s, 2, 6, 180))))
		s.say("for %v:", action.Until.Sub(s.now))
	case record.ActNote:
		action.Note = fmt.Sprint("note ", len(s.script))
	}
	for range oneOf(s, 1, 1, 2) { // A double tap counts once.
		s.say("%s: %s %s %s", action.By, action.Kind, id, action.Note)
		_, err := s.Act(s.Context(), id, action, "")
		require.NoError(s, err)
	}
	s.model.act(in, action)
}

// toggleBlock blocks one of the incident's tools, or lifts the block that stands on it.
func (s *story) toggleBlock(in *modelIncident, action record.Action) {
	tool := oneOf(s, in.findings...).call.tool
	if tool == storyCanary {
		return
	}
	for _, b := range s.model.blocks {
		if b.tool == tool && b.until.IsZero() {
			s.say("unblock %s", tool)
			_, err := s.Unblock(s.Context(), "", record.Target{Tool: tool}, action)
			require.NoError(s, err)
			b.until = s.now
			return
		}
	}
	if slices.ContainsFunc(s.model.incidents, func(x *modelIncident) bool { return x.concerns(tool) && byAge(x, in) > 0 }) {
		return // The block is placed from the latest page about the tool.
	}
	s.say("block %s for %s", tool, in.id)
	_, err := s.Block(s.Context(), record.Block{Target: record.Target{Tool: tool}, Reason: "incident " + in.id, By: action.By})
	require.NoError(s, err)
	s.model.block(tool)
}

func lessonOf(x record.Exception) modelLesson {
	return modelLesson{x.Agent, x.Tool.Name, x.Destination, x.Secret}
}

// pages waits until the webhook has heard everything, and returns the pages of this step. An
// incident of the test's own marks the end, since the notifier takes its updates in order.
func (f *fleet) pages() map[string]int {
	f.markers++
	marker := fmt.Sprint("marker", f.markers)
	f.notifier.Update(nil, []record.Incident{{ID: marker, Status: record.Open, Severity: record.Critical, OpenedAt: f.now, UpdatedAt: f.now}})
	require.Eventually(f, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.paged[marker] > 0 && f.notifier.Receivers()[0].Pending == 0
	}, time.Minute, time.Millisecond)
	f.mu.Lock()
	defer f.mu.Unlock()
	paged := f.paged
	f.paged = map[string]int{}
	return paged
}

// check ends a step. A story that differs from its model fails the test, and goes no further.
func (f *fleet) check() {
	paged := f.pages()
	f.stories = slices.DeleteFunc(f.stories, func(s *story) bool {
		s.model.settle()
		if differences := s.differences(paged); len(differences) > 0 {
			f.Errorf("story %d:\n%s", s.seed, strings.Join(slices.Concat(s.script, differences), "\n"))
			return true
		}
		for _, in := range s.model.incidents {
			for _, reason := range in.pages {
				f.reasons[reason]++
			}
			in.pages = nil
		}
		return false
	})
}

// differences pairs the story's incidents with the model's by their figures, and describes those that are left over.
func (s *story) differences(paged map[string]int) (differences []string) {
	unpaired := slices.Clone(s.model.incidents)
	for _, id := range slices.Sorted(maps.Keys(s.latest)) {
		inc := s.latest[id]
		if inc.Resolution == record.Merged {
			assert.Zero(s, paged[id], "%s paged although it has merged", id)
			continue
		}
		if env := inc.Alerts[0].Environment; env != s.own("prod") && env != s.own("staging") {
			continue
		}
		if paged[id] > 0 {
			s.say("    %s pages. %s", id, inc.ReopenReason)
		}
		got := fmt.Sprintf("%+v", s.figuresOf(inc, paged[id]))
		if i := slices.IndexFunc(unpaired, func(in *modelIncident) bool { return fmt.Sprintf("%+v", in.figures()) == got }); i >= 0 {
			unpaired[i].id = id
			unpaired = slices.Delete(unpaired, i, i+1)
		} else {
			differences = append(differences, fmt.Sprintf("only the product has %s: %s", id, got))
		}
	}
	for _, in := range unpaired {
		differences = append(differences, fmt.Sprintf("only the model has %s: %+v, paging for %v", in.id, in.figures(), in.pages))
	}
	return differences
}

func (s *story) figuresOf(inc record.Incident, pages int) figures {
	im := inc.Impact
	names := func(n record.Names) []string {
		require.Len(s, n.Names, n.Count)
		return sorted(n.Names)
	}
	require.True(s, im.Complete)
	require.NotNil(s, im.LastSeen)
	out := figures{
		Status: inc.Status, Severity: inc.Severity, Stage: inc.Stage, Agents: inc.AgentCount, Pages: pages,
		Delivered: im.Delivered, Denied: im.Denied, Failed: im.Failed, Bypassed: im.Bypassed, Uninspected: im.Uninspected,
		DeliveredTo: names(im.DeliveredTo), DeniedTo: names(im.DeniedTo), FailedTo: names(im.FailedTo), Users: names(im.Users),
		Destinations: names(record.Names{Names: im.Destinations, Count: im.DestinationCount}),
		Secrets:      sorted(im.Secrets), LastSeen: im.LastSeen.UTC().Format(time.StampMilli),
	}
	for _, a := range inc.Alerts {
		out.Alerts = append(out.Alerts, alertName(a.Detector, a.Agent, a.Tool.Name))
	}
	for _, a := range inc.Actions {
		if a.Kind == record.ActNote {
			out.Notes++
		}
	}
	for _, x := range s.Exceptions() {
		if x.Incident == inc.ID {
			out.Exceptions = append(out.Exceptions, fmt.Sprint(lessonOf(x)))
		}
	}
	out.Alerts, out.Exceptions = sorted(out.Alerts), sorted(out.Exceptions)
	return out
}
