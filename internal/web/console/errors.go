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
	Ways    []recoveryLink
}

type recoveryLink struct{ Label, Link string }

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*apiclient.Error](err); ok {
		return refusal.Status
	}
	return http.StatusInternalServerError
}

func (v *pageRequest) fail(err error) {
	v.status = statusOf(err)
	v.showError(err, v.recoveryLinks())
}

func (v *pageRequest) showError(err error, links []recoveryLink) {
	page := errorPage{"This page cannot be shown", err, links}
	if v.status == http.StatusUnauthorized {
		page.Heading = "Sign in with any name, and a token as the password"
	} else if v.r.Method == http.MethodPost {
		page.Heading = "The form was not accepted"
	}
	if v.render("error", http.StatusText(v.status), page) != nil {
		http.Error(v.w, err.Error(), v.status)
	}
}

// recoveryLinks returns the links that an error page offers. It relies on every form being posted to an address that is also a
// page.
func (v *pageRequest) recoveryLinks() (links []recoveryLink) {
	switch {
	case v.status == http.StatusUnauthorized:
		links = append(links, recoveryLink{"Sign in", v.here()})
	case v.status == http.StatusForbidden && v.r.Header.Get("Authorization") != "":
		links = append(links, recoveryLink{"Sign in with another token", v.signInLink()})
	case v.status >= http.StatusInternalServerError && v.r.Method == http.MethodGet:
		links = append(links, recoveryLink{"Try again", v.here()})
	}
	switch incident := v.r.URL.Query().Get("incident"); {
	case v.r.URL.Path == signInPath:
		links = append(links, recoveryLink{"Back to the page", v.afterSignIn()})
	case incident != "" && v.status != http.StatusNotFound:
		links = append(links, recoveryLink{"Back to the incident", v.incidentLink(incident)})
	case v.r.Method == http.MethodPost && v.status != http.StatusNotFound && v.status != http.StatusMethodNotAllowed:
		links = append(links, recoveryLink{"Back to the form", v.here()})
	}
	return append(links, recoveryLink{"Back to the fleet", v.link("")})
}

// ErrorPages turns each JSON or plain-text error that next sends to a browser into an HTML page. knownHost reports whether the
// server accepts a Host header.
func ErrorPages(next http.Handler, knownHost func(string) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forPrograms := strings.HasPrefix(r.URL.Path, "/api/") || slices.Contains([]string{"/metrics", "/healthz", "/readyz"}, r.URL.Path)
		if forPrograms && !strings.Contains(r.Header.Get("Accept"), "text/html") {
			next.ServeHTTP(w, r)
			return
		}
		held := &errorRecorder{ResponseWriter: w}
		if next.ServeHTTP(held, r); held.status == 0 {
			return
		}
		refusal := &apiclient.Error{}
		if json.Unmarshal(held.body.Bytes(), refusal) != nil {
			refusal.Message = strings.TrimSpace(held.body.String())
		}
		refusal.Message = cmp.Or(refusal.Message, http.StatusText(held.status))

		v := &pageRequest{w: w, r: r, status: held.status, root: rootOf(r), standalone: true}
		sum := sha256.Sum256([]byte(styleSheet()))
		w.Header().Set("Content-Security-Policy",
			strings.Replace(securityPolicy, "style-src 'self'", "style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'", 1))
		w.Header().Del("Content-Length")
		links := v.recoveryLinks()
		// Under a Host that is refused, every relative link would be refused too.
		if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok && !knownHost(r.Host) {
			direct := url.URL{Scheme: "http", Host: local.String(), Path: r.URL.Path, RawQuery: r.URL.RawQuery}
			links = []recoveryLink{{"Open it at " + direct.Host, direct.String()}}
		}
		v.showError(refusal, links)
	})
}

// An errorRecorder buffers an error response that is not HTML, and passes any other response on.
type errorRecorder struct {
	http.ResponseWriter
	// status is zero unless an error is buffered.
	status int
	body   bytes.Buffer
}

func (w *errorRecorder) WriteHeader(status int) {
	if status >= http.StatusBadRequest && !strings.HasPrefix(w.Header().Get("Content-Type"), "text/html") {
		w.status = status
		return
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *errorRecorder) Write(p []byte) (int, error) {
	if w.status != 0 {
		return w.body.Write(p)
	}
	return w.ResponseWriter.Write(p)
}
