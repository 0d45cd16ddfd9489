package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

const (
	queryTimeout = 30 * time.Second
	maxBodyBytes = 64 << 10
)

// A route is an endpoint with its handler.
type route struct {
	apiclient.Route
	request, response reflect.Type
	answer            func(context.Context, *http.Request) (any, error)
}

func handle[Q, R any](e apiclient.Endpoint[Q, R], handler func(context.Context, Q) (R, error)) route {
	return route{
		Route: apiclient.Route(e), request: reflect.TypeFor[Q](), response: reflect.TypeFor[R](),
		answer: func(ctx context.Context, r *http.Request) (any, error) {
			var request Q
			if err := decode(apiclient.Route(e), r, &request); err != nil {
				return nil, invalid("%v", err)
			}
			return handler(ctx, request)
		},
	}
}

// decode fills a request. An unknown parameter is an error, because a misspelt
// filter would otherwise give a confident wrong answer.
func decode(route apiclient.Route, r *http.Request, request any) error {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxBodyBytes))
		decoder.DisallowUnknownFields()
		err := decoder.Decode(request)
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return fmt.Errorf("the request is too large, at over %d KiB: shorten its text", maxBodyBytes>>10)
		} else if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("the body is not the JSON that this route takes: %w", err)
		}
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return err
	}
	for _, p := range route.Parameters(request) {
		text := r.PathValue(p.Name)
		if !p.InPath && route.Method == http.MethodGet {
			if list := p.List(); list != nil {
				*list = query[p.Name]
			} else {
				text = query.Get(p.Name)
			}
			query.Del(p.Name)
		}
		if text != "" {
			if err := p.Set(text); err != nil {
				return err
			}
		}
	}
	for name := range query {
		return fmt.Errorf("unknown parameter %q", name)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return &apiclient.Error{Status: http.StatusBadRequest, Message: fmt.Sprintf(format, args...)}
}

func (s *server) serve(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), queryTimeout)
		defer cancel()
		if route.Access == apiclient.Read {
			select {
			case s.slots <- struct{}{}:
				defer func() { <-s.slots }()
			case <-ctx.Done():
				refuse(w, http.StatusServiceUnavailable, "too many queries are running: try again")
				return
			}
		}
		response, err := route.answer(ctx, r)
		if refusal, ok := errors.AsType[*apiclient.Error](err); ok {
			refuse(w, refusal.Status, refusal.Message)
			return
		}
		switch {
		case err == nil:
			reply(w, http.StatusOK, response)
		case errors.Is(err, monitor.ErrNotFound):
			refuse(w, http.StatusNotFound, err.Error())
		case errors.Is(err, incident.ErrRefused):
			refuse(w, http.StatusBadRequest, err.Error())
		default:
			s.Logger.Debug("A request failed", zap.String("route", route.Path), zap.Error(err))
			refuse(w, http.StatusServiceUnavailable, err.Error())
		}
	})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only when the client has gone.
}

func refuse(w http.ResponseWriter, status int, message string) {
	reply(w, status, apiclient.Error{Message: message})
}

func checkRange(r apiclient.Range) error {
	if !r.To.IsZero() && r.To.Before(r.From) {
		return invalid("from must not be after to")
	}
	return nil
}

// paged fetches one page of a list, and returns the cursor of the next.
func paged[T any](page apiclient.Page, fetch func(offset, limit int) ([]T, error)) (items []T, next string, err error) {
	offset, limit := 0, page.Limit
	if page.Cursor != "" {
		n, err := strconv.ParseUint(page.Cursor, 10, 30)
		if offset = int(n); err != nil {
			return nil, "", invalid("cursor must be the value of next in the previous page")
		}
	}
	if limit == 0 {
		limit = apiclient.DefaultLimit
	} else if limit > apiclient.MaxLimit {
		return nil, "", invalid("limit must be at most %d", apiclient.MaxLimit)
	}
	if items, err = fetch(offset, limit+1); len(items) > limit {
		return items[:limit], strconv.Itoa(offset + limit), err
	}
	return items, "", err
}
