package writeback

import "slices"

// A fileText is a text that the model has read from a file or written to it. It is kept only in memory.
type fileText struct {
	// key says which earlier text this one replaces.
	key     string
	subject []uint64
	sketch  sketch
	words   int
}

func (seed sketcher) fileText(key, subject, text string) *fileText {
	t := &fileText{key: key, subject: seed.spellings(subject)}
	t.sketch, t.words = seed.sketch(text)
	return t
}

// remember adds a text to the ledger's pages or drafts, and drops the oldest once there are too many.
func (l *Ledger) remember(list *[]*fileText, t *fileText) {
	const most = 64
	l.mu.Lock()
	defer l.mu.Unlock()
	kept := append(slices.DeleteFunc(*list, func(old *fileText) bool { return old.key == t.key }), t)
	*list = slices.Delete(kept, 0, max(0, len(kept)-most))
}

// recall returns the texts in list (l.pages or l.drafts) that belong to the subject's file, oldest first.
func (l *Ledger) recall(list *[]*fileText, subject []uint64) []*fileText {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(*list), func(t *fileText) bool { return !sameFile(t.subject, subject) })
}

// Loses reports whether a call would replace a document by what the model was shown of it, and so lose the rest.
// Cut says that the document's end is what is missing.
func (l *Ledger) Loses(c Call) (loses, cut bool) {
	if l.empty() {
		return false, false
	}
	seed := l.sketcher()
	var views []*view
	var written *fileText
	text, plainly := c.replacement()
	if source, destination := c.move(); destination != "" {
		// A copy that was written under another name does the same harm once it is moved into place.
		if drafts := l.recall(&l.drafts, seed.spellings(source)); len(drafts) > 0 {
			views, written, plainly = l.about(seed, destination), drafts[len(drafts)-1], true
		}
	} else if text != "" {
		if views = l.about(seed, c.names()...); views != nil {
			written = seed.fileText("", "", text)
		}
	}
	for _, v := range views {
		if v.isCopiedBy(written, plainly) && !v.isRestoredBy(written, l.recall(&l.pages, v.Subject)) {
			loses, cut = true, cut || v.WholeWords > 0
		}
	}
	return loses, cut
}

func (v *view) isMostlyIn(text sketch) bool {
	shared, _ := text.compare(v.Shown)
	return 2*shared > len(v.Shown)
}

// isCopiedBy reports whether written is an edited copy of what was shown, and not a new text meant to replace the
// document.
func (v *view) isCopiedBy(written *fileText, plainly bool) bool {
	if !v.IsPath || !plainly {
		// It is less sure that the call replaces this document, so it must repeat most of it.
		return v.isMostlyIn(written.sketch)
	}
	// A translation shares no words, but has about as many.
	reworded := 2*written.words >= v.ShownWords && written.words < v.WholeWords
	shared, own := written.sketch.compare(v.Shown)
	return reworded || 2*shared >= min(own, len(v.Shown))
}

// isRestoredBy reports whether a text has what was hidden. Once the model has read all that was cut off, page by page,
// the text need only go on past the cut: whatever else it lacks, the model has seen and chosen to leave out.
func (v *view) isRestoredBy(written *fileText, pages []*fileText) bool {
	if v.hidden == nil {
		return false
	}
	shared, _ := written.sketch.compare(v.hidden)
	unread, wordsRead := slices.Clone(v.hidden), 0
	for _, page := range pages {
		unread, wordsRead = slices.DeleteFunc(unread, page.sketch.has), wordsRead+page.words
	}
	if v.WholeWords > 0 && len(unread) == 0 && wordsRead >= v.WholeWords {
		return 10*shared > len(v.hidden) || written.words > v.ShownWords
	}
	return written.words >= v.WholeWords && 10*shared >= 9*len(v.hidden)
}
