package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/query/export"
)

// mountDownloads adds the routes that answer with a file.
func (s *server) mountDownloads(mux *http.ServeMux) {
	mountDownload(s, mux, apiclient.TimelineDownload, s.timeline, func(q *apiclient.TimelineRequest) *apiclient.Page { return &q.Page })
	mountDownload(s, mux, apiclient.BlastRadiusDownload, s.blastRadius,
		func(q *apiclient.BlastRadiusRequest) *apiclient.Page { return &q.Page })
	mountDownload(s, mux, apiclient.WhatLeftDownload, s.whatLeft, func(q *apiclient.WhatLeftRequest) *apiclient.Page { return &q.Page })
}

// mountDownload serves a file by calling the JSON route page by page, so that both share the limit on concurrent
// queries and return the same errors.
func mountDownload[Q any, R export.Answer](s *server, mux *http.ServeMux, d apiclient.Download[Q, R],
	handler func(context.Context, Q) (R, error), pageOf func(*Q) *apiclient.Page,
) {
	client := apiclient.Local(s.serve(handle(d.Of, handler)))
	render := func(r *http.Request, format string) ([]byte, error) {
		var request Q
		if err := decode(apiclient.Route(d.Of), r, &request); err != nil {
			return nil, invalid("%v", err)
		}
		page := pageOf(&request)
		if page.Limit > export.MaxRows {
			return nil, invalid("limit must be at most %d", export.MaxRows)
		}
		answer, err := export.Collect(r.Context(), client, d.Of, &request, page, cmp.Or(page.Limit, export.MaxRows))
		if err != nil {
			return nil, err
		}
		return export.Render(format, answer)
	}
	for _, format := range export.Formats {
		mux.Handle("GET "+d.Path(format.Name), s.Access.require(d.Of.Access, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, err := render(r, format.Name)
			if refusal, ok := errors.AsType[*apiclient.Error](err); ok {
				refuse(w, refusal.Status, refusal.Message)
				return
			} else if err != nil {
				refuse(w, http.StatusServiceUnavailable, err.Error())
				return
			}
			// The name has no part from the request, which may be an attacker's text.
			w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="toolvigil-%s.%s"`, path.Base(d.Of.Path), format.Extension))
			w.Header().Set("Content-Type", format.MediaType)
			_, _ = w.Write(body) // It fails only when the client has gone.
		})))
	}
}
