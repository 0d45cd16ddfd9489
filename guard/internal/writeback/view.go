package writeback

import (
	"encoding/hex"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

const (
	// maxViews and viewLifetime bound what is remembered. The oldest view goes first.
	maxViews     = 256
	viewLifetime = 24 * time.Hour
)

// A view is what a model was shown of one document, when that was not all of it. It is immutable.
type view struct {
	// Call identifies the call that read the document. A later answer to that call replaces the view.
	Call string    `json:"call"`
	Time time.Time `json:"time"`
	// Subject holds the hashes of the document's spellings, and IsPath says that it is a file.
	Subject []uint64 `json:"subject"`
	IsPath  bool     `json:"is_path"`
	// WorkDir is set if the subject is relative, so that a guard in another project leaves the view alone.
	WorkDir string `json:"work_dir"`
	// Shown leaves out the lines with a marker, which a model may drop.
	Shown sketch `json:"shown"`
	// ShownWords and WholeWords are set if the document was cut.
	ShownWords int `json:"shown_words"`
	WholeWords int `json:"whole_words"`
	// hidden is never saved, since guesses at a secret could be checked against it.
	hidden sketch
}

// A Change is what the guard did to a result.
type Change struct {
	// Whole is the result as the server gave it, and Shown as the model gets it.
	Whole, Shown *document.Document
	// ID is the one in Shown's markers.
	ID  string
	Cut bool
}

func (l *Ledger) identify(c Call) string {
	return hex.EncodeToString(l.sign("call", c.Tool.String(), c.Arguments.Text)[:16])
}

func (seed sketcher) spellings(subject string) (hashes []uint64) {
	for _, spelling := range spellings(subject) {
		hashes = append(hashes, seed.name(spelling))
	}
	return hashes
}

// Changed remembers that a model was shown only a part of what a call read.
func (l *Ledger) Changed(c Call, change Change) {
	l.load()
	call, seed := l.identify(c), l.sketcher()
	l.forget(func(v *view) bool { return v.Call == call })
	if body := body(change.Whole); body != "" && strings.Contains(change.Shown.Text, body) {
		return
	}
	subjects, paths := c.subjects()
	wholes, showns := sections(change.Whole.Text, subjects), sections(change.Shown.Text, subjects)
	for _, subject := range subjects {
		whole, shown := change.Whole.Text, change.Shown.Text
		if len(wholes) > 1 {
			whole, shown = wholes[subject], showns[subject]
		}
		if whole == shown || shown == "" && len(wholes) > 1 {
			continue
		}
		v := &view{Call: call, Time: time.Now(), Subject: seed.spellings(subject), IsPath: paths}
		if !isAbsolute(subject) {
			v.WorkDir = l.workDir
		}
		all, wholeWords := seed.sketch(whole)
		seen, shownWords := seed.sketch(shown)
		unmarked, _ := seed.sketch(withoutMarkedLines(shown, change.ID))
		v.Shown, v.hidden = unmarked.sample(), slices.DeleteFunc(all, seen.has).sample()
		if change.Cut {
			v.ShownWords, v.WholeWords = shownWords, wholeWords
		}
		l.keep(hex.EncodeToString(l.sign("view", call, subject, v.WorkDir)[:16]), v)
	}
}

// body returns the text of a document that a result carries among other fields, or "". A change to one of those does not touch it.
func body(result *document.Document) string {
	for _, f := range result.Fields {
		if value := result.Value(f); len(result.Fields) > 1 && len(value) > len(result.Text)/2 && strings.Contains(value, "\n") {
			return value
		}
	}
	return ""
}

// sections splits a result that gives several files, each under a line with its name.
func sections(text string, subjects []string) map[string]string {
	if len(subjects) < 2 {
		return nil
	}
	found, current, start, at := map[string]string{}, "", 0, 0
	for line := range strings.Lines(text) {
		if name := strings.Trim(line, "=<>#: \r\n"+string(document.FieldEnd)); slices.Contains(subjects, name) && found[name] == "" {
			current, start = name, at
		}
		if at += len(line); current != "" {
			found[current] = text[start:at]
		}
	}
	return found
}

func withoutMarkedLines(text, id string) string {
	// A longer line is a document in itself, such as minified code.
	const longest = 512
	var b strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(text, string(document.FieldEnd), "\n")) {
		if len(line) > longest || !strings.Contains(line, id) {
			b.WriteString(line)
		}
	}
	return b.String()
}

