package sensitive

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// form says how an option's value holds a password.
type form uint8

const (
	// whole means that the entire value is the password. It follows the option, with or without a blank.
	whole form = iota + 1
	// attached values follow it without a blank, as in mysql -pPASSWORD. After a blank comes something else.
	attached
	// paired values are USER:PASSWORD. Some programs take % or a comma for the colon.
	paired
	// cookies are NAME=VALUE. Without "=" the value is a file's name.
	cookies
)

// options gives the form of each option that takes a password.
type options map[string]form

// programs holds the options that take a password only in some programs: -p is as often a port, and -u a user's
// id. A nil entry cancels the options of a program earlier in the command, as ssh does after sshpass.
var programs = func() map[string]options {
	index := map[string]options{}
	for names, o := range map[string]options{
		"curl": {
			"-u": paired, "--user": paired, "-U": paired, "--proxy-user": paired, "-E": paired, "--cert": paired,
			"-b": cookies, "--cookie": cookies,
		},
		"http https xh": {"-a": paired},
		"mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlshow mysqlsh": {"-p": attached},
		"mariadb mariadb-dump mariadb-admin 7z 7za rar unrar":                 {"-p": attached},
		"mongo mongosh mongodump mongorestore mongoexport mongoimport":        {"-p": whole},
		"sshpass login cqlsh cypher-shell":                                    {"-p": whole},
		"sqlcmd bcp zip unzip mosquitto_pub mosquitto_sub ipmitool":           {"-P": whole},
		"redis-cli valkey-cli":                                                {"-a": whole},
		"ldapsearch ldapadd ldapmodify ldapwhoami":                            {"-w": whole},
		"smbclient rpcclient lftp":                                            {"-U": paired, "--user": paired, "-u": paired},
		"openssl":                                                             {"-pass": paired, "-passin": paired, "-passout": paired},
		"ssh scp sftp rsync":                                                  nil,
	} {
		for name := range strings.FieldsSeq(names) {
			index[name] = o
		}
	}
	return index
}()

// anyProgram holds the options that take a password in any program.
var anyProgram = options{
	"--pass": whole, "--passwd": whole, "--password": whole, "--pwd": whole, "--db-pass": whole, "--requirepass": whole,
	"-storepass": whole, "-keypass": whole,
	"--auth": paired, "--basic-auth": paired, "--creds": paired, "--src-creds": paired, "--dest-creds": paired, "--credentials": paired,
}

// commandSecrets returns the passwords in the options of the command that holds
// text[at], and the offset at which that command ends. It reads nothing before from.
// The command may be a line of shell, or a list of arguments in JSON.
func commandSecrets(text string, from, at int) (found []Match, end int) {
	const furthestProgram = 2048
	from = max(from, at-furthestProgram)
	for line := at; line > from; {
		if line = from + strings.LastIndexByte(text[from:line], '\n'); line >= from && !continued(text, line) {
			from = line + 1
		}
	}
	var active options
	var quote byte
	for i := from; i < len(text); {
		c := text[i]
		switch {
		case endsCommand(text, i, quote != 0):
			if i > at {
				return found, i
			}
			active = nil
		case c == quote, c == document.FieldEnd:
			quote = 0
		case c == '"' || c == '\'':
			if quote == 0 && i > 0 && (is(text[i-1], blank) || text[i-1] == '=') {
				quote = c
			}
		case is(c, urlSafe|dot|slash):
			next := span(text, i, urlSafe|dot|slash)
			word := text[i:next]
			if c == '-' && (i == 0 || is(text[i-1], stop)) {
				if m := active.password(text, i, next); m.End > m.Start {
					found = append(found, m)
					if next = m.End; next < len(text) && quote == 0 && (text[next] == '"' || text[next] == '\'') {
						next++
					}
				}
			} else if o, ok := programs[strings.TrimSuffix(path.Base(word), ".exe")]; ok && startsCommand(text, i, next) {
				if active == nil {
					quote = 0 // Any quote so far is around the whole command.
				}
				active = o
			}
			i = next
			continue
		}
		i++
	}
	return found, len(text)
}

