package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/web/console"
)

// Access says who may do what. The zero value lets loopback clients do everything.
type Access struct {
	// ReadToken is the token for read-only access. Once it or ActToken is set, reading needs one of them, and acting
	// is impossible without ActToken.
	ReadToken string
	// ActToken, if set, is needed to act. It may also read.
	ActToken string
	// IngestToken opens only the route from which guards fetch blocks. Once it is
	// set, acting needs ActToken, so that an agent cannot lift its own block.
	IngestToken string
	// Proxied is set when people reach the server from other machines, through a proxy, and the operator has not
	// chosen to let anybody in. Acting then needs ActToken. Local clients need it too, since what a proxy on this
	// machine forwards can look exactly like their requests.
	Proxied bool
	// Remote is set when the server listens beyond loopback, and so answers to any host name.
	Remote bool
	// Hosts are the names, besides loopback's, under which a loopback server may be asked.
	Hosts []string
	// Ingest is where agents may send spans, for the welcome page.
	Ingest console.Ingest
}

// presented returns a bearer token, or the password of basic authentication,
// which is how a browser sends one.
func presented(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// matches compares a token in constant time. Nothing matches a token that is not set.
func matches(given, token string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(token))
	return token != "" && subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// anybodyMayAct reports whether acting needs no token.
func (a Access) anybodyMayAct() bool { return a.ReadToken+a.ActToken+a.IngestToken == "" && !a.Proxied }

// require passes on the requests that may use a route of the given level, and refuses the rest.
func (a Access) require(level apiclient.Access, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := presented(r)
		reads, acts := matches(token, a.ReadToken), matches(token, a.ActToken)
		ingests, needed := matches(token, a.IngestToken), "reading"
		allowed := acts || reads || a.ReadToken+a.ActToken == "" || ingests && level == apiclient.Guard
		if level == apiclient.Act {
			allowed, needed = acts || a.anybodyMayAct(), "acting"
		}
		switch {
		case allowed:
			next.ServeHTTP(w, r)
		case a.ReadToken+a.ActToken+a.IngestToken == "":
			refuse(w, http.StatusForbidden, "this server has an --external-url and no token, so it can only be read: "+
				"start it with "+environ.ActToken+", or with --allow-unauthenticated if its proxy checks who is asking")
		case reads, ingests:
			refuse(w, http.StatusForbidden, "this needs the "+needed+" token, and that is another")
		default:
			w.Header().Set("WWW-Authenticate", console.Challenge)
			refuse(w, http.StatusUnauthorized, "this needs the "+needed+" token")
		}
	})
}

// knownHost reports whether the server answers to a Host header. This stops DNS rebinding: a site can resolve its
// name to 127.0.0.1, but its requests still carry that name.
func (a Access) knownHost(host string) bool {
	return a.Remote || listen.Loopback(host) || slices.Contains(a.Hosts, listen.Host(host))
}

// shield sets the security headers, and refuses the requests that another site's page could make from the operator's browser.
func (a Access) shield(next http.Handler) http.Handler {
	crossOrigin := http.NewCrossOriginProtection()
	return console.ErrorPages(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		switch {
		case !a.knownHost(r.Host):
			refuse(w, http.StatusForbidden, "this server answers only to localhost: behind a proxy, set --external-url")
		case crossOrigin.Check(r) != nil:
			refuse(w, http.StatusForbidden, "a page from another site may not act here")
		default:
			next.ServeHTTP(w, r)
		}
	}), a.knownHost)
}
