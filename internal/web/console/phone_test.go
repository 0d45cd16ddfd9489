package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

// The part of a small phone's screen that shows the page.
const phoneWidth, phoneHeight = 375, 600

func (b browser) press(selector string, status int) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.ctx, chromedp.EmulateViewport(phoneWidth, phoneHeight)))
	b.loadWith(status, chromedp.Click(chromedp.CSS(selector)))
}

func (b browser) fill(selector, value string) {
	b.Helper()
	evaluate[string](b, fmt.Sprintf("document.querySelector(%q).value = %q", selector, value))
}

// bottom returns how far down the page an element ends on a phone.
func (b browser) bottom(selector string) float64 {
	b.Helper()
	require.NoError(b, chromedp.Do(b.ctx, chromedp.EmulateViewport(phoneWidth, phoneHeight)))
	return evaluate[float64](b, fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().bottom + scrollY", selector))
}

// submitTwice posts a form once behind the page's back, as the first of two taps does, and then presses its button.
func (b browser) submitTwice(handler http.Handler, button string) {
	b.Helper()
	posted := evaluate[[]string](b, fmt.Sprintf(`{
		const button = document.querySelector(%q), to = new URL(button.form.action);
		[to.pathname + to.search, String(new URLSearchParams(new FormData(button.form, button)))]
	}`, button))
	form, err := url.ParseQuery(posted[1])
	require.NoError(b, err)
	require.Equal(b, http.StatusSeeOther, fetch(handler, posted[0], form).Code)
	b.press(button, http.StatusOK)
}

// sendsKey is a task that reads a key and sends it to an address.
func sendsKey(t *testing.T, s *site, number byte, to string) {
	at, traces := s.Monitor.Now(), ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "billing")
	spans := resource.ScopeSpans().AppendEmpty().Spans()
	for i, attributes := range []map[string]any{
		{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": hostile("read"), "gen_ai.tool.call.result": "key: " + simulate.Secret},
		{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": hostile("send"),
			"gen_ai.tool.call.arguments": fmt.Sprintf(`{"to":%q,"body":%q}`, to, simulate.Secret)},
		{"gen_ai.operation.name": "invoke_agent", "user.id": hostile("user")},
	} {
		span := spans.AppendEmpty()
		span.SetTraceID(pcommon.TraceID{number})
		span.SetSpanID(pcommon.SpanID{byte(i + 1)})
		span.SetStartTimestamp(pcommon.NewTimestampFromTime(at))
		span.SetEndTimestamp(pcommon.NewTimestampFromTime(at.Add(time.Duration(i+1) * time.Second)))
		if i < 2 {
			span.SetParentSpanID(pcommon.SpanID{3})
			span.SetStartTimestamp(span.EndTimestamp() - 1e6)
		}
		require.NoError(t, span.Attributes().FromRaw(attributes))
	}
	s.receive(t, at.Add(time.Minute), slices.Values([]ptrace.Traces{traces}))
	require.NoError(t, s.Monitor.Checkpoint(t.Context()))
}

func TestTheFormsInAPhonesBrowser(t *testing.T) {
	b := newBrowser(t)
	s := newSite(t, "tools: {'*send*': {capabilities: [external, write]}, '*read*': {capabilities: [untrusted, private]}}", time.Now())
	sendsKey(t, s, 1, "ann@partner.example")
	handler := s.handler()
	home, path := serve(t, handler), "/incidents/"+s.incident(t).ID
	count := func(kind record.ActionKind) int {
		return len(slices.DeleteFunc(s.incident(t).Actions, func(a record.Action) bool { return a.Kind != kind }))
	}
	b.load(chromedp.Navigate(home + path))

	t.Log("A note is counted in characters, and is recorded once.")
	longest := strings.Repeat("😀", 3997) + "\né."
	b.fill("[name=by]", hostile("ann"))
	b.fill("[name=note]", longest+"!")
	b.press("[value=note]", http.StatusBadRequest)
	assert.Equal(t, longest+"!", evaluate[string](b, `document.querySelector("[name=note]").value`))
	b.fill("[name=note]", longest)
	assert.Negative(t, evaluate[int](b, `document.querySelector("[name=note]").maxLength`), "the browser would cut it")
	b.submitTwice(handler, "[value=note]")
	assert.Equal(t, 1, count(record.ActNote))

	t.Log("Enter in the name does nothing, and a snooze can be undone.")
	b.submitTwice(handler, "[value=snooze]")
	evaluate[bool](b, `document.addEventListener("submit", e => { window.submitted = true; e.preventDefault() }); true`)
	require.NoError(t, chromedp.Do(b.ctx, chromedp.SendKeys(chromedp.CSS("[name=by]"), kb.Enter)))
	assert.False(t, evaluate[bool](b, "window.submitted === true"))
	assert.Equal(t, record.Snoozed, s.incident(t).Status)
	b.load(chromedp.Navigate(home + path))
	b.submitTwice(handler, "[value=reopen]")
	assert.Equal(t, record.Open, s.incident(t).Status)

	t.Log("An action covers only what its page showed.")
	b.press("[value=acknowledge]", http.StatusOK)
	sendsKey(t, s, 2, "eve@stranger.example")
	b.fill("[name=note]", "It is only our partner.")
	b.unfold(".respond details")
	assert.NotContains(t, b.text(".lessons"), "stranger")
	b.press("[value=false_alarm]", http.StatusConflict)
	assert.Equal(t, record.Open, s.incident(t).Status)
	assert.Contains(t, b.text("[role=alert]"), "the incident changed")
	assert.Contains(t, b.text(".reopened"), "Reopened")
	assert.Contains(t, b.text("#outcome .delivered"), "eve@stranger.example")
	assert.Equal(t, "It is only our partner.", evaluate[string](b, `document.querySelector("[name=note]").value`))
	inc := s.incident(t)
	require.NotEmpty(t, inc.Lessons)
	for _, lesson := range inc.Lessons {
		assert.Contains(t, b.text(".lessons"), safetext.Visible(lesson.Text))
	}
	b.fits("stale")

	t.Log("The preview comes before the block button, and a standing block shows on the first screen.")
	b.press("#contain .button", http.StatusOK)
	assert.Less(t, b.bottom(".card .foot"), b.bottom("button.primary"))
	b.submitTwice(handler, "button.primary")
	assert.Len(t, s.Monitor.Blocks(), 1)
	assert.Equal(t, 1, count(record.ActBlock))
	assert.Less(t, b.bottom(".standing"), float64(phoneHeight))
	assert.Contains(t, b.text(".standing"), "No guard enforces it")
	b.fits("standing")
	evaluate[bool](b, `document.querySelector("#contain form").parentElement.open = true`)
	b.submitTwice(handler, "#contain form span button")
	assert.Equal(t, path, evaluate[string](b, "location.pathname"))

	t.Log("What a false alarm taught is listed with what it suppressed, and can be withdrawn.")
	b.unfold(".respond details")
	b.submitTwice(handler, "[value=false_alarm]")
	sendsKey(t, s, 3, "ann@partner.example")
	exceptions := func() []record.Exception {
		found, err := apiclient.Exceptions.Call(t.Context(), apiclient.Local(handler), apiclient.ExceptionsRequest{})
		require.NoError(t, err)
		return found.Exceptions
	}
	taught := len(exceptions())
	b.press("#taught a", http.StatusOK)
	assert.Contains(t, b.text("main"), "It has suppressed 1 case")
	_, text, links := inspect(t, "/exceptions", fetch(handler, "/exceptions", nil))
	assert.Contains(t, text, safetext.Visible(hostile("ann")))
	for _, link := range links {
		assert.Equal(t, http.StatusOK, fetch(handler, link, nil).Code, link)
	}
	b.unfold(".exception")
	b.fits("exceptions")
	b.submitTwice(handler, "[name=withdraw]")
	assert.Len(t, exceptions(), taught-1)

	t.Log("A refusal is styled though its visitor may fetch nothing, and signing in keeps the page.")
	tokens := s.behind(api.Access{ReadToken: "reader", ActToken: "actor", IngestToken: "agent"})
	// This stands in for the browser's password prompt, at which the visitor gives the acting token.
	var signedIn atomic.Bool
	guarded := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.SetBasicAuth("ann", "agent"); r.URL.Path == "/sign-in" || signedIn.Load() {
			signedIn.Store(true)
			r.SetBasicAuth("ann", "actor")
		}
		tokens.ServeHTTP(w, r)
	}))
	b.loadWith(http.StatusForbidden, chromedp.Navigate(guarded+"/block?tool=a%2Fb"))
	assert.Equal(t, "8px", evaluate[string](b, `getComputedStyle(document.querySelector(".card")).borderRadius`))
	b.fits("refused")
	b.press(".ways .primary", http.StatusOK)
	assert.Equal(t, guarded+"/block?tool=a%2Fb", evaluate[string](b, "location.href"))
}