// continued reports whether a backslash escapes the line break at text[at].
func continued(text string, at int) bool {
	return strings.HasSuffix(strings.TrimSuffix(text[:at], "\r"), `\`)
}

func endsCommand(text string, at int, quoted bool) bool {
	switch text[at] {
	case document.KeyEnd:
		return !strings.HasSuffix(text[:at], "args") && !strings.HasSuffix(text[:at], "argv") && !strings.HasSuffix(text[:at], "arguments")
	case '\n':
		return !quoted && !continued(text, at)
	case '&': // One that a name follows is part of a URL.
		return !quoted && span(text[:min(len(text), at+2)], at+1, alnum) == at+1
	case ';', '|':
		return !quoted
	}
	return false
}

// startsCommand tells a program's name from a URL's scheme or path, and from the value of a short option.
func startsCommand(text string, start, end int) bool {
	if end < len(text) && !is(text[end], stop) || start > 0 && text[start-1] == ':' {
		return false
	}
	return start < 3 || text[start-3] != '-' || !strings.Contains("uhDH", text[start-2:start-1])
}

// password matches the value of the option that starts at text[start] and whose word ends at end.
func (o options) password(text string, start, end int) Match {
	word := text[start:end]
	f, from := max(o[word], anyProgram[word]), end
	if f == 0 && len(word) > 2 && word[1] != '-' {
		if f = o[word[:2]]; f != 0 {
			from = start + 2
		} else if o["-"+word[len(word)-1:]] == paired { // As in curl -su.
			f = paired
		}
	}
	// Any option may be named for a secret, as --api-key is. With "=" it is read as an assignment.
	class, byName := classPassword, f == 0 && classOfName(word) != "" && !strings.HasPrefix(text[end:], "=")
	if byName {
		f, class = whole, classOfName(word)
	}
	if f == 0 || from == len(text) {
		return Match{}
	}
	switch gap := from + separator(text[from:]); {
	case text[from] == '=' && len(word) > 2 && from == end:
		from++
	case gap > from && (f == attached || strings.HasPrefix(text[gap:], "-")):
		return Match{}
	case gap == end && (len(word) > 2 || text[end] == '`' || strings.HasPrefix(text[end+1:], " ")):
		return Match{} // The option's name is in quotes, in a sentence about it.
	default:
		from = gap
	}
	first, last, quoted := valueAt(text, from)
	if !quoted && from > 0 && text[from-1] == document.FieldEnd {
		if n := strings.IndexByte(text[from:], document.FieldEnd); n >= 0 {
			last = from + n // An argument in a list may hold blanks.
		}
	}
	// In a program's list of arguments, what has no quotes is a variable.
	inList := strings.HasPrefix(text[end:], `",`) || strings.HasPrefix(text[end:], `',`)
	if inList && !quoted || byName && !plausible(class, text[first:last], true) {
		return Match{}
	}
	if f == cookies {
		name := strings.IndexByte(text[first:last], '=')
		if name < 0 {
			return Match{}
		}
		first, class = first+name+1, classCredential
	}
	if f == paired {
		user := strings.IndexByte(text[first:last], ':')
		if user < 0 {
			user = strings.IndexAny(text[first:last], "%,")
		}
		if user < 0 || strings.HasPrefix(text[first+user:], "://") ||
			slices.Contains([]string{"env", "file", "fd"}, text[first:first+user]) {
			return Match{}
		}
		if first += user + 1; first == last && user >= longKey {
			first, last = first-user-1, first-1 // An API key stands for the user.
		} else if first == last && !quoted {
			first, last, _ = valueAt(text, first) // Only the password is in quotes.
		}
	}
	// A URL is left alone, so that no destination can be hidden as a password.
	if value := text[first:last]; value == "" || value[0] == '-' || strings.Contains(value, "://") ||
		placeholder(value) && value != "password" && value != "pass" ||
		!quoted && len(word) > 2 && from > end && slices.Contains(afterOptions, value) {
		return Match{}
	}
	return named(class, text, first, last)
}

// longKey is the length from which a name may well be a key.
const longKey = 20

// afterOptions are words that follow an option's name in a sentence about it.
var afterOptions = strings.Fields("to is and or for the if option options flag flags argument")

// separator returns the length of what parts an option from its value: blanks, or the gap between two items of a list.
func separator(text string) int {
	if text[0] == document.FieldEnd {
		return 1
	}
	if len(text) > 1 && (text[0] == '"' || text[0] == '\'') && text[1] == ',' {
		return span(text, 2, blank)
	}
	return span(text, 0, blank)
}

var (
	// pipedPassword matches the rest of an echo whose one argument goes to a program that reads a password from its input.
	pipedPassword = regexp.MustCompile(`^(?: -[ne]+| ['"]%s(?:\\n)?['"])* +("[^"\n]+"|'[^'\n]+'|[^\s|;&]+) *\|[^|;&\n]*?` +
		`(chpasswd|-stdin\b|--with-token|sudo -S|cryptsetup|--passphrase-fd)`)
	readsPassword = regexp.MustCompile(`(?i)pass|token|sudo|cryptsetup`)
	configSet     = regexp.MustCompile(`^(?:ure)? set +(?:-\S+ +)*(\S+) +`)
)

// piped matches the password in `echo PASSWORD | docker login --password-stdin` and `echo USER:PASSWORD | chpasswd`.
func piped(text string, _, after int) Match {
	line := text[after:min(len(text), after+512)]
	if strings.IndexByte(line, '|') < 0 {
		return Match{}
	}
	at := pipedPassword.FindStringSubmatchIndex(line)
	if at == nil || !readsPassword.MatchString(line[at[3]:at[1]]) {
		return Match{}
	}
	start, end, _ := valueAt(text, after+at[2])
	if line[at[4]:at[5]] == "chpasswd" {
		start += strings.IndexByte(text[start:end], ':') + 1
	}
	if start == end || placeholder(text[start:end]) {
		return Match{}
	}
	return Match{classPassword, start, end}
}

// configured matches the value in `npm config set NAME VALUE` and its like, if the name calls it a secret.
func configured(text string, _, after int) Match {
	if !strings.Contains(text[after:min(len(text), after+len("ure set "))], " set ") {
		return Match{}
	}
	parts := configSet.FindStringSubmatch(text[after:min(len(text), after+256)])
	if parts == nil {
		return Match{}
	}
	name := strings.Trim(parts[1], `"'`)
	class := classOfName(name)
	if strings.HasSuffix(name, "_auth") {
		class = classCredential
	}
	if start, end, _ := valueAt(text, after+len(parts[0])); class != "" && plausible(class, text[start:end], true) {
		return Match{class, start, end}
	}
	return Match{}
}
