// Package fingerprint turns values into keyed 64-bit hashes, which show that a
// value travelled from one place to another without storing it. Without the key
// a fingerprint cannot be checked against a guess.
package fingerprint

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dchest/siphash"

	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/content/scan/identifier"
)

// minSecretBytes is the length of the shortest secret that New accepts.
const minSecretBytes = 16

// Key is a deployment's fingerprint key. It prints as its ID.
type Key struct {
	k0, k1 uint64
	id     string
}

// New derives a key from a secret. Space around the secret does not count, so
// a file and a variable that hold the same secret give the same key.
func New(secret string) (*Key, error) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("a fingerprint key needs at least %d characters: make one with \"openssl rand -hex 32\"", minSecretBytes)
	}
	// Stored fingerprints depend on this derivation, so it never changes.
	sum := sha256.Sum256([]byte("toolvigil fingerprint key 1\x00" + secret))
	return &Key{binary.BigEndian.Uint64(sum[:8]), binary.BigEndian.Uint64(sum[8:16]), hex.EncodeToString(sum[16:22])}, nil
}

// Load reads the key in the file at path.
func Load(path string) (*Key, error) {
	secret, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the fingerprint key: %w", err)
	}
	key, err := New(string(secret))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

// Create reads the key at path, first generating one that only its owner can
// read if there is none. Processes that race all end up with the same key.
func Create(path string) (*Key, error) {
	if key, err := Load(path); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if err := generate(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("cannot create the fingerprint key: %w", err)
	}
	return Load(path)
}

// generate links a finished file into place: unlike a rename, that never
// replaces another process's key, and nobody can read half of one.
func generate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".key-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(rand.Text() + rand.Text() + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), path)
}

// ID names the key without revealing it.
func (k *Key) ID() string { return k.id }

func (k *Key) String() string { return k.id }

// Indicator fingerprints a value as it stands in content or as an analyst would
// type it: an address, a URL or host, an account number, an id or a secret.
// Defanged forms, such as hxxps://evil[.]example, are understood.
func (k *Key) Indicator(value string) uint64 {
	if strings.ContainsAny(value, "[(") {
		value = refang.Replace(value)
	}
	return siphash.Hash(k.k0, k.k1, []byte(identifier.Canonical(value)))
}

var refang = strings.NewReplacer("[.]", ".", "(.)", ".", "[@]", "@", "[at]", "@", "[:]", ":", "[://]", "://")
