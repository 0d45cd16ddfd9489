package spool

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A name is the parsed name of a segment's file, so that files can be chosen without being read. Names sort by age.
type name struct {
	begun       time.Time
	collectorID string
	// floor is the lowest rank that the file may hold.
	floor rank
}

const nameFormat = "%016x %s %d %s"

// A segment is one file of the spool.
type segment struct {
	name
	path string
	size int64
	// lock is set while this process holds the file, and file while it appends to it.
	lock *flock.Flock
	file *os.File
}

// list returns the folder's files, the oldest first. A folder that cannot be read has none.
func list(dir string) (segments []*segment) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		s := &segment{path: filepath.Join(dir, file.Name())}
		var begun int64
		_, foreign := fmt.Sscanf(strings.ReplaceAll(file.Name(), "-", " "), nameFormat, &begun, &s.collectorID, &s.floor, new(string))
		info, err := file.Info()
		if foreign != nil || err != nil || !info.Mode().IsRegular() {
			continue
		}
		// Skip a recent empty file: the guard that created it may not have locked it yet.
		if s.begun, s.size = time.Unix(0, begun), info.Size(); s.size > 0 || time.Since(info.ModTime()) > time.Minute {
			segments = append(segments, s)
		}
	}
	return segments
}

// create returns a new private file, locked.
func create(dir string, n name) (s *segment, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	base := strings.ReplaceAll(fmt.Sprintf(nameFormat, n.begun.UnixNano(), n.collectorID, n.floor, rand.Text()[:12]), " ", "-")
	s = &segment{name: n, path: filepath.Join(dir, base)}
	if s.file, err = os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	if !s.claim() {
		s.remove()
		return nil, fmt.Errorf("files in %s cannot be locked", dir)
	}
	return s, nil
}

// write puts entries in a file of their own, which is on disk when it returns.
func write(dir string, n name, entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	s, err := create(dir, n)
	if err != nil {
		return err
	}
	defer s.release()
	return cmp.Or(s.append(entries...), s.file.Sync())
}

// append adds all of the entries or none.
func (s *segment) append(entries ...entry) error {
	data := encode(entries)
	if _, err := s.file.Write(data); err != nil {
		_ = s.file.Truncate(s.size) // If that fails too, decode skips the partial entry by its checksum.
		return err
	}
	s.size += int64(len(data))
	return nil
}

// claim locks the file, unless somebody is writing or sending it, or it has gone.
func (s *segment) claim() bool {
	s.lock = flock.New(s.path, flock.SetFlag(os.O_RDONLY))
	locked, _ := s.lock.TryLock()
	return locked
}

// read claims the file and returns its entries, with a report of any damage. If it returns false, the file is not claimed.
func (s *segment) read() (entries []entry, damage []loss, ok bool) {
	if !s.claim() {
		return nil, nil, false
	}
	data, err := os.ReadFile(s.path)
	if err != nil {
		s.release()
		return nil, nil, false
	}
	entries, damaged := decode(data)
	return entries, damagedAmong(entries, damaged), true
}

func (s *segment) release() {
	if s.file != nil {
		s.file.Close()
	}
	_ = s.lock.Close() // The lock ends with the process in any case.
}

// remove deletes a claimed file. If that fails, its spans are merely sent again.
func (s *segment) remove() {
	_ = os.Remove(s.path)
	s.release()
}

// finish deletes the claimed files if failure is nil, as their spans were sent or rewritten. Otherwise it only
// unlocks them.
func finish(files []*segment, failure error) {
	for _, file := range files {
		if failure == nil {
			file.remove()
		} else {
			file.release()
		}
	}
}
