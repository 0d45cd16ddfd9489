package console_test

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

const formMark = `<form class="respond"`

func TestResponding(t *testing.T) {
	s := hostileSite(t)
	open, page := s.handler(), "/incidents/"+s.incident(t).ID
	action := func(kind string) url.Values { return url.Values{"kind": {kind}, "by": {"on call"}, "for": {"4h"}} }
	unchanged := func(t *testing.T) {
		inc := s.incident(t)
		assert.Equal(t, record.Open, inc.Status)
		assert.Len(t, inc.Actions, 1)
	}
	password := func(token string) []string {
		return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("night-shift:"+token))}
	}
	tokens := s.behind(api.Access{ReadToken: "reader", ActToken: "actor"})

	t.Run("another site cannot act", func(t *testing.T) {
		for _, headers := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
			{"Origin", "https://evil.example"}} {
			assert.Equal(t, http.StatusForbidden, fetch(open, page, action("resolve"), headers...).Code)
			assert.Equal(t, http.StatusForbidden, fetch(tokens, page, action("resolve"), append(headers, password("actor")...)...).Code)
		}
		assert.Equal(t, http.StatusOK, fetch(open, page+"?"+action("resolve").Encode(), nil).Code)
		unchanged(t)
	})

	t.Run("pages need the reading token, and forms the acting one", func(t *testing.T) {
		for _, path := range []string{"/", page, "/tools", "/lookup", "/runbooks/canary", "/no-such-page"} {
			assert.Equal(t, http.StatusUnauthorized, fetch(tokens, path, nil).Code, path)
			assert.Equal(t, http.StatusUnauthorized, fetch(tokens, path, nil, password("wrong")...).Code, path)
		}
		reading := fetch(tokens, page, nil, password("reader")...)
		assert.Equal(t, http.StatusOK, reading.Code)
		assert.NotContains(t, reading.Body.String(), formMark)
		assert.Contains(t, reading.Body.String(), "Sign in with the acting token")
		assert.Equal(t, http.StatusForbidden, fetch(tokens, page, action("resolve"), password("reader")...).Code)
		assert.Equal(t, http.StatusUnauthorized, fetch(tokens, page, action("resolve")).Code)
		assert.Contains(t, fetch(s.behind(api.Access{ReadToken: "reader"}), page, nil, password("reader")...).Body.String(), "no acting token")
		unchanged(t)
	})

	t.Run("signing in asks again, in the API's realm", func(t *testing.T) {
		asked := fetch(tokens, "/sign-in", nil, password("reader")...)
		assert.Equal(t, http.StatusUnauthorized, asked.Code)
		assert.Equal(t, fetch(tokens, "/", nil).Header().Get("WWW-Authenticate"), asked.Header().Get("WWW-Authenticate"))
		for next, want := range map[string]string{
			"/block?incident=i&tool=a%2Fb": "./block?incident=i&tool=a%2Fb", "": "./", "//evil.example/x": "./x", "https://evil.example": "./",
			`/\evil.example`: "./%5Cevil.example", "/../../other": "./other", "/%2e%2e/other": "./other", "javascript:alert(1)": "./", "/\t/x": "./",
		} {
			assert.Equal(t, want, fetch(tokens, "/sign-in?next="+url.QueryEscape(next), nil, password("actor")...).Header().Get("Location"), next)
		}
	})

	t.Run("a recording offers no action and takes none", func(t *testing.T) {
		frozen, err := monitor.Inspect(t.Context(), s.Store, monitor.Options{})
		require.NoError(t, err)
		recording := api.New(api.Options{Store: s.Store, Monitor: frozen})
		assert.Contains(t, fetch(recording, "/", nil).Body.String(), page)
		shown := fetch(recording, page, nil)
		assert.Equal(t, http.StatusOK, shown.Code)
		assert.NotContains(t, shown.Body.String(), formMark)
		assert.Equal(t, http.StatusBadRequest, fetch(recording, page, action("resolve")).Code)
		unchanged(t)
	})

	t.Run("a refused form says why, and keeps the note", func(t *testing.T) {
		refused := fetch(open, page, url.Values{"kind": {"note"}, "by": {" "}, "note": {"a long story"}})
		assert.Equal(t, http.StatusBadRequest, refused.Code)
		assert.Contains(t, refused.Body.String(), "who is acting")
		assert.Contains(t, refused.Body.String(), "a long story</textarea>")
		unchanged(t)
	})

	t.Run("each button does what it says", func(t *testing.T) {
		form := fetch(tokens, page, nil, password("actor")...).Body.String()
		assert.Contains(t, form, `name="by" value="night-shift"`)
		for _, step := range []struct {
			kind       string
			status     record.IncidentStatus
			resolution record.Resolution
		}{
			{"acknowledge", record.Acknowledged, ""}, {"snooze", record.Snoozed, ""}, {"resolve", record.Resolved, record.Closed},
			{"false_alarm", record.Resolved, record.FalseAlarm}, {"accept", record.Resolved, record.Accepted},
		} {
			require.Contains(t, form, `name="kind" value="`+step.kind+`"`)
			done := fetch(tokens, page, action(step.kind), password("actor")...)
			require.Equal(t, http.StatusSeeOther, done.Code, done.Body)
			assert.Equal(t, "./.."+page, done.Header().Get("Location"))
			inc := s.incident(t)
			assert.Equal(t, step.status, inc.Status)
			assert.Equal(t, step.resolution, inc.Resolution)
			assert.Equal(t, "on call", inc.Actions[len(inc.Actions)-1].By)
			if step.kind == "snooze" {
				assert.Equal(t, s.Monitor.Now().Add(4*time.Hour), *inc.SnoozedUntil)
			}
		}
	})
}