// Unchanged drops the views that a result which was shown whole has outdated: those of the same call, and those of
// the same file if the call asked for nothing but that file and got much the same text.
func (l *Ledger) Unchanged(c Call, result *document.Document) {
	if l.empty() {
		return
	}
	call, seed := l.identify(c), l.sketcher()
	l.forget(func(v *view) bool { return v.Call == call })
	if fields := c.Arguments.Fields; len(fields) == 2 {
		if views := l.about(seed, []string{c.Arguments.Value(fields[1])}); views != nil {
			text, _ := seed.sketch(result.Text)
			l.forget(func(v *view) bool {
				shared, _ := text.compare(v.Shown)
				return slices.Contains(views, v) && 2*shared > len(v.Shown)
			})
		}
	}
}

// about returns the views of the documents that any of the names may stand for.
func (l *Ledger) about(seed sketcher, names []string) (views []*view) {
	// The value is true for a name in full, and false for a shorter path.
	named := map[uint64]bool{}
	for _, name := range names {
		for i, hash := range seed.spellings(name) {
			named[hash] = named[hash] || i == 0
		}
	}
	for _, v := range l.current() {
		if _, ok := named[v.Subject[0]]; ok || slices.ContainsFunc(v.Subject, func(hash uint64) bool { return named[hash] }) {
			views = append(views, v)
		}
	}
	return views
}

// Loses reports whether a call would replace a document by what the model was shown of it, and so lose the rest.
// Cut says that the document's end is what is missing.
func (l *Ledger) Loses(c Call) (loses, cut bool) {
	if l.empty() {
		return false, false
	}
	text, plainly := c.replacement()
	if text == "" {
		return false, false
	}
	seed, names := l.sketcher(), []string{c.wholeServer()}
	for _, f := range c.Arguments.Fields {
		if value := c.Arguments.Value(f); couldName(value) {
			names = append(names, value)
		}
	}
	views := l.about(seed, names)
	if views == nil {
		return false, false
	}
	written, words := seed.sketch(text)
	for _, v := range views {
		if v.isCopiedBy(written, words, plainly) && !v.isRestoredBy(written, words) {
			return true, v.WholeWords > 0
		}
	}
	return false, false
}

// isCopiedBy tells an edited copy of what was shown from a new text, with which a model replaces a document on purpose.
func (v *view) isCopiedBy(written sketch, words int, plainly bool) bool {
	shared, own := written.compare(v.Shown)
	if !v.IsPath || !plainly {
		// It is less sure that the call replaces this document, so it must repeat most of it.
		return 2*shared > len(v.Shown)
	}
	// A translation shares no words, but has about as many.
	reworded := 2*words >= v.ShownWords && words < v.WholeWords
	return reworded || 2*shared >= min(own, len(v.Shown))
}

// isRestoredBy reports whether a text has what was hidden, as when the model has read the rest of a file in parts.
func (v *view) isRestoredBy(written sketch, words int) bool {
	shared, _ := written.compare(v.hidden)
	return v.hidden != nil && words >= v.WholeWords && 10*shared >= 9*len(v.hidden)
}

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

// keep does not wait for the disk. A file that a crash leaves torn is deleted at the next start.
func (l *Ledger) keep(name string, v *view) {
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
			_ = os.Remove(l.path(name)) // Another guard may have been first.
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
