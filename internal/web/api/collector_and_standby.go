package api

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// forwardedHeader marks a request that a standby passed on, to prevent forwarding loops.
const forwardedHeader = "Toolvigil-Forwarded"

// withProbes serves /healthz, /readyz and /metrics, which every role has, and passes other requests to rest. It needs no
// Monitor.
func withProbes(opts Options, readyz func(*server, http.ResponseWriter, *http.Request), rest http.Handler) http.Handler {
	s, mux := &server{Options: opts}, http.NewServeMux()
	mux.HandleFunc("GET /healthz", healthz)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) { readyz(s, w, r) })
	mux.Handle("GET /metrics", s.Access.require(apiclient.Read, s.metrics()))
	mux.Handle("/", rest)
	return s.Access.shield(mux)
}

// NewCollector returns the handler of a process that only takes spans. It is
// ready while ClickHouse is down, as that is when its queue is needed.
func NewCollector(opts Options) http.Handler {
	readyz := func(s *server, w http.ResponseWriter, _ *http.Request) {
		if s.Ready() != nil {
			http.Error(w, "not ready: pipeline", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	}
	return withProbes(opts, readyz, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		refuse(w, http.StatusNotFound, "this is a collector, which serves only /healthz, /readyz and /metrics: ask a detector")
	}))
}

// NewStandby returns the handler of a detector that is not active. It forwards
// requests to the one that is, at the URL that active returns, and is ready
// while there is one.
func NewStandby(opts Options, active func() (*url.URL, error)) http.Handler {
	// Without keep-alives, nothing is left open to a process that has died.
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: probeTimeout}).DialContext, DisableKeepAlives: true,
		TLSHandshakeTimeout: probeTimeout, ResponseHeaderTimeout: 4 * queryTimeout,
	}
	forward := func(w http.ResponseWriter, r *http.Request) {
		target, err := active()
		switch {
		case err != nil:
			unavailable(w, err.Error())
			return
		case r.Header.Get(forwardedHeader) != "":
			unavailable(w, "one standby forwarded this to another: if that lasts, give each detector an --advertise-url that reaches it alone")
			return
		}
		proxy := httputil.ReverseProxy{
			Transport: transport,
			Rewrite: func(p *httputil.ProxyRequest) {
				p.SetURL(target)
				p.Out.Host = p.In.Host // The cross-origin check compares Host with Origin.
				p.Out.Header.Set(forwardedHeader, "1")
			},
			ModifyResponse: func(*http.Response) error {
				clear(w.Header()) // A browser would obey our content policy as well as the page's own.
				return nil
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				unavailable(w, fmt.Sprintf("this is a standby, and the active detector does not answer at %s: %v", target.Redacted(), err))
			},
		}
		proxy.ServeHTTP(w, r)
	}
	readyz := func(s *server, w http.ResponseWriter, r *http.Request) {
		if _, err := active(); err != nil {
			http.Error(w, "not ready: detection", http.StatusServiceUnavailable)
			return
		}
		s.readyz(w, r)
	}
	// Any of the tokens passes here. The active detector asks for the right one.
	return withProbes(opts, readyz, opts.Access.require(apiclient.Guard, http.HandlerFunc(forward)))
}

func unavailable(w http.ResponseWriter, message string) {
	const retryAfter = 2 * time.Second
	w.Header().Set("Retry-After", fmt.Sprint(retryAfter.Seconds()))
	refuse(w, http.StatusServiceUnavailable, message)
}
