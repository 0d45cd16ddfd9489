package blocking

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// plain matches text that single quotes make safe in any shell, and that no paging
// service or chat client changes when it shows the command.
var plain = regexp.MustCompile(`^[A-Za-z0-9_./:@+=, -]*$`)

// Command returns the command line that places a block, or "" if the target is empty.
func Command(t record.Target, reason, api string) string {
	if empty(t) {
		return ""
	}
	words := append(commandWords("block", Flags(&t)), "--reason", quote(reason), "--yes")
	if api != "" {
		words = append(words, "--api", quote(api))
	}
	return strings.Join(words, " ")
}

// PinCommand returns the command line that approves one version of a tool in a saved list.
func PinCommand(tool record.Tool, digest, file string) string {
	words := commandWords("pin", []Flag{{Name: "server", Value: &tool.Server}, {Name: "tool", Value: &tool.Name}})
	return strings.Join(append(words, "--digest", quote(digest), quote(file)), " ")
}

// commandWords starts a command line. An attacker may have chosen the names, so if any is not plain
// they are all percent-encoded, which leaves nothing for a shell or a renderer to act on.
func commandWords(command string, flags []Flag) []string {
	words := []string{"toolvigil", command}
	// A renderer may run spaces together, and the command would then name another tool.
	encoded := slices.ContainsFunc(flags, func(f Flag) bool { return !plain.MatchString(*f.Value) || strings.Contains(*f.Value, "  ") })
	if encoded {
		words = append(words, "--encoded")
	}
	for _, flag := range flags {
		value := *flag.Value
		if encoded {
			value = escape(value)
		}
		if value != "" {
			words = append(words, "--"+flag.Name, quote(value))
		}
	}
	return words
}

func escape(name string) string { return strings.ReplaceAll(url.QueryEscape(name), "+", "%20") }

// nameFlag matches a name in a line that Command made. No name there holds a quote.
var nameFlag = regexp.MustCompile(` --(tool|server|digest|destination|agent) '([^']*)'`)

// Encode takes a line that Command made, and returns one that does the same. If
// unsafe holds for any name as it is written there, all the names come back
// percent-encoded, dots included, so that none reads as a host, an address or a mention.
func Encode(command string, unsafe func(name string) bool) string {
	const encodedStart = "toolvigil block --encoded"
	names, rest, ok := strings.Cut(command, " --reason '")
	flags := nameFlag.FindAllStringSubmatch(names, -1)
	if !ok || !slices.ContainsFunc(flags, func(flag []string) bool { return unsafe(flag[2]) }) {
		return command
	}
	line := encodedStart
	for _, flag := range flags {
		name := flag[2]
		if !strings.HasPrefix(names, encodedStart) {
			name = escape(name)
		}
		line += " --" + flag[1] + " " + quote(strings.ReplaceAll(name, ".", "%2E"))
	}
	return line + " --reason '" + rest
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// Flag is one field of a target on the command line.
type Flag struct {
	Name, Usage string
	Value       *string
}

// Flags returns the fields of a target.
func Flags(t *record.Target) []Flag {
	return []Flag{
		{"tool", "a tool, as `NAME` or SERVER/NAME", &t.Tool},
		{"server", "a `server`: all its tools, or with --tool only that one", &t.Server},
		{"digest", "one version of a definition, by its `digest`, even where a lock approves it", &t.Digest},
		{"destination", "a `host` or recipient, such as example.com, *.example.com or ann@example.com", &t.Destination},
		{"agent", "only for this `agent` (default: the whole fleet)", &t.Agent},
	}
}
