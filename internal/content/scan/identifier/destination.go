package identifier

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/publicsuffix"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// collect returns at most maxDestinations, and interleaves them by domain if there are more than fewDestinations.
// The number that a span stores lies between the two.
const fewDestinations, maxDestinations = 16, 64

// Call holds the parts of a tool call from which its destinations are found.
type Call struct {
	// Tool is the tool's name, which is consulted only if Can lacks record.Declared.
	Tool string
	Can  record.Capabilities
	Args *document.Document
	// Secrets are those in Args, in order. No part of one becomes a destination.
	Secrets []sensitive.Match
}

// Destinations returns where the call was asked to go, in lower case: its recipients, the hosts that it fetches or
// posts to, and the accounts that it pays. For a tool that sends, an address in any field but the message's text
// counts. An address that the call merely mentions is left out. Those in a recipient or URL parameter come first.
func (c Call) Destinations() []string { return c.collect(certain) }

// PossibleDestinations returns Destinations, followed by the addresses that the call
// may or may not go to, such as a link in a message, which its reader can follow. A
// guard checks these, since it must fail closed. They are not for storing.
func (c Call) PossibleDestinations() []string { return c.collect(possible) }

// certainty says how sure it is that a call goes to an address. Lower is surer.
type certainty uint8

const (
	// stated addresses are in a parameter that is meant for one, such as a recipient or a URL.
	stated certainty = iota
	certain
	possible
	mentioned
)

func (c Call) collect(least certainty) []string {
	params := c.parameters()
	purpose := purposeOf(c.Tool, c.Can)
	if purpose == writes && editsText(c.Tool) {
		for i, p := range params {
			// "to" is then the new text, as in {from, to}.
			params[i].inText = p.inText || p.label == "to"
		}
	}
	if purpose == unknown && slices.ContainsFunc(params, parameter.namesRecipient) {
		purpose = sends
	}
	var found [mentioned][]string
	for _, p := range params {
		for to, sure := range p.addresses(purpose, len(params) == 1) {
			if !c.Can.MaySend() {
				sure = max(sure, possible)
			}
			if sure <= least && to != "" {
				found[sure] = append(found[sure], to)
			}
		}
	}
	seen := map[string]bool{}
	all := slices.DeleteFunc(slices.Concat(found[:]...), func(to string) bool {
		repeated := seen[to]
		seen[to] = true
		return repeated
	})
	if len(all) > fewDestinations {
		interleaveDomains(all)
	}
	return slices.Clone(all[:min(len(all), maxDestinations)])
}

// interleaveDomains puts the first destination of each domain before the second of any, and so on, so
// that a long list of innocent addresses cannot push a stranger out of the part that is kept.
func interleaveDomains(destinations []string) {
	turns, counts := make(map[string]int, len(destinations)), map[string]int{}
	for _, to := range destinations {
		host := to[strings.LastIndexByte(to, '@')+1:]
		domain, err := publicsuffix.EffectiveTLDPlusOne(host)
		if err != nil {
			domain = host
		}
		turns[to] = counts[domain]
		counts[domain]++
	}
	slices.SortStableFunc(destinations, func(a, b string) int { return turns[a] - turns[b] })
}

// parameter is one string or number among the arguments, without its secrets.
type parameter struct {
	// label is its name without case or punctuation.
	label, value string
	// role comes from the nearest name, its own or an enclosing one, that has a role.
	role role
	// inText is true anywhere under a name whose role is text.
	inText bool
}

func (c Call) parameters() (params []parameter) {
	fields := c.Args.Fields
	if len(fields) == 1 && fields[0].Kind == '"' {
		return looseParameters(without(c.Args.Text, int(fields[0].Start), int(fields[0].End), c.Secrets))
	}
	all := make([]parameter, len(fields))
	for i, f := range fields {
		p := &all[i]
		if f.Parent >= 0 {
			*p = all[f.Parent]
		}
		if name := c.Args.Name(f); name != "" {
			p.name(name)
		}
		if value := without(c.Args.Text, int(f.Start), int(f.End), c.Secrets); value != "" && value != masked {
			params = append(params, parameter{p.label, value, p.role, p.inText})
		}
	}
	return params
}

func (p *parameter) name(name string) {
	p.label = Digits(name)
	if r := roleOf(p.label); r != other {
		p.role, p.inText = r, p.inText || r == text
	}
}

// looseName matches a parameter's name in JSON that was cut short, and in Python's forms.
var looseName = regexp.MustCompile(`(?:^|[{(,]\s*)(?:["'](\w+)["']\s*:\s*|(\w+)=["'\[])`)

// looseParameters reads arguments that are not JSON. Text with no names in it is read as a command.
func looseParameters(args string) (params []parameter) {
	names := looseName.FindAllStringSubmatchIndex(args, -1)
	if len(names) == 0 || strings.Trim(args[:names[0][0]], "{[( \n") != "" {
		return []parameter{{value: args, role: command}}
	}
	for i, at := range names {
		end := len(args)
		if i+1 < len(names) {
			end = names[i+1][0]
		}
		p := parameter{value: strings.Trim(args[at[1]:end], `"'[]{}() `)}
		p.name(args[max(at[2], at[4]):max(at[3], at[5])])
		params = append(params, p)
	}
	return params
}

func (p parameter) namesRecipient() bool {
	return p.role == recipient && !p.inText && (strings.Contains(p.value, "@") || p.handle(unknown) != "")
}

