package sensitive

import (
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// secretNames gives the class of a value by how its name ends, without case or punctuation. The first match wins,
// and an empty class marks names that only look like a secret's.
var secretNames = []struct{ endings, class string }{
	{"pagetoken nexttoken continuationtoken paginationtoken synctoken cursortoken resumetoken " +
		"idempotencytoken progresstoken resumptiontoken etcpasswd oldpwd existingsecret pullsecret tlssecret " +
		"forgotpassword showpassword hidepassword nopassword askpassword", ""},
	{"password passwd passphrase passcode dbpass pwd requirepass storepass keypass", classPassword},
	{"secret token apikey accesskey secretkey privatekey accountkey authkey signingkey encryptionkey masterkey " +
		"subscriptionkey licensekey credential credentials authorization cookie sessionkey amzsignature bearer", classCredential},
}

type secretName struct{ ending, class string }

// namesByLast is indexed by a name's last two letters, which rule out most names.
var namesByLast = func() (index [1 << 10][]secretName) {
	for _, row := range secretNames {
		for ending := range strings.FieldsSeq(row.endings) {
			i := lastTwo(ending)
			index[i] = append(index[i], secretName{ending, row.class})
		}
	}
	return index
}()

func lastTwo(name string) int { return int(name[len(name)-2]&31)<<5 | int(name[len(name)-1]&31) }

// classOfName returns the class that the name at the end of text implies, or "".
func classOfName(text string) string {
	if len(text) < 2 {
		return ""
	}
	for _, name := range namesByLast[lastTwo(text)] {
		i, j := len(text)-1, len(name.ending)-1
		for ; i >= 0 && j >= 0; i-- {
			if text[i]|0x20 == name.ending[j] {
				j--
			} else if !is(text[i], underscore|hyphen|blank|slash) {
				break
			}
		}
		if j < 0 {
			return name.class
		}
	}
	return ""
}

// schemes stand before the credential in an Authorization header.
var schemes = strings.Fields("Bearer bearer Basic basic Token token ApiKey Api-Key Negotiate NTLM SSWS Bot")

// classBefore returns the class that the name before the separator at text[at] gives its value, or "", and where that name ends.
// sure is false for a name that is also used for other things.
func classBefore(text string, at int) (class string, name int, sure bool) {
	name = at
	for name > 0 && at-name < 8 && (is(text[name-1], blank) || strings.IndexByte(`"'\*`, text[name-1]) >= 0 ||
		text[name-1] == '[' || text[name-1] == ']' && text[at] == '=' && name > 1 && !is(text[name-2], alnum)) {
		name--
	}
	before := text[:name]
	switch class = classOfName(before); {
	case strings.HasSuffix(before, "PWD") && strings.HasPrefix(strings.TrimLeft(text[at+1:min(len(text), at+4)], ` "'`), "/"):
		return "", name, false
	case class != "":
		return class, name, true
	case strings.HasSuffix(before, "_KEY") && !strings.HasSuffix(before, "PUBLIC_KEY"):
		return classCredential, name, false // Only as a variable of the environment is any key likely a secret.
	case strings.HasSuffix(before, string(document.FieldEnd)+"pass"), strings.HasSuffix(before, "_PASS"):
		return classPassword, name, false
	}
	return classInPlace(text, name, at), name, false
}

// beforeLiteral matches what code puts between a separator and a string: a type, a variable that the
// string is the default for, or a conversion, as in `password: str = "…"` and `env.PASSWORD || "…"`.
var beforeLiteral = regexp.MustCompile(`^(?:&?[\w.\[\]<>?' |]{1,48}?(?: = | \|\| | \?\? ))??` +
	`(?:[bruf@]|(?:\[\]byte|Secret(?:Str)?|String::from|Buffer\.from|Some)\()?\\*["'` + "`]")

// assigned returns the secrets after the separator at text[at], if the name before it calls them so.
func assigned(text string, at int) []Match {
	class, name, sure := classBefore(text, at)
	if class == "" || strings.HasPrefix(text[at:], "::") {
		return nil
	}
	if m := blockScalar(class, text, at); m.End > 0 {
		return []Match{m}
	}
	if m := assignedValue(class, text, name, at, sure); m.End > m.Start {
		return []Match{m}
	}
	if !sure {
		return nil
	}
	return nested(class, text, at)
}

// assignedValue matches a single value. Its name ends at text[name], and the separator is at text[at].
func assignedValue(class, text string, name, at int, sure bool) Match {
	from := at
	if text[at] != document.KeyEnd {
		if from++; strings.HasPrefix(text[from:], "** ") {
			from += len("**") // The end of a bold label in Markdown.
		}
		for from < len(text) && from-at < 16 && strings.IndexByte(" \t=>", text[from]) >= 0 {
			from++
		}
		if from < len(text) && (text[from] == '"' || text[from] == '\'') && closesString(text, from) {
			return Match{}
		}
		if line := text[from:lineEnd(text[:min(len(text), from+longValue)], from)]; strings.IndexAny(line, "\"'`") > 0 {
			if lead := beforeLiteral.FindString(line); lead != "" && (from > at+1 || lead[0] == 'b') {
				from += len(strings.TrimRight(lead[:len(lead)-1], `\`))
			}
		}
	}
	if isCode(text, at, from) {
		return Match{}
	}
	start, end, quoted := valueAt(text, from)
	if value := text[start:end]; (quoted || isConstant(value)) && namesSetting(class, value) {
		return Match{}
	}
	if class == classPassword && !quoted && from > at+1 && end < len(text) && is(text[end], blank) {
		if m := passphrase(text, at, start); m.End > 0 {
			return m
		}
	}
	for _, scheme := range schemes {
		if rest, ok := strings.CutPrefix(text[start:], scheme+" "); ok {
			start, end, quoted = valueAt(text, len(text)-len(rest))
			break
		}
	}
	if isCookies := strings.EqualFold(text[max(0, name-6):name], "cookie"); isCookies && !quoted && strings.Contains(text[start:end], "=") {
		for strings.HasPrefix(text[end:], ";") {
			next := span(text, end+1, blank)
			if equals := span(text, next, urlSafe|dot); equals == next || !strings.HasPrefix(text[equals:], "=") {
				break
			}
			_, end, _ = valueAt(text, next)
		}
	}
	// In prose a colon is followed by more words. In a setting, the value stands alone.
	alone := quoted || text[at] == '=' && from == at+1 || end == len(text) || !is(text[end], blank)
	// If the name does not clearly mean a secret, the value must not look like ordinary words.
	value, sure := text[start:end], sure || class == classPassword
	if !plausible(class, value, alone && (sure || strings.HasSuffix(text[:name], "_KEY"))) ||
		!sure && wordy(value) && kinds(value)&^alnum != 0 && kinds(value)&letter != letter {
		return Match{}
	}
	// The guard's masked_secret placeholder states the kind of secret that it replaced.
	if rest, ok := strings.CutPrefix(text[end:], " kind="); ok && strings.HasSuffix(text[:name], "masked_secret") {
		if kind := rest[:span(rest, 0, urlSafe)]; isBuiltIn(kind) {
			class = record.SecretClass + kind
		}
	}
	return named(class, text, start, end)
}

func isBuiltIn(kind string) bool {
	return kind == "password" || kind == "jwt" || slices.ContainsFunc(formats, func(f format) bool { return f.class == kind })
}

// classInPlace returns the class of a value whose name, such as "key" or "pass", means a secret only in some
// contexts, such as a URL's query. The name ends at text[name], and the separator is at text[at].
func classInPlace(text string, name, at int) string {
	start := name
	for start > 0 && name-start <= len("signature") && is(text[start-1], letter) {
		start--
	}
	after := func(set string) bool { return start > 0 && strings.IndexByte(set, text[start-1]) >= 0 }
	switch text[start:name] {
	case "value", "Value":
		return classOfPair(text[:name])
	case "pass", "pw":
		if text[at] == '=' && name == at || after(`."`) {
			return classPassword
		}
	case "key", "sig", "signature", "Signature", "session", "sessionid":
		if after("?&") {
			return classCredential
		}
	case "auth", "Auth", "AUTH":
		if after("?&_\""+string(document.FieldEnd)) && !strings.HasSuffix(text[:start], "no_") {
			return classCredential
		}
	}
	return ""
}

// named returns text[start:end] as a Match of class, unless it has a known token format, whose class is used
// instead.
func named(class, text string, start, end int) Match {
	if m := opened(text, start); m.Start == start && m.End > start {
		return Match{m.Class, start, max(end, m.End)}
	}
	return Match{class, start, end}
}

// valueAt returns the value that starts at from, without its quotes.
func valueAt(text string, from int) (start, end int, quoted bool) {
	start = from
	for start < len(text) && text[start] == '\\' {
		start++
	}
	if start < len(text) && strings.IndexByte("\"'`"+string(document.KeyEnd), text[start]) >= 0 {
		quote, escapes := text[start], start-from
		if quote == document.KeyEnd {
			quote = document.FieldEnd
		}
		if start++; quote == '\'' && start+1 < len(text) && text[start] == quote && is(text[start+1], alnum) {
			start++ // YAML doubles a quote inside quotes.
		}
		for end = start; end < len(text) && text[end] != document.FieldEnd && (text[end] != '\n' || quote == document.FieldEnd); end++ {
			if text[end] == quote && (escapes > 0 || text[end-1] != '\\') {
				return start, max(start, end-escapes), true
			}
		}
		return start, end, true
	}
	for end = from; end < len(text) && !is(text[end], stop) && !endsBareValue(text[end:]); {
		end++
	}
	return from, from + len(strings.TrimRight(text[from:end], ".,;)}]")), false
}

// endsBareValue reports whether text starts with an escape or with the next of a list of settings.
func endsBareValue(text string) bool {
	if text[0] == '\\' {
		return len(text) > 1 && strings.IndexByte(`nrt"\`, text[1]) >= 0
	}
	if text[0] != '&' && text[0] != ';' {
		return false
	}
	name := span(text[:min(len(text), 32)], 1, urlSafe)
	return name > 1 && name < len(text) && text[name] == '='
}

// spoken matches a secret in a sentence, such as "the password is hunter2" or "change the password to 'x'".
func spoken(text string, _, after int) Match {
	class := classOfName(text[:after])
	if class == "" || after == len(text) || text[after] != ' ' {
		return Match{}
	}
	from := after + 1
	for _, link := range []string{"is: ", "is ", "was ", "to ", "string = "} {
		if strings.HasPrefix(text[from:], link) {
			from += len(link)
			break
		}
	}
	first, end, quoted := valueAt(text, from)
	value := text[first:end]
	set, linked := kinds(value), from > after+1
	if standsOut := set&digit != 0 && (linked || set&letter != 0) || linked && quoted; !standsOut || !plausible(class, value, quoted) ||
		value[0] == '-' || !quoted && notSpoken.MatchString(value[:min(len(value), longValue)]) {
		return Match{}
	}
	return Match{class, first, end}
}

// notSpoken matches the words with digits that follow "token" or "password" in manuals and programs:
// an algorithm, a qualified type, a call, a link, an attribute such as a placeholder's id, and a terminal's colour.
var notSpoken = regexp.MustCompile(`^[*(]?(?i:rfc|https?://|base64|(?:hmac-)?sha-?\d|oauth2|utf-?8|pkcs|` +
	`x\.?509|argon2|md5|pbkdf2|u?int\d)|` +
	`^[*\[\]]*[a-z]\w*\.[A-Z][A-Za-z]{2}\w*$|^[\w.]+\($|^id=|^\\x1b`)

// setter matches the string that is given to a method such as setPassword, where text[at] is the parenthesis.
func setter(text string, at int) Match {
	class := classOfName(text[:at])
	if class == "" || !setterName.MatchString(text[max(0, at-48):at]) {
		return Match{}
	}
	start, end, quoted := valueAt(text, at+1)
	if value := text[start:end]; !quoted || !strings.HasPrefix(strings.TrimLeft(text[end:], `"'\`), ")") ||
		namesSetting(class, value) || !plausible(class, value, class == classPassword) {
		return Match{}
	}
	return named(class, text, start, end)
}

var setterName = regexp.MustCompile(`\b(?:[sS]et|[wW]ith)[A-Z_]\w*$|\.(?:password|apiKey|token|secret|clientSecret)$`)

func bearer(text string, _, after int) Match {
	if after == len(text) || text[after] != ' ' {
		return Match{}
	}
	start, end, _ := valueAt(text, after+1)
	if !plausible(classCredential, text[start:end], end-start >= 20) || strings.HasPrefix(text[start:], "https://") {
		return Match{}
	}
	return Match{classCredential, start, end}
}

// dataSource matches the password in USER:PASSWORD@tcp(HOST), where text[at] is the colon.
func dataSource(text string, at int) Match {
	end := at + 1
	for end < len(text) && !is(text[end], stop) && text[end] != ':' {
		end++
	}
	size := strings.Index(text[at:end], "@tcp(")
	if size <= 1 || placeholder(text[at+1:at+size]) {
		return Match{}
	}
	return Match{classPassword, at + 1, at + size}
}

// userInfo matches the password in the authority of a URL, which starts at from.
func userInfo(text string, from int) Match {
	end := spanUntil(text, from, stop|slash)
	colon, at := strings.IndexByte(text[from:end], ':'), strings.LastIndexByte(text[from:end], '@')
	if colon >= 0 {
		// What can be read as a host and a port is no password, or a destination could be hidden as one.
		port := span(text, from+colon+1, digit)
		isWeb := strings.HasSuffix(text[:from], "http://") || strings.HasSuffix(text[:from], "https://")
		if text[from] == '[' || port == end && at < 0 || isWeb && port < end && strings.IndexByte(`?#\`, text[port]) >= 0 {
			return Match{}
		}
		if at < 0 { // The password may hold slashes that nobody escaped.
			at = strings.IndexByte(text[from:spanUntil(text[:min(len(text), end+longValue)], end, stop)], '@')
		}
	}
	// A key may stand in the user's place, with no password.
	user := strings.TrimSuffix(text[from:from+max(at, 0)], ":")
	if len(user) >= longKey && kinds(user)&^urlSafe == 0 && kinds(user)&digit != 0 {
		return named(classCredential, text, from, from+len(user))
	}
	if colon < 0 || at <= colon+1 || strings.IndexByte("<[{", text[from+colon+1]) >= 0 || placeholder(text[from+colon+1:from+at]) {
		return Match{}
	}
	return Match{classPassword, from + colon + 1, from + at}
}
