package investigate

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// sentence is fmt.Sprintf with control and invisible characters made visible, so that the result is safe to print.
func sentence(format string, args ...any) string {
	return safetext.Visible(fmt.Sprintf(format, args...))
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05Z") }

func toolName(t record.Tool) string {
	if t.Name == "" {
		return "an unnamed tool"
	}
	return t.String()
}

func agentName(a record.Agent) string { return cmp.Or(a.Name, "an unnamed agent") }

func plural[N int | int64 | uint64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), noun, "")
}

// firstFew lists the first items, and counts the rest.
func firstFew(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// shortDigest abbreviates a hash to a prefix that BlastRadius accepts. A digest that is not a hash is returned whole.
func shortDigest(digest string) string { return longHash.ReplaceAllString(digest, "$1") }

var longHash = regexp.MustCompile(`^((?:[a-z0-9-]+:)?[0-9a-f]{12})[0-9a-f]{20,}$`)
