package console_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of every page: light, dark and at a phone's width")

// patience bounds a step, since a selector that never matches would wait for ever.
const patience = 90 * time.Second

type browser struct {
	*testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(testenv.Program(t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.Flag("no-sandbox", os.Getuid() == 0), chromedp.WSURLReadTimeout(patience))
	for _, name := range []string{"disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
		"disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900)))
	return b
}

// load runs steps that lead to another page.
func (b browser) load(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.loadWith(http.StatusOK, steps...)
}

func (b browser) loadWith(status int, steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, steps...)
	require.NoError(b, err)
	require.EqualValues(b, status, response.Status, response.URL)
}

func evaluate[T any](b browser, script string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	require.NoError(b, err)
	return value
}

func (b browser) text(selector string) string {
	b.Helper()
	return evaluate[string](b, fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

// unfold opens a details element from the keyboard.
func (b browser) unfold(selector string) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b, chromedp.Do(ctx, chromedp.SendKeys(chromedp.CSS(selector+" summary"), kb.Enter)))
}

// fits checks that the page needs no sideways scrolling on a phone, and takes the pictures.
func (b browser) fits(name string) {
	b.Helper()
	for _, view := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 375}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		require.NoError(b, chromedp.Do(b.ctx, chromedp.EmulateViewport(view.width, 900)))
		assert.LessOrEqual(b, evaluate[int64](b, "document.documentElement.scrollWidth"), view.width, name)
		if *screenshots == "" {
			continue
		}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}})
		require.NoError(b, err)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		require.NoError(b, err)
		require.NoError(b, os.WriteFile(filepath.Join(*screenshots, name+"-"+view.name+".png"), picture, 0o600))
	}
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestFromPageToAnswerInABrowser(t *testing.T) {
	b := newBrowser(t)
	// Pictures are worth a day of history and a clock that moves as a server's does.
	history, stride := 2*time.Hour, 20*time.Minute
	if *screenshots != "" {
		history, stride = simulate.History, 2*time.Minute
	}
	end := time.Now()
	story := simulate.StoryEnding(end)
	s := newSite(t, simulate.Policy, story.At(simulate.RugPull))
	// A proxy that adds a path must not break a link, a form or a redirect.
	const prefix = "/behind/a/proxy"
	home := serve(t, http.StripPrefix(prefix, s.handler())) + prefix + "/"

	s.receive(t, story.At(simulate.RugPull), slices.Values([]ptrace.Traces{}))
	b.load(chromedp.Navigate(home))
	assert.Equal(t, "Connect an agent", b.text("h1"))
	b.fits("welcome")

	stream := simulate.Fleet{Story: story}.Stream(end.Add(-history))
	for at := story.At(simulate.RugPull); at.Before(end); at = at.Add(stride) {
		s.receive(t, at, stream.Until(at))
	}
	s.receive(t, end, stream.Until(end))
	require.NoError(t, s.Monitor.Checkpoint(t.Context()))

	b.load(chromedp.Click(chromedp.CSS(".button.primary")))
	assert.Equal(t, "8px", evaluate[string](b, `getComputedStyle(document.querySelector(".card")).borderRadius`),
		"the style sheet passes the security policy")
	b.unfold(".agent:last-of-type")
	assert.Contains(t, b.text(".agent[open]"), "share_shift")
	b.fits("overview")

	b.load(chromedp.Click(chromedp.CSS(".incident-list .title")))
	for _, fact := range []string{"Yes, ", simulate.Drop, "stripe", simulate.Victim, simulate.Suspect} {
		assert.Contains(t, b.text(".facts"), fact)
	}
	assert.Contains(t, b.text(".chart .legend"), "expected")
	assert.Positive(t, evaluate[float64](b, `document.querySelector(".chart rect.after").getBoundingClientRect().width`))
	assert.NotEmpty(t, b.text("#timeline ins"))
	assert.Contains(t, b.text("#left"), simulate.Drop)
	assert.Contains(t, b.text("#radius"), simulate.Victim)
	b.fits("incident")

	b.load(chromedp.SendKeys(chromedp.CSS("[name=by]"), "on call"), chromedp.SendKeys(chromedp.CSS("[value=acknowledge]"), kb.Enter))
	assert.Equal(t, record.Acknowledged, s.incident(t).Status)
	assert.Equal(t, "acknowledged", b.text(".status-acknowledged"))
	assert.Contains(t, b.text(".activity"), "on call")
	assert.Equal(t, "on call", evaluate[string](b, `document.querySelector("[name=by]").value`))
	b.unfold(".respond details")
	b.fits("acknowledged")

	b.load(chromedp.Click(chromedp.CSS("#left a[href*='task?']")))
	assert.Contains(t, b.text(".steps .marked"), simulate.Suspect)
	assert.Contains(t, b.text(".steps"), simulate.Drop)
	b.fits("task")

	b.load(chromedp.Click(chromedp.CSS(".steps .marked a")))
	assert.Contains(t, b.text("h1"), simulate.Suspect)
	assert.NotEmpty(t, b.text(".version ins"))
	b.fits("tool")

	b.load(chromedp.Click(chromedp.CSS("nav a[href$=lookup]")))
	b.load(chromedp.SendKeys(chromedp.CSS("[name=value]"), simulate.Drop+kb.Enter))
	assert.Contains(t, b.text(".matches"), "send_email")
	b.fits("lookup")

	for name, path := range map[string]string{
		"incidents": "incidents", "tools": "tools", "runbooks": "runbooks", "runbook": "runbooks/hijack",
		"exposure": "exposure?incident=" + s.incident(t).ID, "timeline": "timeline?tool=" + simulate.CanaryTool,
	} {
		b.load(chromedp.Navigate(home + path))
		b.fits(name)
	}

	nasty := hostileSite(t)
	base := serve(t, nasty.handler())
	for name, path := range map[string]string{
		"overview": "/", "incident": "/incidents/" + nasty.incident(t).ID, "tools": "/tools",
		"task": "/task?id=" + url.QueryEscape(hostile("task")), "tool": "/tool?name=" + url.QueryEscape(hostile("read")),
	} {
		b.load(chromedp.Navigate(base + path))
		assert.Contains(t, b.text("main"), "<pwn onx=1>")
		assert.Equal(t, "<U+202E><U+200B><U+001B>", b.text(".cp"))
		b.fits("hostile-" + name)
	}
	assert.False(t, evaluate[bool](b, `{
		const script = document.createElement("script");
		script.textContent = "window.ran = true";
		document.body.append(script);
		window.ran === true
	}`), "a script that got into a page would not run")
}
