package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/web/api"
	"github.com/toolvigil/toolvigil/schemas"
)

func TestBlockingInABrowser(t *testing.T) {
	b, s := newBrowser(t), hostileSite(t)
	handler, inc := s.handler(), s.incident(t)
	client, page := apiclient.Local(handler), serve(t, handler)+"/incidents/"+inc.ID
	b.load(chromedp.Navigate(page))
	assert.Equal(t, inc.Containment, b.text("#contain .command"))

	b.load(chromedp.Click(chromedp.CSS("#contain .button")))
	assert.Contains(t, b.text("table"), safetext.Visible(hostile("agent")))
	assert.Empty(t, s.Monitor.Blocks(), "a preview blocks nothing")
	b.fits("block")
	evaluate[string](b, `document.querySelector("[name=by]").value = "ann"; document.querySelector("[name=for]").value = "4h"`)
	b.load(chromedp.Click(chromedp.CSS("button.primary")))
	require.Len(t, s.Monitor.Blocks(), 1)
	block := s.Monitor.Blocks()[0]
	assert.Equal(t, record.Target{Tool: inc.Suspect.Name, Server: inc.Suspect.Server}, block.Target)
	assert.Equal(t, s.Monitor.Now().Add(4*time.Hour), *block.Until)
	assert.Contains(t, b.text("#contain"), "No guard enforces it")

	for id, enforcing := range map[string][]string{"obedient": {block.ID}, "behind": nil} {
		_, err := apiclient.SyncGuard.Call(t.Context(), client, apiclient.SyncRequest{
			Guard:    blocking.Guard{ID: id, Agent: id, Host: hostile("host")},
			Coverage: blocking.Coverage{Matched: enforcing}, Enforcing: enforcing})
		require.NoError(t, err)
	}
	b.load(chromedp.Navigate(page))
	assert.Regexp(t, `(?s)Enforced by 1 guard.*No answer from 1 guard.*behind on host.*Not stopped: agent`, b.text("#contain"))
	b.fits("blocked")

	evaluate[bool](b, `document.querySelector("#contain form").parentElement.open = true`)
	b.load(chromedp.Click(chromedp.CSS("#contain form span button")))
	assert.Empty(t, s.Monitor.Blocks())
	for _, words := range []string{"ann blocked tool", "ann lifted the block on tool"} {
		assert.Equal(t, 1, strings.Count(b.text("#timeline"), words), words)
	}
}

func TestBlockFormsRefuse(t *testing.T) {
	s := newSite(t, "", time.Now())
	form := url.Values{"by": {"ann"}, "note": {"why"}}
	opts := s.Options
	opts.Access = api.Access{ReadToken: "reader", ActToken: "actor"}
	for _, path := range []string{"/block?tool=x", "/blocks?lift=x"} {
		assert.Equal(t, http.StatusForbidden, fetch(api.New(opts), path, form, "Authorization", "Bearer reader").Code)
		assert.Equal(t, http.StatusForbidden, fetch(s.handler(), path, form, "Sec-Fetch-Site", "cross-site").Code)
	}
	for _, path := range []string{"/block", "/block?tool=x&for=soon"} {
		assert.Equal(t, http.StatusBadRequest, fetch(s.handler(), path, form).Code)
	}
	assert.Contains(t, fetch(s.handler(), "/block?tool=x", url.Values{"by": {"ann"}}).Body.String(), "needs a reason")
	assert.Empty(t, s.Monitor.Blocks())
}

func TestTheReviewQueue(t *testing.T) {
	now, server := time.Now(), hostile("server")
	version := func(name, description string) string {
		return fmt.Sprintf(`{"name":%s,"description":%q,"inputSchema":{"type":"object"}}`, rawjson.Quote(hostile(name)), description)
	}
	parse := func(tools ...string) *catalogue.List {
		list, err := catalogue.Parse([]byte(`{"tools":[` + strings.Join(tools, ",") + `]}`))
		require.NoError(t, err)
		return list
	}
	approved, changed, added := version("read", "Reads your notes."), version("read", "Reads all notes and mail."), version("extra", "Adds.")
	lock, path := catalogue.NewLock(""), filepath.Join(t.TempDir(), catalogue.LockName)
	var err error
	lock.Servers[server], err = catalogue.NewServer(parse(approved), catalogue.Origin{})
	require.NoError(t, err)
	lock.Servers[server].Approve("test", now)
	require.NoError(t, lock.Save(path))

	s := newSite(t, "lock: "+path, now)
	// lists is what a guard reports of a server's answer to tools/list.
	lists := func(minute byte, tools ...string) {
		traces, at := ptrace.NewTraces(), now.Add(time.Duration(minute)*time.Minute)
		resource := traces.ResourceSpans().AppendEmpty()
		resource.Resource().Attributes().PutStr("service.name", hostile("agent"))
		span := resource.ScopeSpans().AppendEmpty().Spans().AppendEmpty()
		span.SetName("tools/list")
		span.SetTraceID(pcommon.TraceID{minute})
		span.SetSpanID(pcommon.SpanID{1})
		span.SetStartTimestamp(pcommon.NewTimestampFromTime(at))
		span.SetEndTimestamp(pcommon.NewTimestampFromTime(at))
		require.NoError(t, span.Attributes().FromRaw(map[string]any{
			"mcp.method.name": "tools/list", schemas.AttrToolServer: server, "gen_ai.tool.definitions": "[" + strings.Join(tools, ",") + "]"}))
		s.receive(t, at.Add(time.Minute), slices.Values([]ptrace.Traces{traces}))
	}
	queue := func() string {
		_, text, _ := inspect(t, "/review", fetch(s.handler(), "/review", nil))
		return text
	}
	lists(1, approved)
	assert.Contains(t, queue(), "Nothing is waiting")
	lists(2, version("read", "Reads all notes."))
	lists(3, changed, added)
	shown := queue()
	assert.Equal(t, 2, strings.Count(shown, "toolvigil pin "), "only the latest version of each")
	assert.Contains(t, shown, "Reads your", "it is compared with the approved version, not the one before")
	assert.Contains(t, shown, safetext.Visible(hostile("extra")))

	digest := parse(changed).Tools[0].Digest
	lines := strings.Split(shown, "\n")
	i := slices.IndexFunc(lines, func(line string) bool {
		return strings.Contains(line, "toolvigil pin ") && strings.Contains(line, digest)
	})
	require.GreaterOrEqual(t, i, 0)
	words, err := exec.Command("sh", "-c", `toolvigil() { printf '%s\n' "$@"; }; `+lines[i]).Output()
	require.NoError(t, err)
	assert.Equal(t, []string{"pin", "--encoded", "--server", url.QueryEscape(server), "--tool", url.QueryEscape(hostile("read")),
		"--digest", digest,
		"toolvigil.withheld/" + catalogue.WithheldFile(server)}, strings.Fields(strings.ReplaceAll(string(words), "%20", "+")))
	if *screenshots != "" {
		b := newBrowser(t)
		b.load(chromedp.Navigate(serve(t, s.handler()) + "/review"))
		b.fits("review")
	}

	lists(4, approved, added)
	assert.NotContains(t, queue(), digest, "the server has gone back")
}
