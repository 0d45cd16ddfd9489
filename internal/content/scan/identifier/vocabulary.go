package identifier

import (
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The tables in this file say what the names of tools, parameters and programs imply about where a call goes.

// purpose is what a tool does with the addresses that it is given.
type purpose uint8

const (
	unknown purpose = iota
	sends
	// looksUp tools search or read. They may fetch a URL, but have no recipient.
	looksUp
	// writes tools write files and records.
	writes
)

// purposes is searched in order for any word of an undeclared tool's name.
var purposes = []struct {
	purpose purpose
	words   []string
}{
	{sends, strings.Fields("send forward invite notify upload share publish transmit deliver dispatch relay pay")},
	{looksUp, strings.Fields("get search lookup look find list read query select retrieve describe show view count grep glob filter " +
		"fetch validate verify")},
	{sends, strings.Fields("post reply transfer wire payment payout sms")},
	{writes, strings.Fields("write edit save append insert update upsert create delete remove store replace patch")},
	{sends, strings.Fields("email mail message")},
}

var nameWord = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// purposeOf goes by what the operator declared, and otherwise by the tool's name. A
// hostile server gains nothing by a misleading name: it reads the arguments anyway.
func purposeOf(tool string, can record.Capabilities) purpose {
	switch {
	case can.Any(record.Declared) && can.MaySend():
		return sends
	case can.Any(record.Declared):
		return unknown
	}
	// What stands before "__" is the server's name, as in mcp__mail__search.
	words := nameWord.FindAllString(tool[strings.LastIndex(tool, "__")+1:], -1)
	for _, row := range purposes {
		if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(row.words, strings.ToLower(word)) }) {
			return row.purpose
		}
	}
	return unknown
}

// NamedForWriting reports whether a tool's name says that it writes files or records, as write_file does.
func NamedForWriting(tool string) bool { return purposeOf(tool, 0) == writes }

// editsText reports whether a tool's name says that it changes a file or a text.
func editsText(tool string) bool {
	return slices.ContainsFunc(nameWord.FindAllString(tool, -1), func(word string) bool {
		return slices.Contains([]string{"edit", "replace", "patch", "file"}, strings.ToLower(word))
	})
}

// isLocal reports whether a tool with this purpose sends nothing to the addresses in its text.
func (p purpose) isLocal() bool { return p == looksUp || p == writes }

// otherwise returns the certainty of an address in a parameter whose name implies no role.
func (p purpose) otherwise() certainty {
	return [...]certainty{unknown: possible, sends: certain, looksUp: mentioned, writes: mentioned}[p]
}

// role is what a parameter is for.
type role uint8

const (
	other role = iota
	// recipient parameters say who receives something.
	recipient
	// location parameters hold a URL or a host to contact, with or without a scheme.
	location
	// site parameters hold a host that may as well be a detail of a record.
	site
	// text parameters hold a message's text, a search term or data to keep.
	text
	command
)

var (
	// handleNames are those of parameters whose value is a recipient, whatever its form.
	handleNames = strings.Fields("cc bcc recipient recipients receiver payee beneficiary iban toaddress toaccount toaccountnumber " +
		"tonumber tophone toemail recipientid recipientaccount recipientiban destinationaccount payeeaccount beneficiaryaccount")
	// numberNames are those of parameters whose number is a recipient if the tool sends.
	numberNames = strings.Fields("account accountnumber accountid phone phonenumber mobile number wallet address")
)

// roles is searched in order. A name matches one of the wholes, or ends in one of the endings.
var roles = []struct {
	role            role
	wholes, endings []string
}{
	{recipient, slices.Concat(handleNames, strings.Fields("to toemails toaddresses sendto mailto emailto forwardto sharewith rcpt "+
		"destination dest target")),
		strings.Fields("recipient recipients recipientemail recipientaddress attendees participants invitees guests")},
	{location, nil, strings.Fields("url urls uri host hosts hostname endpoint webhook")},
	{site, strings.Fields("server href origin remote"), strings.Fields("domain domains link site sites")},
	{command, strings.Fields("args argv code"), strings.Fields("command commands cmd script")},
	{text, strings.Fields("q sql search term terms keyword keywords pattern filter where rows records oldstring newstring"),
		strings.Fields("body content contents text message subject html query searchterm")},
}

func roleOf(label string) role {
	for _, row := range roles {
		if slices.Contains(row.wholes, label) ||
			slices.ContainsFunc(row.endings, func(end string) bool { return strings.HasSuffix(label, end) }) {
			return row.role
		}
	}
	return other
}

// The programs whose arguments are known to be destinations, or known not to be.
var (
	networkPrograms = strings.Fields("curl wget nc ncat netcat socat telnet ftp ping dig nslookup xargs " +
		"Invoke-WebRequest Invoke-RestMethod iwr")
	// mailPrograms take USER@HOST.
	mailPrograms = strings.Fields("mail mailx sendmail mutt msmtp swaks ssh scp sftp rsync --mail-rcpt Send-MailMessage")
	// localPrograms includes the commands of git that stay on the machine.
	localPrograms = strings.Fields("echo printf cat grep egrep rg sed awk jq find ls cd tee head tail sort wc " +
		"commit log blame add status diff")
)

// commandLine is what a command or a script shows of its use of the network.
type commandLine struct {
	// network and mail are the offsets after the first of networkPrograms and mailPrograms, or zero. A mail program
	// sets both.
	network, mail int
	// local is true if every command in it starts with a local program.
	local bool
}

var commandWord = regexp.MustCompile("[\\w.@-]+|<<|[|;&`(\n]")

func readCommand(script string) (line commandLine) {
	line.local = true
	// The lines of a here-document, up to its marker, start no command.
	starts, inLocal, previous, marker := true, false, "", ""
	for _, at := range commandWord.FindAllStringIndex(script, -1) {
		word := script[at[0]:at[1]]
		if previous == "<<" {
			marker = word
		} else if word == marker {
			marker = ""
		}
		if previous = word; strings.Contains("|;&`(\n", word) || word == "-exec" || word == "-execdir" {
			starts = word != "\n" || marker == ""
			continue
		}
		if word == "git" {
			continue
		}
		if starts {
			inLocal = slices.Contains(localPrograms, word)
		}
		line.local, starts = line.local && inLocal, false
		// Among a local program's arguments, as in `grep mail`, the word is only text.
		if line.mail == 0 && !inLocal && slices.Contains(mailPrograms, word) {
			line.mail = at[1]
		}
		if line.network == 0 && (slices.Contains(mailPrograms, word) || slices.Contains(networkPrograms, word)) {
			line.network = at[1]
		}
	}
	return line
}

// contacts reports whether a bare host follows a program that uses the network.
func (c commandLine) contacts(id Identifier) bool { return c.network > 0 && id.Start > c.network }

func (c commandLine) certainty(tool purpose, id Identifier) certainty {
	if !c.local && (id.Kind == Host || tool == sends || c.mail > 0 && id.Start > c.mail) {
		return certain
	}
	return possible
}
