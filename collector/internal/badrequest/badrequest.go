// Package badrequest is middleware for the stock OTLP receiver. It bounds the memory that requests decode into,
// singly and together. It also corrects one status: the receiver quotes a malformed body in its 400, and if
// that body is not UTF-8 it cannot encode the quote, and answers 500 instead.
package badrequest

import (
	"bytes"
	"context"
	"net/http"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"
)

// NewFactory returns the factory of the toolvigil_bad_request extension, which has no settings.
func NewFactory() extension.Factory {
	return extension.NewFactory(component.MustNewType("toolvigil_bad_request"),
		func() component.Config { return &struct{}{} },
		func(context.Context, extension.Settings, component.Config) (extension.Extension, error) {
			return &middleware{admission: newAdmission()}, nil
		},
		component.StabilityLevelBeta)
}

type middleware struct {
	component.StartFunc
	component.ShutdownFunc
	admission *admission
}

func (m *middleware) GetHTTPHandler(context.Context) (extensionmiddleware.WrapHTTPHandlerFunc, error) {
	return func(_ context.Context, next http.Handler) (http.Handler, error) {
		return m.refuseHeavy(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fixer := &statusFixer{ResponseWriter: w}
			if next.ServeHTTP(fixer, r); fixer.held {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})), nil
	}, nil
}

// A statusFixer delays a 500 until the response's body shows whether it should have been a 400.
type statusFixer struct {
	http.ResponseWriter
	held bool
}

func (a *statusFixer) WriteHeader(status int) {
	if a.held = status == http.StatusInternalServerError; !a.held {
		a.ResponseWriter.WriteHeader(status)
	}
}

func (a *statusFixer) Write(body []byte) (int, error) {
	if !a.held {
		return a.ResponseWriter.Write(body)
	}
	a.held = false
	status, sent := http.StatusInternalServerError, body
	if bytes.Contains(body, []byte("failed to marshal error message")) {
		status, sent = http.StatusBadRequest, []byte(`{"code": 3, "message": "the body is not OTLP in the encoding that its Content-Type names"}`)
	}
	a.ResponseWriter.WriteHeader(status)
	_, err := a.ResponseWriter.Write(sent)
	return len(body), err
}
