package sensitive

import (
	"regexp"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// This file finds the secrets whose values are more than one word after their name: lists, objects and YAML's longer forms.

var (
	// innerName matches a member that holds the secret which its object is named for. Others, such as "type", describe it.
	innerName = regexp.MustCompile(`^["']?(?i:old|new|current|previous|next|confirm|confirmation|value|` +
		`plain|plaintext|raw|primary|secondary)["']?(?:: *|\x1f)`)
	blockHeader = regexp.MustCompile(`^: +[|>][-+]?\r?\n( +)`)
	// keyLine matches the start of a line that holds only a setting's name, which is not capitalised as a sentence is.
	keyLine = regexp.MustCompile(`^[ -]*(?:[a-z][\w.-]*|[A-Z_]+) ?$`)
	// description matches what marks a line as a remark about a password, or as code, and not as a passphrase.
	description = regexp.MustCompile(`(?i)\b(?:the|an?|to|of|for|is|if|be|or|and|not|no|in|at|as|with|from|see|your|used?|str|string|` +
		`optional|required|password|passphrase|new|await)\b|[:=|(){}\[\]<>"']|[.,;]$`)
)

// nested returns the secrets in the list or object that follows the separator at text[at], if there is one.
func nested(class, text string, at int) (found []Match) {
	from := span(text, at+1, blank)
	if from == len(text) || strings.IndexByte("[{\r\n"+string(document.FieldEnd), text[from]) < 0 {
		return nil
	}
	for {
		rest := strings.TrimLeft(text[from:min(len(text), from+64)], "[{,- \t\r\n"+string(document.FieldEnd))
		gap := text[from : min(len(text), from+64)-len(rest)]
		name := innerName.FindString(rest)
		from += len(gap) + len(name)
		start, end, quoted := valueAt(text, from)
		switch {
		case strings.HasSuffix(name, string(document.KeyEnd)):
			start, end, _ = valueAt(text, from-1)
		case name == "" && strings.HasSuffix(gap, string(document.FieldEnd)):
			quoted = strings.HasPrefix(text[end:], string(document.FieldEnd))
			fallthrough
		case name == "" && !strings.HasSuffix(gap, "- "):
			if !quoted || text[at] != document.KeyEnd && len(found) == 0 && !strings.Contains(gap, "[") {
				return found
			}
		case !quoted && (end < len(text) && is(text[end], blank) || isCode(text, at, start)):
			return found
		}
		value := text[start:end]
		if kinds(value)&blank != 0 || strings.HasPrefix(strings.TrimLeft(text[end:], `"'`), ":") ||
			!plausible(class, value, class == classPassword) || class != classPassword && wordy(value) {
			return found
		}
		found = append(found, named(class, text, start, end))
		if from = found[len(found)-1].End; from < len(text) && (text[from] == '"' || text[from] == '\'') {
			from++
		}
	}
}

// blockScalar matches the indented lines after YAML's "name: |", where text[at] is the colon.
func blockScalar(class, text string, at int) Match {
	header := blockHeader.FindStringSubmatch(text[at:min(len(text), at+longValue)])
	if header == nil {
		return Match{}
	}
	start := at + len(header[0])
	end := lineEnd(text, start)
	// A PEM block is found by its own form, which says more.
	if first := text[start:end]; strings.HasPrefix(first, "-----") || description.MatchString(first) && kinds(first)&blank != 0 ||
		!plausible(class, first, true) {
		return Match{}
	}
	for strings.HasPrefix(strings.TrimPrefix(text[end:], "\r"), "\n"+header[1]) {
		end = lineEnd(text, end+2)
	}
	return named(class, text, start, end)
}

// passphrase matches the rest of a setting's line from text[start], up to any comment, if that is a password of several words.
func passphrase(text string, at, start int) Match {
	before, after := around(text, at, start)
	value, _, _ := strings.Cut(after[:lineEnd(after, 0)], " #")
	value = strings.TrimSpace(value)
	if !keyLine.MatchString(before[strings.LastIndexByte(before, '\n')+1:]) || description.MatchString(value) ||
		!plausible(classPassword, value, true) {
		return Match{}
	}
	return Match{classPassword, start, start + len(value)}
}

func lineEnd(text string, from int) int {
	if i := strings.IndexAny(text[from:], "\r\n"+string(document.FieldEnd)); i >= 0 {
		return from + i
	}
	return len(text)
}
