// Package console is the web console: HTML rendered on the server from the
// API's answers, with no script. A page is a Go file, a template of the same
// name, and a line in the table of pages.
package console

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// Options configure the console. API and Now are required.
type Options struct {
	// API is called with each visitor's own credentials, so a page can do no more than its visitor.
	API http.Handler
	Now func() time.Time
	// Recording is set when a replay is shown: the clock stands still and nothing can be acted on.
	Recording bool
	// MayAct reports whether a request may act. It is nil if none can.
	MayAct func(*http.Request) bool
	Ingest Ingest
	// IngestNeedsToken is set if agents must send the ingest token.
	IngestNeedsToken bool
}

// Route is a page for the server to mount, behind the access that it needs.
type Route struct {
	Pattern string
	Access  apiclient.Access
	Handler http.Handler
}

var pages = []struct {
	pattern string
	access  apiclient.Access
	serve   func(*pageRequest) error
}{
	{"GET /{$}", apiclient.Read, overview},
	{"GET /incidents", apiclient.Read, incidents},
	{"GET /incidents/{id}", apiclient.Read, incident},
	{"POST /incidents/{id}", apiclient.Act, actOnIncident},
	{"GET /block", apiclient.Read, previewBlock},
	{"POST /block", apiclient.Act, placeBlock},
	{"POST /blocks", apiclient.Act, liftBlock},
	{"GET /blocks", apiclient.Read, blocks},
	{"GET /exceptions", apiclient.Read, exceptions},
	{"POST /exceptions", apiclient.Act, withdrawException},
	{"GET /review", apiclient.Read, review},
	{"GET /timeline", apiclient.Read, timeline},
	{"GET /exposure", apiclient.Read, exposure},
	{"GET /tools", apiclient.Read, tools},
	// Names travel in the query, because an attacker's may be anything, even "..".
	{"GET /tool", apiclient.Read, tool},
	{"GET /task", apiclient.Read, task},
	{"GET /lookup", apiclient.Read, lookup},
	{"POST /lookup", apiclient.Read, lookup},
	{"GET /runbooks", apiclient.Read, runbooks},
	{"GET /runbooks/{name}", apiclient.Read, runbook},
	{"GET /manual/{name}", apiclient.Read, manual},
	// Any token opens the sign-in page, so that a browser with the wrong token can be asked for another.
	{"GET " + signInPath, apiclient.Guard, signIn},
	{"GET /static/{name}", apiclient.Read, static},
	{"/", apiclient.Read, func(*pageRequest) error { return errNoPage }},
}

// securityPolicy allows no script at all, and nothing from another origin.
const securityPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// maxFormBytes is far above the longest note, so that a note which is too long is shown again in its form, with the error.
const maxFormBytes = 1 << 20

var errNoPage = &apiclient.Error{Status: http.StatusNotFound, Message: "there is no page at this address"}

func invalid(message string) error {
	return &apiclient.Error{Status: http.StatusBadRequest, Message: message}
}

// Routes returns every page.
func Routes(opts Options) []Route {
	routes := make([]Route, len(pages))
	for i, page := range pages {
		routes[i] = Route{page.pattern, page.access, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", securityPolicy)
			v := newPageRequest(opts, w, r)
			r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
			err := r.ParseForm()
			if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
				err = &apiclient.Error{Status: http.StatusRequestEntityTooLarge, Message: "the form holds more than 1 MiB: shorten its text"}
			} else if err != nil {
				err = invalid("the request cannot be read: " + err.Error())
			} else {
				err = page.serve(v)
			}
			if err != nil {
				v.fail(err)
			}
		})}
	}
	return routes
}

// A pageRequest is one request for a page, with its response writer and an API client that has the visitor's credentials.
type pageRequest struct {
	Options
	w      http.ResponseWriter
	r      *http.Request
	client *apiclient.Client
	now    time.Time
	status int
	// root is the relative path from the page to the console's root. Relative links still work behind a proxy that adds a prefix.
	root string
	// standalone is set if the visitor may be denied the static files too, so that the page must embed its style sheet.
	standalone bool
}

func newPageRequest(opts Options, w http.ResponseWriter, r *http.Request) *pageRequest {
	asVisitor := http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		call.Header.Set("Authorization", r.Header.Get("Authorization"))
		opts.API.ServeHTTP(w, call)
	})
	return &pageRequest{Options: opts, w: w, r: r, client: apiclient.Local(asVisitor), now: opts.Now(), status: http.StatusOK, root: rootOf(r)}
}

func rootOf(r *http.Request) string {
	return "./" + strings.Repeat("../", max(0, strings.Count(r.URL.EscapedPath(), "/")-1))
}

// param returns a value from the query or the form.
func (v *pageRequest) param(name string) string { return v.r.Form.Get(name) }

// A result is the API's response or its error. A page shows the error of one section in that section's place, and the other
// sections as usual.
type result[R any] struct {
	Is  R
	Err error
}

func callAPI[Q, R any](v *pageRequest, e apiclient.Endpoint[Q, R], request Q) result[R] {
	response, err := e.Call(v.r.Context(), v.client, request)
	return result[R]{response, err}
}

// redirect does not use http.Redirect, which would make the link absolute.
func (v *pageRequest) redirect(link string) {
	v.w.Header().Set("Location", link)
	v.w.WriteHeader(http.StatusSeeOther)
}

func (v *pageRequest) incidentLink(id string) string {
	return v.link("incidents/" + url.PathEscape(id))
}
