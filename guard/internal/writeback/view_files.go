package writeback

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// maxViews and viewLifetime bound what is remembered. The oldest view goes first.
const (
	maxViews     = 256
	viewLifetime = 24 * time.Hour
)

func (l *Ledger) empty() bool {
	l.load()
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.views) == 0
}

func (l *Ledger) current() []*view {
	expired := time.Now().Add(-viewLifetime)
	l.forget(func(v *view) bool { return v.Time.Before(expired) })
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.views))
}

func (l *Ledger) path(name string) string { return filepath.Join(l.dir, "views", name) }

// keep adds a view and writes it to disk without fsync. A file that a crash leaves incomplete is deleted at the
// next start.
func (l *Ledger) keep(v *view) {
	name := l.fileName(v)
	v.Time = time.Now()
	l.add(name, v)
	if l.dir == "" {
		return
	}
	data, err := json.Marshal(v)
	if err == nil {
		err = os.MkdirAll(l.path(""), 0o700)
	}
	if err == nil {
		err = os.WriteFile(l.path(name), data, 0o600)
	}
	if err != nil {
		l.warn("after a restart, this guard will not know which results it changed: cannot write to %s", l.path(""))
	}
}

func (l *Ledger) add(name string, v *view) {
	l.mu.Lock()
	l.views[name] = v
	var oldest *view
	if len(l.views) > maxViews {
		oldest = slices.MinFunc(slices.Collect(maps.Values(l.views)), func(a, b *view) int { return a.Time.Compare(b.Time) })
	}
	l.mu.Unlock()
	l.forget(func(v *view) bool { return v == oldest })
}

func (l *Ledger) forget(outdated func(*view) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, v := range l.views {
		if !outdated(v) {
			continue
		}
		if delete(l.views, name); l.dir != "" {
			_ = os.Remove(l.path(name)) // Another guard may have removed it.
		}
	}
}

func (l *Ledger) loadViews() {
	entries, _ := os.ReadDir(l.path("")) // There is no folder before the first view.
	for _, entry := range entries {
		v := &view{}
		data, err := os.ReadFile(l.path(entry.Name()))
		switch {
		case err != nil:
		case json.Unmarshal(data, v) != nil, len(v.Subject) == 0, time.Since(v.Time) > viewLifetime:
			_ = os.Remove(l.path(entry.Name())) // It is tried again at the next start.
		case v.WorkDir == "", v.WorkDir == l.workDir:
			l.add(entry.Name(), v)
		}
	}
}
