package catalogueprocessor

import (
	"context"
	"errors"
	"io/fs"
	"sync"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

// files reloads the policy and the lock when they change, and keeps a stamper for their current versions.
type files struct {
	config *Config
	logger *zap.Logger
	policy *textfile.Reloader[*policy.Policy]

	mu      sync.Mutex // guards the fields below
	source  lockSource
	lock    *textfile.Reloader[*catalogue.Lock]
	stamper *stamper
}

// lockSource says where the lock is. named is false for the default path, where the file may be absent.
type lockSource struct {
	path  string
	named bool
}

func openFiles(config *Config, logger *zap.Logger) (*files, error) {
	f := &files{config: config, logger: logger}
	var err error
	if f.policy, err = textfile.NewReloader(config.Policy, policy.Load, f.report("policy", config.Policy)); err != nil {
		return nil, err
	}
	if err := f.followLock(f.lockSource(f.policy.Get())); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *files) process(_ context.Context, traces ptrace.Traces) (ptrace.Traces, error) {
	f.current().stamp(traces)
	return traces, nil
}

// current returns the stamper for the latest policy and lock. A change to either makes a new one, with an empty
// cache.
func (f *files) current() *stamper {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := f.policy.Get()
	if source := f.lockSource(p); source != f.source {
		f.report("lock", source.path)(f.followLock(source))
	}
	if lock := f.lock.Get(); f.stamper == nil || f.stamper.policy != p || f.stamper.lock != lock {
		f.stamper = newStamper(p, lock)
	}
	return f.stamper
}

func (f *files) lockSource(p *policy.Policy) lockSource {
	if f.config.Lock != "" || f.config.Policy == "" {
		return lockSource{f.config.Lock, f.config.Lock != ""}
	}
	return lockSource{catalogue.LockPath(f.config.Policy, p.Lock), p.Lock != ""}
}

// followLock starts to read the lock from another path. If that file is invalid or deleted, the last good lock
// stays in force, since a git checkout removes the file for a moment.
func (f *files) followLock(source lockSource) error {
	var last *catalogue.Lock
	if f.lock != nil {
		last = f.lock.Get()
	}
	load := func(path string) (*catalogue.Lock, error) {
		if path == "" {
			return nil, nil
		}
		lock, err := catalogue.LoadLock(path)
		if err == nil {
			last = lock
		} else if !source.named && last == nil && errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return last, err
	}
	var err error
	f.source = source
	f.lock, err = textfile.NewReloader(source.path, load, f.report("lock", source.path))
	return err
}

func (f *files) report(what, path string) func(error) {
	return func(err error) {
		if err != nil {
			f.logger.Error("Cannot reload the "+what+"; the old one stays in force", zap.Error(err))
			return
		}
		f.logger.Info("Reloaded the "+what, zap.String("path", path))
	}
}
