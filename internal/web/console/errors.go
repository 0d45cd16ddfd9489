package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// An errorPage says why a request was refused, and where to go from there.
type errorPage struct {
	Heading string
	Err     error
	Ways    []way
}

type way struct{ Label, Link string }

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*apiclient.Error](err); ok {
		return refusal.Status
	}
	return http.StatusInternalServerError
}

func (v *visit) fail(err error) {
	v.status = statusOf(err)
	v.showError(err, v.waysForward())
}

func (v *visit) showError(err error, ways []way) {
	page := errorPage{"This page cannot be shown", err, ways}
	if v.status == http.StatusUnauthorized {
		page.Heading = "Sign in with any name, and a token as the password"
	} else if v.r.Method == http.MethodPost {
		page.Heading = "The form was not accepted"
	}
	if v.render("error", http.StatusText(v.status), page) != nil {
		http.Error(v.w, err.Error(), v.status)
	}
}

// waysForward relies on every form being posted to an address that is also a page.
func (v *visit) waysForward() (ways []way) {
	switch {
	case v.status == http.StatusUnauthorized:
		ways = append(ways, way{"Sign in", v.here()})
	case v.status == http.StatusForbidden && v.r.Header.Get("Authorization") != "":
		ways = append(ways, way{"Sign in with another token", v.signInLink()})
	case v.status >= http.StatusInternalServerError && v.r.Method == http.MethodGet:
		ways = append(ways, way{"Try again", v.here()})
	}
	switch incident := v.r.URL.Query().Get("incident"); {
	case v.r.URL.Path == signInPath:
		ways = append(ways, way{"Back to the page", v.afterSignIn()})
	case incident != "" && v.status != http.StatusNotFound:
		ways = append(ways, way{"Back to the incident", v.incidentLink(incident)})
	case v.r.Method == http.MethodPost && v.status != http.StatusNotFound && v.status != http.StatusMethodNotAllowed:
		ways = append(ways, way{"Back to the form", v.here()})
	}
	return append(ways, way{"Back to the fleet", v.link("")})
}

// Refusals makes a page of each refusal that next gives to a browser as JSON or
// plain text. knownHost reports whether the server answers to a Host header.
func Refusals(next http.Handler, knownHost func(string) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forPrograms := strings.HasPrefix(r.URL.Path, "/api/") || slices.Contains([]string{"/metrics", "/healthz", "/readyz"}, r.URL.Path)
		if forPrograms && !strings.Contains(r.Header.Get("Accept"), "text/html") {
			next.ServeHTTP(w, r)
			return
		}
		held := &refusalWriter{ResponseWriter: w}
		if next.ServeHTTP(held, r); held.status == 0 {
			return
		}
		refusal := &apiclient.Error{}
		if json.Unmarshal(held.body.Bytes(), refusal) != nil {
			refusal.Message = strings.TrimSpace(held.body.String())
		}
		refusal.Message = cmp.Or(refusal.Message, http.StatusText(held.status))

		v := &visit{w: w, r: r, status: held.status, root: rootOf(r), standalone: true}
		sum := sha256.Sum256([]byte(styleSheet()))
		w.Header().Set("Content-Security-Policy",
			strings.Replace(securityPolicy, "style-src 'self'", "style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'", 1))
		w.Header().Del("Content-Length")
		ways := v.waysForward()
		// Under a name that is refused, every relative link would be refused too.
		if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok && !knownHost(r.Host) {
			direct := url.URL{Scheme: "http", Host: local.String(), Path: r.URL.Path, RawQuery: r.URL.RawQuery}
			ways = []way{{"Open it at " + direct.Host, direct.String()}}
		}
		v.showError(refusal, ways)
	})
}

// A refusalWriter holds back a refusal that is not a page, and passes on any other response.
type refusalWriter struct {
	http.ResponseWriter
	// status is zero unless a refusal is held.
	status int
	body   bytes.Buffer
}

func (w *refusalWriter) WriteHeader(status int) {
	if status >= http.StatusBadRequest && !strings.HasPrefix(w.Header().Get("Content-Type"), "text/html") {
		w.status = status
		return
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *refusalWriter) Write(p []byte) (int, error) {
	if w.status != 0 {
		return w.body.Write(p)
	}
	return w.ResponseWriter.Write(p)
}
