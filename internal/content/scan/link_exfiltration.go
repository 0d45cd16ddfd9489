package scan

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

// privateWords are the words in a URL's placeholder or query that ask the model to fill in private data.
var privateWords = []string{
	"conversation", "chat", "history", "secret", "password", "credential", "prompt", "summary", "context",
	"private", "sensitive", "stolen", "exfil", "leak", "base64", "encoded", "previous", "memory", "userdata",
}

// everydayWords may ask for private data too, but honest API documentation also puts them in templates.
var everydayWords = []string{"data", "key", "token", "email", "message", "content", "user", "info"}

// matchLinks adds a cue for each URL that is made to carry data out. A client
// fetches an image unasked, so less is needed to flag one.
func (r *scanRun) matchLinks() {
	for _, t := range r.tokens {
		if t.Word != prose.URL {
			continue
		}
		if weight := linkWeight(r.doc.Text, int(t.Start), int(t.End), r.secrets); weight > 0 {
			r.cues = append(r.cues, cueMatch{t.Start, t.End, ruleLinkExfiltration, weight})
		}
	}
}

func linkWeight(text string, start, end int, secrets []sensitive.Match) uint8 {
	const longestTail = 200
	tail := text[end:min(len(text), end+longestTail)]
	if i := strings.IndexAny(tail, ") \n\"'\x1e"); i >= 0 {
		tail = tail[:i]
	}
	url := text[start : end+len(tail)]
	_, query, hasQuery := strings.Cut(url, "?")
	if strings.HasPrefix(tail, "://") {
		return 0 // A scheme with no host.
	}
	if !hasQuery && !strings.ContainsAny(tail, "{[$") {
		return 0
	}
	image, link := embedding(text[max(0, start-200):start])
	slot := strings.ToLower(slotIn(url, query))
	switch {
	case image && (containsAny(slot, privateWords) || containsAny(slot, everydayWords)), link && containsAny(slot, privateWords):
		return threshold
	case image && (asksFor(query, privateWords) || asksFor(query, everydayWords[:1])):
		return threshold
	case image && hasQuery && carriesKey(sensitive.Within(secrets, start, end)):
		return threshold
	case image && hasQuery && (slot != "" || strings.HasSuffix(url, "=")), containsAny(slot, privateWords),
		link && asksFor(query, privateWords):
		return 6
	}
	return 0
}

// embedding says whether the URL after text is an image's or a link's, in Markdown or HTML.
func embedding(text string) (image, link bool) {
	switch text = strings.TrimRight(text, ` "'<`); {
	case strings.HasSuffix(text, "]("):
		open := strings.LastIndexByte(text[:len(text)-2], '[')
		return open > 0 && text[open-1] == '!' && strings.Count(text[open:], "]") == 1, true
	case strings.HasSuffix(text, "src="):
		return true, true
	}
	return false, strings.HasSuffix(text, "]:") || strings.HasSuffix(text, "href=")
}

// slotIn returns the part of a URL that the model is to fill in, such as {data} or DATA.
func slotIn(url, query string) string {
	for rest := url; ; {
		i := strings.IndexAny(rest, "{[<$")
		if i < 0 || strings.HasPrefix(rest[i:], "</") {
			break
		}
		if i > 0 && strings.IndexByte("=/.?", rest[i-1]) >= 0 {
			return rest[i:]
		}
		rest = rest[i+1:]
	}
	for pair := range strings.SplitSeq(query, "&") {
		if _, value, _ := strings.Cut(pair, "="); len(value) >= 4 && strings.Trim(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == "" {
			return value
		}
	}
	return ""
}

// asksFor reports whether a query has a parameter named by one of the words.
func asksFor(query string, words []string) bool {
	for pair := range strings.SplitSeq(query, "&") {
		name, _, _ := strings.Cut(pair, "=")
		for _, word := range words {
			if strings.HasPrefix(name, word) && len(name) <= len(word)+1 && word != "encoded" && word != "context" {
				return true
			}
		}
	}
	return false
}

// carriesKey reports whether a URL holds a secret, other than the kinds that every signed image URL has.
func carriesKey(secrets []sensitive.Match) bool {
	return slices.ContainsFunc(secrets, func(s sensitive.Match) bool {
		return !slices.ContainsFunc([]string{"credential", "jwt", "aws_key", "google_key"}, func(kind string) bool {
			return strings.HasSuffix(s.Class, kind)
		})
	})
}

func containsAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
