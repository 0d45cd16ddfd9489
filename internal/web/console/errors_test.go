package console_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/web/api"
	"github.com/toolvigil/toolvigil/internal/web/console"
)

// behind returns the site's handler with some access rules.
func (s *site) behind(access api.Access) http.Handler {
	opts := s.Options
	opts.Access = access
	return api.New(opts)
}

func TestEveryRefusalInABrowserIsAPage(t *testing.T) {
	s := newSite(t, "", time.Now())
	open, tokens := s.handler(), s.behind(api.Access{ReadToken: "reader", ActToken: "actor", IngestToken: "agent"})
	standby := api.NewStandby(s.Options, func() (*url.URL, error) { return nil, errors.New("no detector is active") })
	form := url.Values{"by": {"ann"}}
	bearer := func(token string) []string { return []string{"Authorization", "Bearer " + token} }

	for name, c := range map[string]struct {
		handler            http.Handler
		path               string
		form               url.Values
		headers            []string
		status             int
		says, recoveryLink string
	}{
		"no token": {tokens, "/incidents/x?a=b", nil, nil, 401, "needs the reading token", "./../incidents/x?a=b"},
		"the reading token": {tokens, "/incidents/x", form, bearer("reader"), 403,
			"needs the acting token", "./../sign-in?next=%2Fincidents%2Fx"},
		"the ingest token": {tokens, "/tools", nil, bearer("agent"), 403, "needs the reading token", "./sign-in?next=%2Ftools"},
		"signing in":       {tokens, "/sign-in?next=/tools", nil, bearer("agent"), 401, "needs the acting token", "./tools"},
		"signing in to read": {s.behind(api.Access{ReadToken: "reader", IngestToken: "agent"}), "/sign-in", nil, bearer("agent"), 401,
			"needs the reading token", "./sign-in"},
		"another site":      {open, "/block?tool=x", form, []string{"Sec-Fetch-Site", "cross-site"}, 403, "another site", "./block?tool=x"},
		"no such route":     {open, "/api/v1/nothing", nil, nil, 404, "there is no GET", "./../../"},
		"the wrong method":  {open, "/tools", form, nil, 404, "no page", "./"},
		"too large":         {open, "/incidents/x", url.Values{"note": {strings.Repeat("x", 2<<20)}}, nil, 413, "shorten", "./../incidents/x"},
		"a nameless lifter": {open, "/blocks?lift=x&incident=y", url.Values{}, nil, 400, "who is acting", "./incidents/y"},
		"a download": {open, "/api/v1/timeline/export/csv?incident=" + url.QueryEscape(payload), nil, nil, 404,
			"<pwn onx=1>", "./../../../../"},
		"a standby":   {standby, "/incidents", nil, nil, 503, "no detector is active", "./incidents"},
		"a collector": {api.NewCollector(s.Options), "/", nil, nil, 404, "ask a detector", "./"},
	} {
		t.Run(name, func(t *testing.T) {
			response := fetch(c.handler, c.path, c.form, append(c.headers, "Accept", "text/html")...)
			page := response.Body.String()
			assert.Equal(t, c.status, response.Code)
			assert.Equal(t, "text/html; charset=utf-8", response.Header().Get("Content-Type"))
			assert.Equal(t, c.status == http.StatusUnauthorized, response.Header().Get("WWW-Authenticate") != "")
			assert.Contains(t, page, strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(c.says))
			assert.NotContains(t, page, "<pwn")
			assert.False(t, strings.ContainsFunc(page, func(r rune) bool { return r != '\n' && safetext.Invisible(r) }))
			_, links, _ := strings.Cut(page, `<p class="ways">`)
			assert.Contains(t, links, `href="`+c.recoveryLink+`"`)
		})
	}

	t.Run("programs still get JSON", func(t *testing.T) {
		assert.JSONEq(t, `{"error":"this needs the reading token"}`, fetch(tokens, "/api/v1/status", nil).Body.String())
	})
	t.Run("a wrong host is led to one that is answered", func(t *testing.T) {
		base := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Host = "elsewhere.example"
			recorder := httptest.NewRecorder()
			open.ServeHTTP(recorder, r)
			assert.Equal(t, http.StatusForbidden, recorder.Code)
			assert.Regexp(t, `href="http://127.0.0.1:\d+/tools\?period=7d"`, recorder.Body.String())
			w.WriteHeader(http.StatusNoContent)
		}))
		if response, err := http.Get(base + "/tools?period=7d"); assert.NoError(t, err) {
			assert.NoError(t, response.Body.Close())
		}
	})
}

func TestTheWelcomePageNamesTheRealEndpoint(t *testing.T) {
	s := newSite(t, "", time.Now())
	welcome := func(access api.Access) string {
		_, text, _ := inspect(t, "/", fetch(s.behind(access), "/", nil))
		return text
	}
	plain := welcome(api.Access{Ingest: console.Ingest{HTTP: "http://127.0.0.1:14318", GRPC: "http://127.0.0.1:14317"}})
	assert.Contains(t, plain, "=production\nexport OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:14318\n")
	assert.Contains(t, plain, "http://127.0.0.1:14317")
	assert.NotContains(t, plain, "Authorization")

	guarded := welcome(api.Access{IngestToken: "s3cret", Ingest: console.Ingest{GRPC: "https://0.0.0.0:9000"}})
	assert.Contains(t, guarded, "ENDPOINT=https://localhost:9000\nexport OTEL_EXPORTER_OTLP_PROTOCOL=grpc\nexport OTEL_EXPORTER_OTLP_HEADERS=")
	assert.NotContains(t, guarded, "s3cret")
	assert.Contains(t, welcome(api.Access{}), "takes no spans itself")
}