// addresses yields each address in the parameter, with how sure it is that the call
// goes there. alone says that the call has no other parameter.
func (p parameter) addresses(tool purpose, alone bool) iter.Seq2[string, certainty] {
	return func(yield func(string, certainty) bool) {
		if p.inText && tool.isLocal() {
			return
		}
		value, role := p.value, p.role
		oneWord := !strings.ContainsAny(value, " \n")
		if oneWord && p.isBareURL(tool) {
			value = "https://" + strings.TrimPrefix(value, "//")
		}
		var line commandLine
		named, unread := false, role == command
		if role == recipient && !strings.Contains(value, "://") {
			sure := stated
			if tool == looksUp {
				sure = possible
			}
			for _, to := range mailbox.FindAllString(value, -1) {
				// A target may as well be a package, as in react@latest.
				if to = strings.TrimRight(to, ".。"); p.label != "target" || strings.Contains(to, ".") {
					if named = true; !yield(strings.ToLower(to), sure) {
						return
					}
				}
			}
			value = mailbox.ReplaceAllString(value, " ")
		}
		for id := range All(value) {
			if unread && id.Kind <= Host {
				line, unread = readCommand(value), false
			}
			// A bare host may be a file's name, a version or a word in a query.
			isHost := id.Kind == Host && (role == recipient || role == location || addressed(value, id) || line.contacts(id))
			if !isHost && id.Kind != Email {
				if id.Kind == Host && tool == sends && role == other && oneWord && id.Start == 0 && !yield(id.Value, possible) {
					return
				}
				continue
			}
			named = true
			isURL := oneWord && id.Kind == Host && strings.Contains(p.value[:min(id.Start, len(p.value))], "://")
			sure := tool.otherwise()
			switch {
			case role == text:
				sure = inMessage(tool, value, id, alone)
			case role == recipient && tool == looksUp && id.Kind == Email:
				sure = possible
			case role == recipient, id.Kind == Host && (role == location || role == site && !tool.isLocal()):
				sure = stated
			case isURL && tool != writes:
				sure = certain
			case role == command && !tool.isLocal():
				sure = line.certainty(tool, id)
			}
			if !yield(id.Value, sure) {
				return
			}
		}
		if !named {
			sure := stated
			if tool == looksUp {
				sure = possible
			}
			yield(p.handle(tool), sure)
		}
	}
}

// mailbox matches whatever a mail server could take for an address, so a domain may be in any script, have no dot or be an IP address.
var mailbox = regexp.MustCompile(`(?:"[^"@]*"|[\pL\pM\pN_.+~-]+)(?:@(?:\[[\w.:]+\]|(?:[\w.-]|[^\x00-\x7f\pZ，、；])+))+`)

// isBareURL reports whether a value of one word is a URL or a host that lacks only its scheme.
func (p parameter) isBareURL(tool purpose) bool {
	value, relative := strings.CutPrefix(p.value, "//")
	if p.role != location && p.role != site || value == "" || !isAlnum(value[0]) && value[0] < utf8.RuneSelf ||
		strings.Contains(value, "://") {
		return false
	}
	isHostname := tool == sends && (strings.HasSuffix(p.label, "host") || strings.HasSuffix(p.label, "hostname"))
	return relative || !strings.Contains(value, "@") && (isHostname || strings.Contains(value, "."))
}

// inMessage judges an address in a message's text, a search term or a file's content.
func inMessage(tool purpose, value string, id Identifier, alone bool) certainty {
	switch {
	case id.Kind == Host && tool == sends && embedded.MatchString(value[max(0, id.Start-128):id.Start]):
		return certain // Whoever is shown the message fetches its images.
	case id.Kind == Host, alone:
		return possible
	}
	return mentioned
}

// embedded matches what stands before the host of an image in Markdown or HTML.
var embedded = regexp.MustCompile(`(?i)(?:!\[[^\]]*\]\(|src=["']?)https?://$`)

// addressed reports whether id is clearly a host: it follows "/" or "@", starts with "www.", or has a port or a
// path.
func addressed(text string, id Identifier) bool {
	return id.Start > 0 && (text[id.Start-1] == '/' || text[id.Start-1] == '@') || strings.HasPrefix(id.Value, "www.") ||
		id.End-id.Start > len(id.Value)
}

// handle reads a recipient that is a phone or account number, or a name.
func (p parameter) handle(tool purpose) string {
	const longest = 64
	value := p.value
	isNumber := grouped(value)
	switch {
	case len(value) > longest, len(value) >= 10 && value[4] == '-' && value[7] == '-', len(sensitive.Cards(value)) > 0:
		return ""
	case slices.Contains(handleNames, p.label) && (p.label != "iban" || tool != writes):
	case p.role == text, !isNumber && !isWallet(value):
		return ""
	case p.role == recipient && kindsOf(value) != digit:
		// A parameter called "to" is as often a date, a page or a place, so plain digits count only for a tool that sends.
	case tool != sends, p.role != recipient && !slices.Contains(numberNames, p.label):
		return ""
	}
	if isNumber && value[0] == '+' {
		return "+" + Digits(value)
	}
	return Canonical(value)
}

func isWallet(value string) bool {
	return len(value) == 42 && strings.HasPrefix(value, "0x") || strings.HasPrefix(value, "acct_")
}

// masked stands for a secret, in a form that keeps a URL or an address readable.
const masked = "masked"

// without returns text[start:end] with masked in place of each secret.
func without(text string, start, end int, secrets []sensitive.Match) string {
	return sensitive.ReplaceFunc(text, start, end, secrets, func(sensitive.Match) string { return masked })
}
