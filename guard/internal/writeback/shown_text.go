package writeback

import (
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// A view is what a model was shown of one document, when that was not all of it. It is immutable.
type view struct {
	// Call identifies the call that read the document. A later answer to that call replaces the view.
	Call string    `json:"call"`
	Time time.Time `json:"time"`
	// Subject holds the hashes of the document's path and its suffixes (see spellings). IsPath is set if it is
	// certainly a file path.
	Subject []uint64 `json:"subject"`
	IsPath  bool     `json:"is_path"`
	// Folders holds the hashes of the folders above the document, outermost first. Subject[i+1] is its path within Folders[i].
	Folders []uint64 `json:"folders"`
	// WorkDir is set if the subject is relative, so that a guard in another project leaves the view alone.
	WorkDir string `json:"work_dir"`
	// Shown is a sample of the sketch of the text shown, without the lines with a marker, which a model may drop.
	Shown sketch `json:"shown"`
	// ShownWords and WholeWords are set if the document was cut.
	ShownWords int `json:"shown_words"`
	WholeWords int `json:"whole_words"`
	// hidden is the sketch of the text not shown. It is never saved, since guesses at a secret could be checked
	// against it.
	hidden sketch
}

// A Change is one way in which the guard hid a part of a result: by masking and removing passages, or by cutting it.
type Change struct {
	// Whole is the result before the change, and Shown the result after it.
	Whole, Shown *document.Document
	// ID is the one in Shown's markers.
	ID  string
	Cut bool
}

// Answered records what a model was shown in answer to a call: the result, less what the changes hid.
// The result is nil if the call failed, which may mean that the document is gone.
func (l *Ledger) Answered(c Call, result *document.Document, changes []Change) {
	// A call with more than one argument may have read a part of a file, such as its first lines.
	partial := len(c.Arguments.Fields) > 2
	if len(changes) == 0 && !partial && l.empty() {
		return
	}
	l.load()
	call, seed := hex.EncodeToString(l.sign("call", c.Tool.String(), c.Arguments.Text)[:16]), l.sketcher()
	if l.forget(func(v *view) bool { return v.Call == call }); result == nil {
		return
	}
	subjects, paths := c.subjects()
	for _, change := range changes {
		l.keepViews(call, subjects, paths, change)
		result = change.Shown
	}
	source, destination := c.move()
	switch written, _ := c.replacement(); {
	case destination != "":
		l.followMove(call, source, destination)
	case len(subjects) > 1:
	case written != "" && paths:
		l.remember(&l.drafts, seed.fileText(subjects[0], subjects[0], written))
	case len(changes) > 0, partial && paths:
		l.remember(&l.pages, seed.fileText(call, subjects[0], result.Text))
	case len(c.Arguments.Fields) == 2:
		// The call asked for nothing but this document and got much the same text, so nothing in it is hidden any more.
		if views := l.about(seed, subjects[0]); views != nil {
			text, _ := seed.sketch(result.Text)
			l.forget(func(v *view) bool { return slices.Contains(views, v) && v.isMostlyIn(text) })
		}
	}
}

// keepViews keeps a view of each of the subjects that a change touched.
func (l *Ledger) keepViews(call string, subjects []string, paths bool, change Change) {
	if body := body(change.Whole); body != "" && strings.Contains(change.Shown.Text, body) {
		return
	}
	seed := l.sketcher()
	wholes, showns := sections(change.Whole.Text, subjects), sections(change.Shown.Text, subjects)
	for _, subject := range subjects {
		whole, shown := change.Whole.Text, change.Shown.Text
		if len(wholes) > 1 {
			whole, shown = wholes[subject], showns[subject]
		}
		if whole == shown || shown == "" && len(wholes) > 1 {
			continue
		}
		all, wholeWords := seed.sketch(whole)
		seen, shownWords := seed.sketch(shown)
		own, _ := seed.sketch(ownLines(shown, change.ID, subjects))
		v := view{Call: call, IsPath: paths, Shown: own.sample(sampleSize), hidden: slices.DeleteFunc(all, seen.has).sample(hiddenSampleSize)}
		if change.Cut {
			v.ShownWords, v.WholeWords = shownWords, wholeWords
		}
		l.keep(l.named(v, subject))
	}
}

// named returns a copy of a view that is about the given subject.
func (l *Ledger) named(v view, subject string) *view {
	seed, full := l.sketcher(), spellings(subject)
	v.Subject, v.Folders, v.WorkDir = seed.spellings(subject), nil, ""
	for _, rest := range full[1:] {
		v.Folders = append(v.Folders, seed.name(strings.TrimSuffix(full[0], "/"+rest)))
	}
	if !isAbsolute(subject) {
		v.WorkDir = l.workDir
	}
	return &v
}

// followMove makes the views of a file that was moved or copied, or of the files in such a folder, hold for the new place too.
func (l *Ledger) followMove(call, source, destination string) {
	seed := l.sketcher()
	for _, v := range l.current() {
		moved := *v
		moved.Call = call
		if sameFile(v.Subject, seed.spellings(source)) {
			l.keep(l.named(moved, destination))
			l.keep(l.named(moved, destination+"/"+path.Base(spellings(source)[0]))) // The destination may be a folder.
		} else if i := slices.Index(v.Folders, seed.spellings(source)[0]); i >= 0 && i+1 < len(v.Subject) {
			// Only hashes are kept, so the file is known from here on by its path within the folder.
			moved.Subject, moved.Folders, moved.IsPath = v.Subject[i+1:], nil, false
			l.keep(&moved)
		}
	}
}

// fileName returns the name under which a view is saved. A later view of the same change to the same text replaces it.
func (l *Ledger) fileName(v *view) string {
	return hex.EncodeToString(l.sign("view", v.Call, v.WorkDir, fmt.Sprint(v.Subject[0], v.WholeWords, v.Shown))[:16])
}

// body returns the multi-line field that makes up over half of a JSON result, such as a file's content, or "".
func body(result *document.Document) string {
	for _, f := range result.Fields {
		if value := result.Value(f); len(result.Fields) > 1 && len(value) > len(result.Text)/2 && strings.Contains(value, "\n") {
			return value
		}
	}
	return ""
}

// nameEnd ends a line that holds only the name of a JSON member.
const nameEnd = string(document.KeyEnd) + "\n"

var (
	// fieldBreaks puts each name and value of a JSON document on a line of its own.
	fieldBreaks = strings.NewReplacer(string(document.KeyEnd), nameEnd, string(document.FieldEnd), "\n")
	// heading captures the name in a line such as "a.txt:", "==> a.txt <==" or "## File: a.txt".
	heading = regexp.MustCompile(`^[-=<>#*\s]*(?i:(?:file|path|file path)[:= ]+)?["']?(.*?)[-=<>#*:"'\s\x1f]*$`)
)

// sections splits a result that gives several files, each under a heading with its name. It leaves the headings out.
func sections(text string, subjects []string) map[string]string {
	if len(subjects) < 2 {
		return nil
	}
	text = fieldBreaks.Replace(text)
	found, current, start, at := map[string]string{}, "", 0, 0
	for line := range strings.Lines(text) {
		at += len(line)
		if slices.ContainsFunc(subjects, func(s string) bool { return strings.Contains(line, s) }) {
			if m := heading.FindStringSubmatch(line); m != nil && slices.Contains(subjects, m[1]) && found[m[1]] == "" {
				current, start = m[1], at
			}
		}
		if current != "" {
			found[current] = text[start:at]
		}
	}
	return found
}

// ownLines returns the lines that a model would copy from a text. It omits lines with the marker id, which a model
// may drop, and lines with only a JSON name or with a requested path, which the server probably added.
func ownLines(text, id string, subjects []string) string {
	// A longer line, such as minified code, may be the whole document, so it is always kept.
	const longest = 512
	var b strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(text, string(document.FieldEnd), "\n")) {
		hasPath := func(s string) bool { return strings.ContainsAny(s, `/\`) && strings.Contains(line, s) }
		if len(line) > longest || !strings.Contains(line, id) && !strings.HasSuffix(line, nameEnd) && !slices.ContainsFunc(subjects, hasPath) {
			b.WriteString(line)
		}
	}
	return b.String()
}

// sameFile reports whether two lists of spellings may name one file: one of them in full is among the other's.
func sameFile(a, b []uint64) bool { return slices.Contains(a, b[0]) || slices.Contains(b, a[0]) }

// about returns the views of the documents that any of the names may stand for.
func (l *Ledger) about(seed sketcher, names ...string) (views []*view) {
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
