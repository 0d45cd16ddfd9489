package guard

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

// files reloads the policy and the lock when they change. After a broken edit, the last good version stays in use.
type files struct {
	policy    *textfile.Reloader[*rules]
	lock      *textfile.Reloader[*catalogue.Lock]
	reviewDir string
}

func (g *Guard) openFiles(o *Options) (f files, err error) {
	report := func(path string) func(error) {
		return func(err error) {
			if err != nil {
				g.log("keeping the last good version of %s: %v", path, err)
			} else {
				g.log("reloaded %s", path)
			}
		}
	}
	var first *rules
	f.policy, err = textfile.NewReloader(o.Policy, func(path string) (*rules, error) {
		r, err := loadPolicy(path)
		if first = cmp.Or(first, r); err == nil && (r.Mode != first.Mode || r.policy.Lock != first.policy.Lock) {
			g.log("%s: a change to guard.mode or lock needs a restart", path)
		}
		return r, err
	}, report(o.Policy))
	if err != nil {
		return f, err
	}
	path, environment := "", o.Environment
	if f.reviewDir = o.ReviewDir; o.Lock != "" || o.Policy != "" {
		path = cmp.Or(o.Lock, catalogue.LockPath(o.Policy, first.policy.Lock))
		f.reviewDir = cmp.Or(f.reviewDir, filepath.Join(filepath.Dir(path), catalogue.WithheldDir))
	}
	// Once there has been a lock, deleting it must not approve everything.
	needed := o.Lock != "" || first.policy.Lock != ""
	f.lock, err = textfile.NewReloader(path, func(path string) (*catalogue.Lock, error) {
		if path == "" {
			return nil, nil
		}
		lock, err := catalogue.LoadLock(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && !needed:
			return nil, nil
		case err != nil:
			return nil, err
		case !lock.Governs(environment):
			return nil, fmt.Errorf("%s approves tools for environment %q, not %q: give each environment its own lock",
				path, lock.Environment, environment)
		}
		needed = true
		return lock, nil
	}, report(path))
	return f, err
}

// rules returns the rules in force, which are the same value until a file
// changes. No verdict is cached, so an edit takes effect at the next list or call.
func (g *Guard) rules() *rules {
	fromPolicy, lock := g.files.policy.Get(), g.files.lock.Get()
	if r := g.combined.Load(); r != nil && r.policy == fromPolicy.policy && r.lock == lock {
		return r
	}
	r := *fromPolicy
	r.lock = lock
	g.combined.Store(&r)
	return &r
}
