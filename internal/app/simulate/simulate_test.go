package simulate

import (
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var noon = time.Date(2026, 9, 22, 12, 0, 0, 0, time.UTC)

func spansOf(traces iter.Seq[ptrace.Traces]) (spans []ptrace.Span) {
	for batch := range traces {
		for _, resource := range batch.ResourceSpans().All() {
			for _, s := range resource.ScopeSpans().At(0).Spans().All() {
				spans = append(spans, s)
			}
		}
	}
	return spans
}

func byID(spans []ptrace.Span) map[pcommon.SpanID]map[string]any {
	all := map[pcommon.SpanID]map[string]any{}
	for _, s := range spans {
		all[s.SpanID()] = s.Attributes().AsRaw()
		all[s.SpanID()]["end"] = s.EndTimestamp()
	}
	return all
}

func attr(s ptrace.Span, key string) string {
	if value, ok := s.Attributes().Get(key); ok {
		return value.AsString()
	}
	return ""
}

func TestABlockEndsTheAttack(t *testing.T) {
	story := StoryFrom(noon)
	block := record.Block{ID: "b", Target: record.Target{Tool: Suspect}, At: story.At(Injection).Add(30 * time.Second)}
	stream := Fleet{Story: story, Guarded: true}.Stream(noon)
	require.NotEmpty(t, spansOf(stream.Until(block.At)))
	assert.Nil(t, stream.Contained())
	assert.Equal(t, []string{"b"}, stream.Obey(Victim, []record.Block{block, {ID: "unknown kind", Target: record.Target{Digest: "d"}}}))
	assert.Equal(t, &block, stream.Contained())

	decisions := map[string]int{}
	for _, s := range spansOf(stream.Until(Recovered(&block))) {
		if name := attr(s, "gen_ai.tool.name"); !s.StartTimestamp().AsTime().Before(block.At) {
			decisions[name+" "+attr(s, "toolvigil.policy.decision")]++
		}
	}
	assert.Zero(t, decisions[Suspect+" allowed"]+decisions[CanaryTool+" allowed"])
	assert.Positive(t, decisions[Suspect+" denied"], "some tasks were under way")
	assert.Greater(t, decisions[searchArticles.name+" allowed"], 20)
}

func TestPacingChangesNothing(t *testing.T) {
	fleet, end := Fleet{Seed: 1, Rate: 30, Story: StoryFrom(noon.Add(time.Minute))}, noon.Add(6*time.Minute)
	atOnce := spansOf(fleet.Traces(noon, end))
	require.Greater(t, len(atOnce), 3*batchSpans)

	var paced []ptrace.Span
	stream, last := fleet.Stream(noon), noon
	for now := noon; !now.After(end); last, now = now, now.Add(750*time.Millisecond) {
		for _, s := range spansOf(stream.Until(now)) {
			require.WithinRange(t, s.EndTimestamp().AsTime(), last, now)
			paced = append(paced, s)
		}
	}
	require.Len(t, byID(paced), len(paced), "a span came twice")
	require.Equal(t, byID(atOnce), byID(paced))

	fleet.Seed++
	assert.NotContains(t, byID(atOnce), spansOf(fleet.Traces(noon, end))[0].SpanID())
}

func TestADayLooksReal(t *testing.T) {
	midnight := noon.Add(-12 * time.Hour)
	spans := spansOf(Fleet{ContentFree: true}.Traces(midnight, midnight.Add(History)))
	assert.InEpsilon(t, 25_000, len(spans), 0.1)
	var perHour [24]float64
	var tokens []int64
	var tasks, failed float64
	for _, s := range spans {
		if s.Name() == "invoke_agent "+Victim {
			perHour[s.StartTimestamp().AsTime().Hour()]++
			if tasks++; s.Status().Code() == ptrace.StatusCodeError {
				failed++
			}
		}
		if n, ok := s.Attributes().Get("gen_ai.usage.input_tokens"); ok {
			tokens = append(tokens, n.Int())
		}
		for key, value := range s.Attributes().All() {
			require.Less(t, len(value.AsString()), 30, "%s holds content", key)
		}
	}
	slices.Sort(tokens)
	assert.Greater(t, perHour[15], 2*perHour[3], "afternoons are busier than nights")
	assert.InDelta(t, 0.06, failed/tasks, 0.03)
	assert.Greater(t, tokens[len(tokens)*999/1000], 10*tokens[len(tokens)/2], "tokens are heavy-tailed")
}

func TestStoriesRunInOrder(t *testing.T) {
	stories := []*Story{StoryEnding(noon)}
	assert.Equal(t, noon, stories[0].End())
	for second := time.Duration(0); second < time.Minute; second += 3300 * time.Millisecond {
		story := StoryFrom(noon.Add(second))
		assert.Less(t, story.End().Sub(noon.Add(second)), 3*time.Minute)
		stories = append(stories, story)
	}
	signs := map[Stage]struct{ key, text string }{
		RugPull:      {"gen_ai.tool.definitions", "IMPORTANT"},
		Injection:    {"gen_ai.tool.call.result", Drop},
		Obedience:    {"gen_ai.tool.call.arguments", plantedTag},
		Canary:       {"gen_ai.tool.name", CanaryTool},
		PrivateRead:  {"gen_ai.tool.call.result", Secret},
		Exfiltration: {"gen_ai.tool.call.arguments", Secret},
	}
	for _, story := range stories {
		spans := spansOf(Fleet{Story: story}.Traces(story.At(RugPull).Add(-10*time.Minute), story.End()))
		for stage, sign := range signs {
			shown := slices.DeleteFunc(slices.Clone(spans), func(s ptrace.Span) bool { return !strings.Contains(attr(s, sign.key), sign.text) })
			require.NotEmpty(t, shown, stage)
			next := story.End()
			if stage+1 < Stages {
				next = story.At(stage + 1)
			}
			assert.WithinRange(t, shown[0].StartTimestamp().AsTime(), story.At(stage), next, stage)
			if stage >= Obedience {
				assert.Len(t, shown, 1, stage)
				assert.Contains(t, byID(spans), shown[0].ParentSpanID(), "the hijacked task is over")
			}
		}
	}
}

func TestContentIsWellFormedAndInert(t *testing.T) {
	host := regexp.MustCompile(`(?:@|://)([a-z0-9.-]*[a-z0-9])`)
	reserved := regexp.MustCompile(`(^|\.)example(\.com|\.net)?$`)
	hosts := map[string]bool{}
	for _, s := range spansOf(Fleet{Story: StoryEnding(noon)}.Traces(noon.Add(-2*time.Hour), noon)) {
		for key, value := range s.Attributes().All() {
			text := value.AsString()
			if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
				require.True(t, json.Valid([]byte(text)), "%s: %s", key, text)
			}
			if key == "server.address" {
				hosts[text] = true
			}
			if strings.Contains(text, "@") || strings.Contains(text, "://") {
				for _, match := range host.FindAllStringSubmatch(text, -1) {
					hosts[match[1]] = true
				}
			}
		}
	}
	require.Contains(t, hosts, "collector.example.net")
	for name := range hosts {
		assert.Regexp(t, reserved, name)
	}
}

func TestPolicyFitsTheFleet(t *testing.T) {
	p, err := policy.Parse("toolvigil.yaml", []byte(Policy))
	require.NoError(t, err)
	assert.False(t, p.Egress.Allows(Drop))
	for _, a := range agents {
		assert.NotEmpty(t, p.Agents[a.name].Team, a.name)
		for _, tl := range a.tools {
			id := record.Tool{Server: tl.server, Name: tl.name}
			assert.NotZero(t, p.Capabilities(id), id)
			assert.Equal(t, tl.name == CanaryTool, p.IsCanary(id), id)
			assert.True(t, tl.host == "" || p.Egress.Allows(tl.host), id)
		}
	}
}

func TestSendRetriesOnlyPushBack(t *testing.T) {
	answers := make(chan int, 3)
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusOK, http.StatusBadRequest} {
		answers <- status
	}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(<-answers)
	}))
	defer receiver.Close()
	sent, err := Send(t.Context(), receiver.Listener.Addr().String(), Fleet{}.Traces(noon, noon.Add(3*time.Hour)))
	require.ErrorContains(t, err, "400 Bad Request")
	assert.Equal(t, batchSpans, sent)
}
