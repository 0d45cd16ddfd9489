package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	// startPatience is how long start-up waits for a server before going on without it.
	startPatience = 5 * time.Second
	// The pause between connection attempts doubles from minPause up to maxPause.
	minPause, maxPause = 250 * time.Millisecond, 5 * time.Second
)

// Server holds the settings for a ClickHouse server that are given outside the DSN.
type Server struct {
	// Password replaces the DSN's.
	Password string
	// TLS turns TLS on, whatever the DSN says.
	TLS     *tls.Config
	Cluster store.Cluster
	// Wait lets Open succeed while the server is out of reach. The store then
	// refuses to work until it has been reached and migrated.
	Wait   bool
	Logger *zap.Logger
}

func (s Server) client(dsn string) (*clickhouse.Options, error) {
	client, err := clickhouse.ParseDSN(dsn)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err // The outer message repeats the DSN, password and all.
	}
	if err != nil {
		return nil, fmt.Errorf("the ClickHouse DSN is not like clickhouse://USER:PASSWORD@HOST:9000/DATABASE: %w", err)
	}
	client.Auth.Password = cmp.Or(s.Password, client.Auth.Password)
	if s.TLS == nil {
		return client, nil
	}
	own := s.TLS.Clone()
	if asked := client.TLS; asked != nil {
		own.ServerName = cmp.Or(own.ServerName, asked.ServerName)
		own.InsecureSkipVerify = own.InsecureSkipVerify || asked.InsecureSkipVerify
	} else if client.Protocol == clickhouse.HTTP {
		return nil, errors.New("the ClickHouse DSN starts with http://, which cannot use the certificates given: use clickhouse://")
	}
	client.TLS = own
	return client, nil
}

func (b *Backend) connect(ctx context.Context, opts Options) error {
	client, err := opts.Server.client(opts.DSN)
	if err != nil {
		return err
	}
	s, err := store.New(client, store.Options{Retention: opts.Retention, Cluster: opts.Server.Cluster, Fsync: opts.Fsync})
	if err != nil {
		return err
	}
	b.Store = s
	prepare := func(ctx context.Context) error {
		if err := s.Prepare(ctx); err != nil {
			return fmt.Errorf("cannot use ClickHouse at %s: %w%s", strings.Join(client.Addr, ", "), err, advice(err, client))
		}
		return nil
	}
	if !opts.Server.Wait {
		return prepare(ctx)
	}

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	first, done, log := make(chan error, 1), make(chan struct{}), cmp.Or(opts.Server.Logger, zap.NewNop())
	b.stopWaiting = func() { cancel(); <-done }
	go func() {
		defer close(done)
		persist(ctx, prepare, first, log)
	}()
	select {
	case err := <-first:
		// A refusal from the server means a configuration error, which waiting will not fix.
		if err != nil && !store.Unreachable(err) {
			return err
		}
	case <-time.After(startPatience):
	}
	return nil
}

// persist repeats prepare until it succeeds, and sends the first outcome on first.
func persist(ctx context.Context, prepare func(context.Context) error, first chan<- error, log *zap.Logger) {
	err := prepare(ctx)
	first <- err
	for pause, said := minPause, ""; err != nil; pause = min(2*pause, maxPause) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		if err.Error() != said {
			said = err.Error()
			log.Error("Waiting for ClickHouse", zap.Error(err))
		}
		if err = prepare(ctx); err == nil {
			log.Warn("ClickHouse has been reached")
		}
	}
}

// advice returns a hint to append to a TLS connection error, or "".
func advice(err error, client *clickhouse.Options) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return " (name its authority with --clickhouse-ca, and reach it under a name in its certificate)"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return " (that port does not speak TLS: the usual one for TLS is 9440)"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" && client.TLS != nil {
		return " (it refused our TLS: check --clickhouse-cert and --clickhouse-key)"
	}
	return ""
}
