// Package connect opens the store: on the embedded engine in a data folder, or
// on a ClickHouse server.
package connect

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

// The names within a data folder.
const (
	EngineDir = "clickhouse"
	QueueDir  = "queue"
	KeyFile   = "fingerprint.key"
	lockFile  = "folder.lock"
	homeFile  = "folder.id"
)

// ErrLocked is returned for a data folder that another process is using.
var ErrLocked = errors.New("is in use by another toolvigil")

// DefaultDir returns the data folder to use when none is named.
func DefaultDir() string {
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "toolvigil")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "share", "toolvigil")
	}
	return "toolvigil-data"
}

// Options say which store to open. One of Dir and DSN is required.
type Options struct {
	// Dir is the data folder. It is locked even when the store is elsewhere.
	Dir string
	// DSN names a ClickHouse server to use instead of the embedded engine.
	DSN string
	// Server holds the connection settings that are not in DSN.
	Server    Server
	Retention store.Retention
	// Fsync makes every insert survive a power cut, on the embedded engine or a server.
	Fsync bool
	// Engine configures the embedded engine. Open sets its Dir, ReaderDatabase and Fsync. Its Library may be empty.
	Engine embedded.Options
	// Progress receives progress lines while the engine's library is downloaded.
	Progress io.Writer
}

// Backend is an open store, with its data folder's lock and its embedded engine, if it has them.
type Backend struct {
	Store *store.Store
	// Home identifies the data folder to others who use the same server. It is
	// empty without a folder, and for the embedded engine.
	Home string

	engine *embedded.Engine
	lock   *flock.Flock
	// stopWaiting ends the attempts to reach a server that was down at start.
	stopWaiting func()
}

// Open connects to the store and migrates it. With Server.Wait, it may return first and keep trying in the background.
func Open(ctx context.Context, opts Options) (*Backend, error) {
	b := &Backend{}
	if err := b.open(ctx, opts); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Backend) open(ctx context.Context, opts Options) (err error) {
	if opts.Dir != "" {
		if b.lock, err = lockFolder(opts.Dir); err != nil {
			return err
		}
	}
	if opts.DSN != "" {
		if b.Home, err = identify(opts.Dir); err != nil {
			return fmt.Errorf("cannot use the data folder %s: %w", opts.Dir, err)
		}
		return b.connect(ctx, opts)
	}
	opts.Engine.Dir, opts.Engine.ReaderDatabase, opts.Engine.Fsync = filepath.Join(opts.Dir, EngineDir), store.Database, opts.Fsync
	if opts.Engine.Library, err = embedded.Library(ctx, opts.Engine.Library, opts.Progress); err != nil {
		return err
	}
	if b.engine, err = embedded.Start(ctx, opts.Engine); err != nil {
		return err
	}
	if b.Store, err = store.Open(ctx, b.engine.Options(), opts.Retention); err != nil {
		return fmt.Errorf("cannot open the store in %s: %w", opts.Dir, err)
	}
	return nil
}

// Create makes a data folder, private to the user, unless it is there.
func Create(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot use the data folder %s: %w", dir, err)
	}
	return nil
}

func lockFolder(dir string) (*flock.Flock, error) {
	if err := Create(dir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	if mine, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock the data folder %s: %w", dir, err)
	} else if !mine {
		return nil, fmt.Errorf("the data folder %s %w", dir, ErrLocked)
	}
	return lock, nil
}

// identify returns the folder's permanent random id, creating it on first use. It returns "" if dir is "".
func identify(dir string) (string, error) {
	if dir == "" {
		return "", nil
	}
	path := filepath.Join(dir, homeFile)
	if id, err := os.ReadFile(path); len(id) > 0 || err != nil && !errors.Is(err, os.ErrNotExist) {
		return string(id), err
	}
	id := rand.Text()
	return id, os.WriteFile(path, []byte(id), 0o600)
}

// Embedded reports whether the store is in the data folder, whose lock keeps other processes out.
func (b *Backend) Embedded() bool { return b.engine != nil }

// Exists reports whether dir holds an embedded store.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, EngineDir))
	return err == nil
}

// Close stops the engine and frees the folder. It may be called twice.
func (b *Backend) Close() {
	if b.stopWaiting != nil {
		b.stopWaiting()
	}
	// Everything acknowledged is stored by now, so nothing depends on these errors.
	if b.Store != nil {
		_ = b.Store.Close()
	}
	if b.engine != nil {
		b.engine.Stop()
	}
	if b.lock != nil {
		_ = b.lock.Close()
	}
	*b = Backend{}
}
