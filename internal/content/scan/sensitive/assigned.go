package sensitive

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// secretNames gives the class of a value by how its name ends, without case or
// punctuation. The first match wins, and an empty class marks a look-alike.
var secretNames = []struct{ endings, class string }{
	{"pagetoken nexttoken continuationtoken paginationtoken synctoken cursortoken resumetoken " +
		"idempotencytoken progresstoken etcpasswd oldpwd", ""},
	{"password passwd passphrase passcode dbpass pwd requirepass storepass keypass", classPassword},
	{"secret token apikey accesskey secretkey privatekey accountkey authkey signingkey encryptionkey masterkey " +
		"subscriptionkey licensekey credential credentials authorization cookie sessionkey amzsignature", classCredential},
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

// assigned matches the value after the separator at text[at], if its name calls it a secret.
func assigned(text string, at int) Match {
	name := at
	for name > 0 && at-name < 8 && (is(text[name-1], blank) || strings.IndexByte(`"'\*`, text[name-1]) >= 0) {
		name--
	}
	class := classOfName(text[:name])
	sure := class != "" || strings.HasSuffix(text[:name], "_KEY")
	if !sure {
		class = classInPlace(text, name, at)
	}
	if strings.HasSuffix(text[:name], "_KEY") && !strings.HasSuffix(text[:name], "PUBLIC_KEY") {
		class = classCredential // Only as a variable of the environment is any key likely a secret.
	}
	if strings.HasSuffix(text[:name], string(document.FieldEnd)+"pass") || strings.HasSuffix(text[:name], "_PASS") {
		class = classPassword
	}
	if class == "" || strings.HasSuffix(text[:name], "PWD") && strings.HasPrefix(text[at:], "=/") {
		return Match{}
	}
	from := at
	if text[at] != document.KeyEnd {
		if from++; strings.HasPrefix(text[from:], "** ") {
			from += len("**") // The end of a bold label in Markdown.
		}
		for from < len(text) && from-at < 16 && strings.IndexByte(" \t=>", text[from]) >= 0 {
			from++
		}
	}
	start, end, quoted := valueAt(text, from)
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
	// A name that is no sure sign needs a value that is no word.
	if !plausible(class, text[start:end], alone && (sure || class == classPassword)) {
		return Match{}
	}
	// A guard's stand-in says what kind of secret it replaced.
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

// classInPlace returns the class of a value whose name, which ends at text[name], is too
// common to call it a secret everywhere. The separator is at text[at].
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

// named prefers the class of a known format to the one that a name implies.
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

// notSecrets are what schemas, forms and code put where a secret would stand.
var notSecrets = func() map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq("true false null none undefined string required optional redacted hidden masked " +
		"password invalid incorrect expired missing empty changed updated reset text") {
		set[word] = true
	}
	return set
}()

func placeholder(value string) bool {
	bracketed := strings.IndexByte("<[{(", value[0]) >= 0 && kinds(value)&digit == 0
	return bracketed || strings.HasPrefix(value, "${") || strings.Trim(value, "*x.•") == "" ||
		len(value) < 16 && notSecrets[strings.ToLower(value)]
}

func plausible(class, value string, alone bool) bool {
	set := kinds(value)
	// A long run is taken whatever it holds, which also keeps the search linear.
	if len(value) >= 128 && set&blank == 0 {
		return true
	}
	if len(value) < 4 || placeholder(value) {
		return false
	}
	if class == classPassword {
		return alone || set&(digit|other) != 0
	}
	// A blockchain's "token" is a public address.
	if set&blank != 0 && !strings.Contains(value, "=") || len(value) == 42 && strings.HasPrefix(value, "0x") {
		return false
	}
	return len(value) >= 8 && set&digit != 0 || alone && len(value) >= 12 && !strings.Contains(value, "(")
}

// spoken matches a secret in a sentence or a command line: "the password is
// hunter2", "change the password to 'x'", "--token abc123".
func spoken(text string, start, after int) Match {
	class := classOfName(text[:after])
	if class == "" || after == len(text) || text[after] != ' ' {
		return Match{}
	}
	flag := strings.HasSuffix(text[:start], "-")
	from := after + 1
	for _, link := range []string{"is: ", "is ", "was ", "to "} {
		if strings.HasPrefix(text[from:], link) {
			from += len(link)
			break
		}
	}
	first, end, quoted := valueAt(text, from)
	value := text[first:end]
	linked := from > after+1
	mixed := kinds(value)&digit != 0 && kinds(value)&letter != 0
	if !plausible(class, value, quoted || flag) || value[0] == '-' || !flag && !mixed && (!linked || !quoted && kinds(value)&digit == 0) {
		return Match{}
	}
	return Match{class, first, end}
}

func bearer(text string, _, after int) Match {
	if after == len(text) || text[after] != ' ' {
		return Match{}
	}
	start, end, _ := valueAt(text, after+1)
	if !plausible(classCredential, text[start:end], end-start >= 20) {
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
	end := from
	for end < len(text) && !is(text[end], stop|slash) {
		end++
	}
	colon, at := strings.IndexByte(text[from:end], ':'), strings.LastIndexByte(text[from:end], '@')
	// A key may stand in the user's place, with no password.
	user := strings.TrimSuffix(text[from:from+max(at, 0)], ":")
	if len(user) >= longKey && kinds(user)&^urlSafe == 0 && kinds(user)&digit != 0 {
		return named(classCredential, text, from, from+len(user))
	}
	if colon < 0 || at <= colon+1 || strings.IndexByte("<[{", text[from+colon+1]) >= 0 {
		return Match{}
	}
	return Match{classPassword, from + colon + 1, from + at}
}
