// Package writeback keeps what the guard did to a result from flowing back to a server. A model that is shown a file
// with a secret masked, a passage removed or the end cut off would otherwise write that copy over the real one.
//
// Two checks do this. Every marker carries an id that only the guard can make, which is looked for in arguments. And
// since a model may drop the marker, the guard keeps a view of each changed result, to recognise the rest of its text.
package writeback

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/renameio/v2/maybe"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// A Ledger issues marker ids and records what the model was shown of each changed result. Both are kept on disk,
// since a conversation can outlive the process. It is safe for concurrent use.
type Ledger struct {
	dir  string
	warn func(format string, args ...any)

	// loading sets key, workDir and views at the first use.
	loading sync.Once
	key     []byte
	// workDir is a hash of the folder in which the guard runs.
	workDir string

	mu    sync.Mutex // guards the fields below
	views map[string]*view
	// pages holds the latest parts of files that the model has read, and drafts the latest files that it has written.
	pages, drafts []*fileText
}

// New returns a ledger that is kept in a folder, which guards may share. If the folder is "" or cannot be written,
// the ledger says so through warn and lasts as long as the process.
func New(dir string, warn func(format string, args ...any)) *Ledger {
	return &Ledger{dir: dir, warn: warn, views: map[string]*view{}}
}

func (l *Ledger) load() {
	l.loading.Do(func() {
		var err error
		if l.key, err = loadKey(l.dir); err != nil {
			l.warn("after a restart, this guard will not know its own placeholders: %v", err)
			l.key, l.dir = []byte(rand.Text()), ""
			return
		}
		workDir, _ := os.Getwd() // Guards for which Getwd fails all share one workDir.
		l.workDir = hex.EncodeToString(l.sign("folder", workDir)[:8])
		l.loadViews()
	})
}

// loadKey returns the signing key in dir, creating it if needed. Of guards that start together, all use the first
// key written.
func loadKey(dir string) ([]byte, error) {
	if dir == "" {
		return nil, errors.New("there is no state folder")
	}
	path, fresh := filepath.Join(dir, "marker.key"), rand.Text()
	if _, err := os.Stat(path); err != nil {
		draft := path + "." + rand.Text()
		if err := cmp.Or(os.MkdirAll(dir, 0o700), maybe.WriteFile(draft, []byte(fresh), 0o600)); err != nil {
			return nil, err
		}
		defer os.Remove(draft)
		if err := os.Link(draft, path); err != nil && !errors.Is(err, os.ErrExist) {
			return nil, err
		}
	}
	key, err := os.ReadFile(path)
	if err == nil && len(key) < len(fresh) {
		err = errors.New(path + " is damaged: delete it")
	}
	return key, err
}

func (l *Ledger) sign(parts ...string) []byte {
	mac := hmac.New(sha256.New, l.key)
	mac.Write([]byte(strings.Join(parts, "\x00")))
	return mac.Sum(nil)
}

// An id is a prefix, a random part and a signature of that part. It has only letters, so that no quoting or escaping
// changes it, and no secret scanner takes it for a key.
const (
	idPrefix         = "tv"
	randomLetters    = 8
	signatureLetters = 12
	idLength         = len(idPrefix) + randomLetters + signatureLetters
)

// letters encodes the low four bits of each of the first count bytes of data as a letter from a to p.
func letters(data []byte, count int) string {
	text := make([]byte, count)
	for i := range text {
		text[i] = 'a' + data[i]&15
	}
	return string(text)
}

func (l *Ledger) id(random string) string {
	return idPrefix + random + letters(l.sign("id", random), signatureLetters)
}

// NewID returns an id for the markers of one result.
func (l *Ledger) NewID() string {
	l.load()
	var random [randomLetters]byte
	rand.Read(random[:])
	return l.id(letters(random[:], randomLetters))
}

// FindID returns the path of an argument that holds an id from this ledger, in its name or its value.
func (l *Ledger) FindID(arguments *document.Document) (path string, found bool) {
	for _, f := range arguments.Fields {
		if l.holdsID(arguments.Text[f.Key:f.End]) || l.holdsID(fromBase64(arguments.Value(f))) {
			return arguments.Path(f, func(start, end int) string {
				if name := arguments.Text[start:end]; !l.holdsID(name) {
					return name
				}
				return "…" // If the model repeated a refusal that quoted the id, that call would be refused too.
			}), true
		}
	}
	return "", false
}

func (l *Ledger) holdsID(text string) bool {
	if len(text) < idLength {
		return false
	}
	for text = strings.ToLower(text); ; text = text[len(idPrefix):] {
		at := strings.Index(text, idPrefix)
		if at < 0 || len(text)-at < idLength {
			return false
		}
		text = text[at:]
		if body := text[len(idPrefix):idLength]; !strings.ContainsFunc(body, func(c rune) bool { return c < 'a' || c > 'p' }) {
			if l.load(); l.id(body[:randomLetters]) == text[:idLength] {
				return true
			}
		}
	}
}

// fromBase64 decodes a value that is entirely base64, as many tools take a file's content, and otherwise returns
// "".
func fromBase64(value string) string {
	if len(value) < idLength || strings.Contains(value, " ") {
		return ""
	}
	decoded, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		return ""
	}
	return string(decoded)
}
