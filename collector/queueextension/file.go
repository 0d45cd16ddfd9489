package queueextension

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	"go.opentelemetry.io/collector/extension/xextension/storage"
)

const (
	// releaseEvery is the number of bytes read and written between two calls of releasePages.
	releaseEvery = 8 << 20
	// A file is compacted once it is larger than compactAbove and holds less than compactBelow.
	compactAbove, compactBelow = 100 << 20, 10 << 20
	// compactingPrefix starts the name of the copy that a compaction makes.
	compactingPrefix = "tempdb"
)

var bucketName = []byte("default")

// A file is a bbolt database laid out as contrib's file storage does. That package is not used, because it syncs on reads too.
type file struct {
	path    string
	options bbolt.Options
	// moved counts the bytes read and written since the last releasePages.
	moved atomic.Int64

	mu sync.RWMutex // guards db, which compaction replaces
	db *bbolt.DB
	// closed keeps a late compaction from opening the file again.
	closed bool
}

func openFile(path string, fsync bool) (_ *file, err error) {
	f := &file{path: path, options: bbolt.Options{
		Timeout: time.Second, NoSync: !fsync, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType,
	}}
	if f.db, err = bbolt.Open(path, 0o600, &f.options); err != nil {
		return nil, err
	}
	err = f.db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucketIfNotExists(bucketName)
		return err
	})
	if err := errors.Join(err, f.syncName()); err != nil {
		return nil, errors.Join(err, f.db.Close())
	}
	return f, nil
}

// syncName makes the file's entry in its folder survive a power cut.
func (f *file) syncName() error {
	if f.options.NoSync {
		return nil
	}
	dir, err := os.Open(filepath.Dir(f.path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// read returns nil for a key that is not there. It does not wait for a write.
func (f *file) read(key string) (value []byte, err error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	err = f.db.View(func(tx *bbolt.Tx) error {
		value = bytes.Clone(tx.Bucket(bucketName).Get([]byte(key)))
		return nil
	})
	f.account(len(value))
	return value, err
}

// write sets and deletes keys in one transaction.
func (f *file) write(ops map[string]*storage.Operation) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.db.Update(func(tx *bbolt.Tx) (err error) {
		bucket := tx.Bucket(bucketName)
		for key, op := range ops {
			if op.Type == storage.Delete {
				err = bucket.Delete([]byte(key))
			} else {
				err = bucket.Put([]byte(key), op.Value)
			}
			if err != nil {
				return err
			}
			f.account(len(op.Value))
		}
		return nil
	})
}

func (f *file) account(n int) {
	if f.moved.Add(int64(n)) >= releaseEvery {
		f.moved.Store(0)
		releasePages(filepath.Dir(f.path))
	}
}

// compact gives the disk space of a backlog back once that has drained, which bbolt never does by itself.
func (f *file) compact() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil
	}
	var size int64
	if err := f.db.View(func(tx *bbolt.Tx) error { size = tx.Size(); return nil }); err != nil {
		return err
	}
	if size < compactAbove || size-int64(f.db.Stats().FreeAlloc) > compactBelow {
		return nil
	}
	temporary := filepath.Join(filepath.Dir(f.path), compactingPrefix+filepath.Base(f.path))
	defer os.Remove(temporary)
	small, err := bbolt.Open(temporary, 0o600, &f.options)
	if err != nil {
		return err
	}
	if err = errors.Join(bbolt.Compact(small, f.db, 0), small.Sync()); err == nil {
		err = os.Rename(temporary, f.path)
	}
	if err != nil {
		return errors.Join(err, small.Close())
	}
	large := f.db
	f.db = small
	return errors.Join(f.syncName(), large.Close())
}

func (f *file) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	return f.db.Close()
}
