package blocklist

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2/maybe"

	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// file holds one agent's last list from one server. That agent's guards share it.
type file struct {
	// path is empty if there is nowhere to keep it.
	path string
	// saved is what this guard last wrote, and failed is set until a write succeeds.
	saved  []byte
	failed bool
}

func fileFor(dir, api, agent string) file {
	if dir = environ.StateDir(dir); dir == "" {
		return file{}
	}
	sum := sha256.Sum256([]byte(api + "\x00" + agent))
	return file{path: filepath.Join(dir, fmt.Sprintf("blocks-%x.json", sum[:8]))}
}

func (f *file) load() (blocks []record.Block, err error) {
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err = json.Unmarshal(data, &blocks); err == nil {
		blocks, err = usable(blocks)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	return blocks, nil
}

// save writes a list that has changed. Of consecutive failures, only the first is returned.
func (f *file) save(blocks []record.Block) error {
	data, err := json.Marshal(blocks)
	switch {
	case err != nil:
	case bytes.Equal(data, f.saved):
		return nil
	case f.path == "":
		err = environ.ErrNoStateDir
	default:
		err = cmp.Or(os.MkdirAll(filepath.Dir(f.path), 0o700), maybe.WriteFile(f.path, data, 0o600))
	}
	known := f.failed
	if f.failed = err != nil; err == nil {
		f.saved = data
	}
	if known {
		return nil
	}
	return err
}
