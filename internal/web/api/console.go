package api

import (
	"net/http"

	"github.com/toolvigil/toolvigil/internal/web/console"
)

// mountConsole serves the console's pages beside the API that they call.
func (s *server) mountConsole(mux *http.ServeMux) {
	opts := console.Options{API: mux, Now: s.Monitor.Now, Recording: s.Monitor.Recording()}
	opts.Ingest, opts.IngestNeedsToken = s.Access.Ingest, s.Access.IngestToken != ""
	switch a := s.Access; {
	case a.ActToken != "":
		opts.MayAct = func(r *http.Request) bool { return matches(presented(r), a.ActToken) }
	case a.anybodyMayAct():
		opts.MayAct = func(*http.Request) bool { return true }
	}
	for _, page := range console.Routes(opts) {
		mux.Handle(page.Pattern, s.Access.require(page.Access, page.Handler))
	}
}
