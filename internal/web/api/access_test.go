package api

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

func statusOf(a Access, level apiclient.Access, r *http.Request) int {
	recorder := httptest.NewRecorder()
	a.shield(a.require(level, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))).ServeHTTP(recorder, r)
	return recorder.Code
}

func TestTokens(t *testing.T) {
	const ok, who, no = http.StatusOK, http.StatusUnauthorized, http.StatusForbidden
	// The statuses are for reading and acting with: no token, "ingest", "r", "a".
	for name, c := range map[string]struct {
		access Access
		want   [8]int
	}{
		"none set":           {Access{}, [8]int{ok, ok, ok, ok, ok, ok, ok, ok}},
		"both":               {Access{ReadToken: "r", ActToken: "a"}, [8]int{who, who, who, who, ok, no, ok, ok}},
		"reading only":       {Access{ReadToken: "r"}, [8]int{who, who, who, who, ok, no, who, who}},
		"acting on loopback": {Access{ActToken: "a"}, [8]int{who, who, who, who, who, who, ok, ok}},
		"ingest only":        {Access{IngestToken: "ingest"}, [8]int{ok, who, ok, no, ok, who, ok, who}},
		"all three":          {Access{ReadToken: "r", ActToken: "a", IngestToken: "ingest"}, [8]int{who, who, no, no, ok, no, ok, ok}},
		"proxied, none set":  {Access{Proxied: true}, [8]int{ok, no, ok, no, ok, no, ok, no}},
		"proxied, acting":    {Access{ActToken: "a", Proxied: true}, [8]int{who, who, who, who, who, who, ok, ok}},
		"acting, remote":     {Access{ActToken: "a", Remote: true}, [8]int{who, who, who, who, who, who, ok, ok}},
	} {
		for _, asBrowser := range []bool{false, true} {
			var got []int
			for _, token := range []string{"", "ingest", "r", "a"} {
				r := httptest.NewRequest(http.MethodGet, "http://localhost:4380/", nil)
				if r.Header.Set("Authorization", "Bearer "+token); asBrowser {
					r.SetBasicAuth("anybody", token)
				}
				got = append(got, statusOf(c.access, apiclient.Read, r), statusOf(c.access, apiclient.Act, r))
			}
			assert.Equal(t, c.want[:], got, name)
		}
	}
}

func TestGuardsFetchBlocksWithAnyToken(t *testing.T) {
	for token, want := range map[string]int{"": 401, "wrong": 401, "ingest": 200, "a": 200} {
		r := httptest.NewRequest(http.MethodPost, "http://localhost:4380/", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		assert.Equal(t, want, statusOf(Access{ActToken: "a", IngestToken: "ingest"}, apiclient.Guard, r), token)
	}
}

func TestALoopbackServerRefusesForeignHosts(t *testing.T) {
	access := Access{Hosts: []string{"toolvigil.example"}}
	for host, want := range map[string]int{
		"localhost:4380": 200, "127.0.0.1:4380": 200, "[::1]:4380": 200, "Toolvigil.example": 200,
		"rebound.example:4380": 403, "localhost.example": 403, "127.0.0.1.example": 403,
	} {
		assert.Equal(t, want, statusOf(access, apiclient.Read, httptest.NewRequest(http.MethodGet, "http://"+host+"/", nil)), host)
	}
	assert.Equal(t, 200, statusOf(Access{Remote: true}, apiclient.Read, httptest.NewRequest(http.MethodGet, "http://pod-7:4380/", nil)))
}

func TestAnotherSiteCannotAct(t *testing.T) {
	for header, want := range map[[2]string]int{
		{"Sec-Fetch-Site", "same-origin"}: 200, {"Origin", "http://localhost:4380"}: 200, {"User-Agent", "curl"}: 200,
		{"Sec-Fetch-Site", "cross-site"}: 403, {"Sec-Fetch-Site", "same-site"}: 403, {"Origin", "http://localhost:3000"}: 403,
	} {
		r := httptest.NewRequest(http.MethodPost, "http://localhost:4380/", nil)
		r.Header.Set(header[0], header[1])
		assert.Equal(t, want, statusOf(Access{}, apiclient.Act, r), header)
	}
}
