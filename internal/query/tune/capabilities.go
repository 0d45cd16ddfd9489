package tune

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/store"
)

// These are the words to look for in tools' names. A name can only add a capability, and so make the policy
// stricter: none is taken to show that a tool is harmless.
var (
	reading  = strings.Fields("get list read search find lookup query describe show view check count export download fetch")
	browsing = strings.Fields("fetch browse browser http url curl scrape crawl navigate webhook")
	sending  = strings.Fields("send post publish upload forward reply notify share tweet transfer pay invite")
	writing  = strings.Fields("create update write edit set add append insert put patch save move rename merge push commit close cancel " +
		"schedule deploy")
	deleting  = strings.Fields("delete remove drop destroy purge truncate terminate kill wipe revoke")
	executing = strings.Fields("bash shell exec execute terminal command eval")
	// These nouns suggest content that outsiders can write, and data that outsiders must not read.
	public = strings.Fields("web webpage website page issue issues ticket tickets comment comments email emails mail inbox message " +
		"messages review reviews feed")
	private = strings.Fields("customer customers user users account accounts contact contacts invoice invoices payment payments " +
		"transactions balance patient employee secret secrets credential credentials password " +
		"file files database sql calendar email emails mail inbox")
)

var nameWord = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)

// A toolEvidence is what a tool's capabilities are guessed from: its stored calls, and the words of its name.
type toolEvidence struct {
	store.ToolHabits
	words []string
}

// named returns the reason for a guess if the tool's name has a word from one of the lists, and otherwise "".
func (c toolEvidence) named(lists ...[]string) string {
	for _, word := range slices.Concat(lists...) {
		if slices.Contains(c.words, word) {
			return fmt.Sprintf("its name has %q", word)
		}
	}
	return ""
}

// reads reports whether the first verb in the name is one for reading. So get_post reads, and post_search does not.
func (c toolEvidence) reads() bool {
	verbs := slices.Concat(reading, sending, writing, deleting)
	first := slices.IndexFunc(c.words, func(word string) bool { return slices.Contains(verbs, word) })
	return first >= 0 && slices.Contains(reading, c.words[first])
}

func (c toolEvidence) acts() bool { return !c.reads() && c.named(sending, writing, deleting) != "" }

func (c toolEvidence) seen(n uint64, what string) string {
	return textIf(n > 0, fmt.Sprintf("%d of %d calls %s", n, c.Calls, what))
}

func textIf(when bool, reason string) string {
	if when {
		return reason
	}
	return ""
}

// reasons lists the grounds for each capability, with evidence from calls before evidence from the tool's name.
var reasons = []struct {
	capability string
	grounds    func(c toolEvidence) []string
}{
	{"untrusted", func(c toolEvidence) []string {
		return []string{c.seen(c.Hits, "returned hostile text"), c.named(browsing, executing), textIf(!c.acts(), c.named(public))}
	}},
	{"private", func(c toolEvidence) []string {
		// A tool that acts often echoes its arguments.
		return []string{textIf(!c.acts(), c.seen(c.Sensitive, "returned "+strings.Join(c.Classes, ", "))), c.named(executing),
			textIf(!c.acts(), c.named(private))}
	}},
	{"external", func(c toolEvidence) []string {
		// An address in the arguments of a tool that reads is a search term.
		return []string{
			c.seen(c.Followed, "contacted a host that the arguments named"), textIf(!c.reads(), c.seen(c.Addressed, "named a host or recipient")),
			c.named(browsing, executing), textIf(!c.reads(), c.named(sending)),
		}
	}},
	{"write", func(c toolEvidence) []string {
		return []string{textIf(!c.reads(), c.named(writing, sending, deleting)), c.named(executing)}
	}},
	{"destructive", func(c toolEvidence) []string {
		return []string{textIf(!c.reads(), c.named(deleting)), c.named(executing)}
	}},
}

func guesses(h store.ToolHabits) []apiclient.Guess {
	c := toolEvidence{ToolHabits: h}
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
