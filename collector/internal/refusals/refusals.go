// Package refusals records the senders that an authenticator rejects. The stock receiver answers them 401 and
// tells nobody, so that an agent with no token would just seem idle.
package refusals

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensionauth"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/toolvigil/toolvigil/collector/internal/host"
	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	// savePause is the least time between two writes to the store, which unauthenticated senders could otherwise flood.
	savePause    = 2 * time.Second
	saveTimeout  = 10 * time.Second
	maxNameBytes = 100
)

// authenticator lists every interface of the bearer token extension, so that the wrapper hides none of them.
type authenticator interface {
	extension.Extension
	extensionauth.Server
	extensionauth.HTTPClient
	extensionauth.GRPCClient
}

// Watch wraps an authenticator's factory, so that refusals are logged and saved for `toolvigil status`.
func Watch(stock extension.Factory) extension.Factory {
	create := func(ctx context.Context, set extension.Settings, config component.Config) (extension.Extension, error) {
		made, err := stock.Create(ctx, set, config)
		if a, ok := made.(authenticator); ok && err == nil {
			return &watcher{authenticator: a, logger: set.Logger, warn: rate.Sometimes{Interval: time.Minute}, due: make(chan struct{}, 1)}, nil
		}
		return made, err
	}
	return extension.NewFactory(stock.Type(), stock.CreateDefaultConfig, create, stock.Stability())
}

type watcher struct {
	authenticator
	logger  *zap.Logger
	warn    rate.Sometimes
	due     chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex // guards unsaved
	unsaved []record.RefusedSender
}

func (w *watcher) Start(ctx context.Context, h component.Host) error {
	for id := range h.GetExtensions() {
		if id.Type() == host.StoreType && w.stop == nil {
			saving, stop := context.WithCancel(context.WithoutCancel(ctx))
			w.stop = stop
			w.running.Go(func() { w.keepSaving(saving, h, id) })
		}
	}
	return w.authenticator.Start(ctx, h)
}

func (w *watcher) Shutdown(ctx context.Context) error {
	if w.stop != nil {
		w.stop()
	}
	w.running.Wait()
	return w.authenticator.Shutdown(ctx)
}

func (w *watcher) Authenticate(ctx context.Context, headers map[string][]string) (context.Context, error) {
	accepted, err := w.authenticator.Authenticate(ctx, headers)
	if err != nil {
		sender := senderOf(ctx, headers)
		w.warn.Do(func() {
			w.logger.Warn("A sender was refused, as it lacks the ingest token; `toolvigil status` lists such senders",
				zap.String("address", sender.Address), zap.String("name", safetext.Visible(sender.Name)))
		})
		w.note(sender)
	}
	return accepted, err
}

func senderOf(ctx context.Context, headers map[string][]string) record.RefusedSender {
	header := func(name string) string {
		// The names are in lower case for gRPC.
		return cmp.Or(http.Header(headers).Get(name), strings.Join(headers[strings.ToLower(name)], ","))
	}
	agent, _ := url.PathUnescape(header(record.AgentHeader)) // A malformed name counts as empty.
	// More is masked than is kept, so that the cut leaves no part of a secret.
	name := sensitive.Mask(safetext.Bound(cmp.Or(agent, header("User-Agent")), 10*maxNameBytes))
	sender := record.RefusedSender{
		Name: safetext.Bound(name, maxNameBytes), HadToken: header("Authorization") != "", Requests: 1, Last: time.Now().UTC(),
	}
	if address := client.FromContext(ctx).Addr; address != nil {
		sender.Address = listen.Host(address.String())
	}
	return sender
}

func (w *watcher) note(senders ...record.RefusedSender) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unsaved = store.MergeRefused(w.unsaved, senders...)
	select {
	case w.due <- struct{}{}:
	default:
	}
}

// keepSaving writes the refused senders to the store until the context ends. They go there
// because another process may be the one that answers `toolvigil status`.
func (w *watcher) keepSaving(ctx context.Context, h component.Host, id component.ID) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.due:
		}
		w.mu.Lock()
		senders := w.unsaved
		w.unsaved = nil
		w.mu.Unlock()
		bounded, cancel := context.WithTimeout(ctx, saveTimeout)
		// A store that is down is reported elsewhere.
		if s, err := host.Store(h, id); err != nil || s.AddRefused(bounded, senders, time.Now()) != nil {
			w.note(senders...)
		}
		cancel()
		select {
		case <-ctx.Done():
		case <-time.After(savePause):
		}
	}
}
