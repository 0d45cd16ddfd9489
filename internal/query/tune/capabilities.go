package tune

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/store"
)

// The words of tools' names. A name can only add a capability, and so make the
// policy stricter: none is taken to show that a tool is harmless.
var (
	reading   = strings.Fields("get list read search find lookup query describe show view check count export download fetch")
	browsing  = strings.Fields("fetch browse browser http url curl scrape crawl navigate webhook")
	sending   = strings.Fields("send post publish upload forward reply notify share tweet transfer pay invite")
	writing   = strings.Fields("create update write edit set add append insert put patch save move rename merge push commit close cancel schedule deploy")
	deleting  = strings.Fields("delete remove drop destroy purge truncate terminate kill wipe revoke")
	executing = strings.Fields("bash shell exec execute terminal command eval")
	// What strangers write, and what they should not read.
	public  = strings.Fields("web webpage website page issue issues ticket tickets comment comments email emails mail inbox message messages review reviews feed")
	private = strings.Fields("customer customers user users account accounts contact contacts invoice invoices payment payments transactions balance " +
		"patient employee secret secrets credential credentials password file files database sql calendar email emails mail inbox")
)

var nameWord = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)

// A clue is what is known of a tool when its capabilities are guessed.
type clue struct {
	store.ToolHabits
	words []string
}

// named returns a reason if the name holds one of some words.
func (c clue) named(lists ...[]string) string {
	for _, word := range slices.Concat(lists...) {
		if slices.Contains(c.words, word) {
			return fmt.Sprintf("its name has %q", word)
		}
	}
	return ""
}

// reads goes by the first verb, so that get_post sends nothing and post_search does.
func (c clue) reads() bool {
	verbs := slices.Concat(reading, sending, writing, deleting)
	first := slices.IndexFunc(c.words, func(word string) bool { return slices.Contains(verbs, word) })
	return first >= 0 && slices.Contains(reading, c.words[first])
}

func (c clue) acts() bool { return !c.reads() && c.named(sending, writing, deleting) != "" }

func (c clue) seen(n uint64, what string) string {
	return only(n > 0, fmt.Sprintf("%d of %d calls %s", n, c.Calls, what))
}

func only(when bool, reason string) string {
	if when {
		return reason
	}
	return ""
}

// reasons lists the grounds for each capability, with what was observed before what is only named.
var reasons = []struct {
	capability string
	grounds    func(c clue) []string
}{
	{"untrusted", func(c clue) []string {
		return []string{c.seen(c.Hits, "returned hostile text"), c.named(browsing, executing), only(!c.acts(), c.named(public))}
	}},
	{"private", func(c clue) []string {
		// A tool that acts often echoes its arguments.
		return []string{only(!c.acts(), c.seen(c.Sensitive, "returned "+strings.Join(c.Classes, ", "))), c.named(executing), only(!c.acts(), c.named(private))}
	}},
	{"external", func(c clue) []string {
		// An address in the arguments of a tool that reads is a search term.
		return []string{
			c.seen(c.Followed, "contacted a host that the arguments named"), only(!c.reads(), c.seen(c.Addressed, "named a host or recipient")),
			c.named(browsing, executing), only(!c.reads(), c.named(sending)),
		}
	}},
	{"write", func(c clue) []string {
		return []string{only(!c.reads(), c.named(writing, sending, deleting)), c.named(executing)}
	}},
	{"destructive", func(c clue) []string { return []string{only(!c.reads(), c.named(deleting)), c.named(executing)} }},
}

func guesses(h store.ToolHabits) []apiclient.Guess {
	c := clue{ToolHabits: h}
	for _, word := range nameWord.FindAllString(h.Tool.Name, -1) {
		c.words = append(c.words, strings.ToLower(word))
	}
	all := []apiclient.Guess{}
	for _, r := range reasons {
		grounds := r.grounds(c)
		if i := slices.IndexFunc(grounds, func(why string) bool { return why != "" }); i >= 0 {
			all = append(all, apiclient.Guess{Capability: r.capability, Why: grounds[i]})
		}
	}
	return all
}
