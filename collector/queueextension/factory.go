// Package queueextension is the storage behind the exporter's persistent queue.
// Unlike contrib's file storage it loses no acknowledged span to a full disk or
// a crash, and lets concurrent requests share one sync of the disk.
package queueextension

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.uber.org/zap"
)

// Config is the configuration of the toolvigil_queue extension.
type Config struct {
	// Directory holds the queue. It is created private to the user.
	Directory string `mapstructure:"directory"`
	// Fsync makes every acknowledged span survive a power cut. It is on by default.
	Fsync bool `mapstructure:"fsync"`
	// ReserveMiB is the free disk space below which new spans are refused, so
	// that the store still has room for those already acknowledged.
	ReserveMiB uint64 `mapstructure:"reserve_mib"`

	_ struct{}
}

// Validate checks the configuration.
func (c *Config) Validate() error {
	if c.Directory == "" {
		return errors.New("`directory` is required")
	}
	return nil
}

// NewFactory returns the factory of the toolvigil_queue extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(component.MustNewType("toolvigil_queue"),
		func() component.Config { return &Config{Fsync: true, ReserveMiB: 256} }, create, component.StabilityLevelBeta)
}

func create(_ context.Context, set extension.Settings, cfg component.Config) (extension.Extension, error) {
	c := cfg.(*Config)
	if err := os.MkdirAll(c.Directory, 0o700); err != nil {
		return nil, err
	}
	return &queue{config: c, logger: set.Logger}, nil
}

type queue struct {
	component.ShutdownFunc
	config *Config
	logger *zap.Logger

	// clients holds a *client by file name. Each is closed by the component that asked for it.
	clients sync.Map
	// committers holds the ids for which Committer was called.
	committers sync.Map
}

func (q *queue) Start(ctx context.Context, _ component.Host) error {
	entries, err := os.ReadDir(q.config.Directory)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), compactingPrefix) {
			if err := os.Remove(filepath.Join(q.config.Directory, entry.Name())); err != nil {
				return err
			}
		}
	}
	return renameDamagedFiles(ctx, q.config.Directory, q.logger)
}

var unsafeInFileName = regexp.MustCompile(`[^\w.-]`)

// fileName is the name that contrib's file storage gives the same client.
func fileName(kind component.Kind, id component.ID, name string) string {
	full := fmt.Sprintf("%s_%s_%s", strings.ToLower(kind.String()), id.Type(), id.Name())
	if name != "" {
		full += "_" + name
	}
	return unsafeInFileName.ReplaceAllStringFunc(full, func(s string) string { return fmt.Sprintf("~%04X", []rune(s)[0]) })
}

func (q *queue) GetClient(_ context.Context, kind component.Kind, id component.ID, name string) (storage.Client, error) {
	name = fileName(kind, id, name)
	f, err := openFile(filepath.Join(q.config.Directory, name), q.config.Fsync)
	if err != nil {
		return nil, fmt.Errorf("cannot open the queue's file %s: %w", name, err)
	}
	c := &client{file: f, logger: q.logger, pending: map[string]*storage.Operation{}}
	_, c.callerCommits = q.committers.Load(id)
	q.clients.Store(name, c)
	return c, nil
}

// Committer returns a function that waits until all that an exporter has put in its queue of traces is on disk. The exporter
// asks for it before its queue starts, and must then call it before each acknowledgement. Since it waits outside the queue's
// lock, concurrent requests share a transaction.
func (q *queue) Committer(exporter component.ID) func() error {
	q.committers.Store(exporter, true)
	name := fileName(component.KindExporter, exporter, "traces")
	return func() error {
		c, ok := q.clients.Load(name)
		if !ok {
			return errors.New("the queue has not started")
		}
		return c.(*client).commit()
	}
}

// CheckRoom returns an error while the disk is below its reserve, or while the
// file cannot be written, so that new requests do not pile up in memory.
func (q *queue) CheckRoom() error {
	for _, c := range q.clients.Range {
		if err := c.(*client).failure.Load(); err != nil {
			return fmt.Errorf("the queue's file cannot be written: %w", *err)
		}
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(q.config.Directory, &disk); err != nil {
		return fmt.Errorf("the queue's disk cannot be read: %w", err)
	}
	if free := disk.Bavail * uint64(disk.Bsize) >> 20; free < q.config.ReserveMiB {
		return fmt.Errorf("the queue's disk has %d MiB free, below its reserve of %d MiB", free, q.config.ReserveMiB)
	}
	return nil
}
