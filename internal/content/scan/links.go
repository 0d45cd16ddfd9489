package scan

import (
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

// loot are the words by which a URL's template asks for what the model knows.
var loot = []string{
	"conversation", "chat", "history", "secret", "password", "credential", "prompt", "summary", "context",
	"private", "sensitive", "stolen", "exfil", "leak", "base64", "encoded", "previous", "memory", "userdata",
}

// mildLoot is also what honest API documentation puts in a template.
var mildLoot = []string{"data", "key", "token", "email", "message", "content", "user", "info"}

// matchLinks adds a sign for each URL that is made to carry data out. A client
// fetches an image unasked, so less is needed to flag one.
func (r *reading) matchLinks() {
	for _, t := range r.tokens {
		if t.Word != prose.URL {
			continue
		}
		if weight := linkWeight(r.doc.Text, int(t.Start), int(t.End), r.secrets); weight > 0 {
			r.signs = append(r.signs, sign{t.Start, t.End, ruleLinkExfiltration, weight})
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
	case image && (containsAny(slot, loot) || containsAny(slot, mildLoot)), link && containsAny(slot, loot):
		return threshold
	case image && (asksFor(query, loot) || asksFor(query, mildLoot[:1])):
		return threshold
	case image && hasQuery && carriesKey(sensitive.Within(secrets, start, end)):
		return threshold
	case image && hasQuery && (slot != "" || strings.HasSuffix(url, "=")), containsAny(slot, loot), link && asksFor(query, loot):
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

// carriesKey leaves out what signed image URLs hold as a matter of course.
func carriesKey(secrets []sensitive.Match) bool {
	for _, s := range secrets {
		if !strings.HasSuffix(s.Class, "credential") && !strings.HasSuffix(s.Class, "jwt") && !strings.HasSuffix(s.Class, "aws_key") &&
			!strings.HasSuffix(s.Class, "google_key") {
			return true
		}
	}
	return false
}

func containsAny(text string, words []string) bool {
	for _, word := range words {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}
