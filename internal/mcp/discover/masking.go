package discover

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan"
)

const (
	masked = "***"
	// minSecretBytes keeps values such as "true" from being masked wherever they occur.
	minSecretBytes = 8
	secretWord     = `(?:key|token|secret|passw(?:or)?d|pass|pwd|credentials?|auth(?:orization)?|cookie|\bpat|_pat)`
)

var (
	// secretFlag matches an option whose value is the next argument.
	secretFlag = regexp.MustCompile(`(?i)^--?[\w-]*` + secretWord + `$`)
	// secretPair matches a value whose name contains secretWord, in NAME=VALUE, a header or JSON.
	secretPair = regexp.MustCompile(`(?i)(` + secretWord + `(?:\w*=|\\?"?\s*:)\s*).+`)
	anyURL     = regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+]*://[^\s"']+`)
	// opaque matches a part of a URL's path that is too long to be a word. If it has a digit too, it is taken for a key.
	opaque = regexp.MustCompile(`[\w=-]{24,}`)
)

// Origin returns the command or endpoint as a lock may hold it. Environment and
// headers are left out, and whatever looks like a secret is masked.
func (t Target) Origin() catalogue.Origin {
	written := catalogue.Origin{Command: t.Command, URL: t.URL}
	if t.written != nil {
		written = *t.written
	}
	origin := catalogue.Origin{URL: maskArgument(written.URL)}
	for i, argument := range written.Command {
		if i > 0 && secretFlag.MatchString(written.Command[i-1]) && !strings.HasPrefix(argument, "-") {
			argument = masked
		}
		origin.Command = append(origin.Command, maskArgument(argument))
	}
	return origin.Masked()
}

func maskArgument(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if anyURL.FindString(text) == text {
		return maskURL(text)
	}
	return secretPair.ReplaceAllString(anyURL.ReplaceAllStringFunc(text, maskURL), "${1}"+masked)
}

// maskURL drops the user and the query, and masks what may be a key in the path.
func maskURL(text string) string {
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok {
		return text
	}
	// A password may hold any character, so what does not parse is cut at the last @.
	if _, err := url.Parse(text); err != nil {
		rest = rest[strings.LastIndexByte(rest, '@')+1:]
	}
	if end := strings.IndexAny(rest, "?#;"); end >= 0 {
		rest = rest[:end]
	}
	host, path, hasPath := strings.Cut(rest, "/")
	text = scheme + "://" + host[strings.LastIndexByte(host, '@')+1:]
	if !hasPath {
		return text
	}
	return text + "/" + opaque.ReplaceAllStringFunc(path, func(part string) string {
		if strings.ContainsAny(part, "0123456789") {
			return masked
		}
		return part
	})
}

// mask removes from a message the values of the server's environment and headers, and anything else that looks like a secret.
func (t Target) mask(text string) string {
	values := slices.AppendSeq(slices.Collect(maps.Values(t.Env)), maps.Values(t.Headers))
	for _, value := range values {
		// The last word is the token of "Bearer TOKEN".
		for _, secret := range []string{value, value[strings.LastIndexByte(value, ' ')+1:]} {
			if len(secret) >= minSecretBytes {
				text = strings.ReplaceAll(text, secret, masked)
			}
		}
	}
	return scan.Mask(text)
}

// Quote returns the end of what the server printed, without its secrets, on one
// line and safe to print.
func (t Target) Quote(output string) string {
	output = strings.Join(strings.Fields(t.mask(output)), " ")
	if cut := len(output) - maxQuotedBytes; cut > 0 {
		output = "…" + strings.ToValidUTF8(output[cut:], "")
	}
	return safetext.Visible(output)
}
