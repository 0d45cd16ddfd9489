package catalogue

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/renameio/v2/maybe"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/base/textfile"
)

// LockName is the usual name of a lock.
const LockName = "toolvigil.lock"

// LockPath returns the path of a policy's lock. key is the value of the policy's "lock" setting, which may be
// empty.
func LockPath(policyPath, key string) string {
	if key == "" {
		key = LockName
	}
	if filepath.IsAbs(key) {
		return key
	}
	return filepath.Join(filepath.Dir(policyPath), key)
}

// LoadLock reads and verifies a lock. The error wraps fs.ErrNotExist if there is none.
func LoadLock(path string) (*Lock, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the lock: %w", err)
	}
	lock, err := ParseLock(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return lock, nil
}

// ParseLock reads a lock from UTF-8 text, and checks every digest in it.
func ParseLock(data []byte) (*Lock, error) {
	const mend = "restore it from version control, and change it only with toolvigil pin"
	if bytes.Contains(data, []byte("\n<<<<<<< ")) {
		return nil, errors.New("it has a merge conflict: take one side, then run toolvigil pin again")
	}
	// The version is read first, since another format may have other keys.
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("%w (%s)", JSONError(data, err), mend)
	}
	if head.Version > LockVersion {
		return nil, fmt.Errorf("it has format %d, and this release reads %d: upgrade Toolvigil", head.Version, LockVersion)
	} else if head.Version != LockVersion {
		return nil, errors.New(`it has no "version", so it is not a lock: make one with toolvigil pin`)
	}
	lock := &Lock{}
	if err := json.Unmarshal(data, lock, json.RejectUnknownMembers(true)); err != nil {
		return nil, fmt.Errorf("%w (%s)", JSONError(data, err), mend)
	}
	if lock.Servers == nil {
		return nil, fmt.Errorf(`it has no "servers": %s`, mend)
	}
	for _, name := range slices.Sorted(maps.Keys(lock.Servers)) {
		if err := lock.Servers[name].verify(); err != nil {
			return nil, fmt.Errorf(`server "%s": %w: %s`, shown(name), err, mend)
		}
		server := lock.Servers[name]
		if masked := server.Masked(); !masked.SamePlace(server.Origin) {
			server.Origin, lock.heldSecrets = masked, true
		}
	}
	return lock, nil
}

// Marshal returns the lock's text: one value a line, with servers and tools in
// order of name, so that a change shows as a small diff.
func (l *Lock) Marshal() ([]byte, error) {
	text, err := json.Marshal(l, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	return append(EscapeInvisible(text), '\n'), nil
}

// Save replaces the file in one step, so that a reader never sees half a lock.
// A symbolic link is followed, not replaced.
func (l *Lock) Save(path string) error {
	text, err := l.Marshal()
	if err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := maybe.WriteFile(path, text, 0o644); err != nil {
		return fmt.Errorf("cannot write the lock %s: %w", path, err)
	}
	return nil
}

// EscapeInvisible returns the same JSON with each invisible character written
// as an escape, so that a reviewer sees it and a terminal does not obey it.
func EscapeInvisible(text []byte) []byte {
	escaped := make([]byte, 0, len(text))
	for _, r := range string(text) {
		// JSON has bare control characters only as its own white space.
		if r < ' ' || !safetext.Invisible(r) {
			escaped = append(escaped, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}
