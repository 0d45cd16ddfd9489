package sensitive

import (
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// This file tells a secret from what else follows a secret's name: code, types, labels, versions and placeholders.
// A mistake is costly both ways, since a guard masks what it takes for a secret and refuses to send it on.

var (
	// notSecrets are what schemas, forms and code put where a secret would stand.
	notSecrets = strings.Fields("true false null none undefined string required optional redacted hidden masked password passwd pass " +
		"invalid incorrect expired missing empty changed updated reset text bytes boolean bool number unknown object buffer latest " +
		"secretstr secretstring securestring uint8array arraybuffer")
	// defaultPasswords are masked where they are set, but are everyday words anywhere else.
	defaultPasswords = strings.Fields("secret postgres example default changeme testing rabbitmq grafana keycloak mongodb mariadb " +
		"elastic docker ubuntu vagrant oracle wordpress airflow")

	version = regexp.MustCompile(`^(?:[\^~]|[<>]=?)\d+(?:\.[\dx]+){1,2}(?:$|[- ])|^v?\d{1,3}(?:\.\d{1,3}){2,}(?:$|-[a-z])`)
	// template matches a value that is filled in later, by a program or by the reader of a manual.
	template = regexp.MustCompile(`^(?:[$#]\{|\{\{|\{[\w.]+\}$|%\(?\w*\)?[sqv](?:$|\W)|%[A-Z_]+%$|\$\(.*[ )]|` +
		`(?i:your[-_ ][a-z_ -]+$|\W*redacted\W*$))`)
	// passwordWords are the word for a password in the languages that forms are most often translated to.
	passwordWords = strings.Split("password,passwort,passphrase,passcode,kennwort,mot de passe,contraseña,senha,wachtwoord,lösenord,"+
		"hasło,şifre,пароль,пароля,密码,密碼,パスワード,비밀번호", ",")
)

// placeholder reports whether a value only shows where a secret would stand.
func placeholder(value string) bool {
	bracketed := strings.IndexByte("<[{(", value[0]) >= 0 && kinds(value)&digit == 0
	return bracketed || strings.HasPrefix(value, "["+record.SecretClass) || strings.Trim(value, "*x.•") == "" || variable(value) ||
		len(value) < 16 && slices.Contains(notSecrets, strings.ToLower(value)) ||
		strings.IndexByte("$#{%yYrR-*", value[0]) >= 0 && template.MatchString(value[:min(len(value), 64)])
}

// variable reports whether a value is the name of a shell's variable, or a command to substitute.
func variable(value string) bool {
	return value[0] == '$' && len(value) > 1 && (value[1] == '(' || is(value[1], upper) && kinds(value[1:])&^(upper|digit|underscore) == 0 ||
		len(value) < 32 && wordy(value[1:]) && classOfName(value) != "")
}

// plausible reports whether a value may be a secret of the class. alone says that the value stands as a setting's does,
// and not as a word in a sentence, so that it need not look random.
func plausible(class, value string, alone bool) bool {
	set := kinds(value)
	// A long run is taken whatever it holds, which also keeps the search linear.
	if len(value) >= longValue && set&blank == 0 {
		return true
	}
	possible := alone || set&(digit|other) != 0
	if class != classPassword {
		// A blockchain's "token" is a public address.
		possible = (len(value) >= 8 && set&digit != 0 || alone && len(value) >= 12 && !strings.Contains(value, "(")) &&
			(set&blank == 0 || strings.Contains(value, "=")) && (len(value) != 42 || !strings.HasPrefix(value, "0x"))
	}
	return possible && len(value) >= 4 && !placeholder(value) && (len(value) >= longValue || !version.MatchString(value) && !caption(value))
}

// longValue is the length from which a value is no word, name or caption.
const longValue = 128

// caption reports whether a value is what a form says about a password, such as "Forgot your password?".
func caption(value string) bool {
	folded := strings.ToLower(strings.TrimRight(value, ":?"))
	if !slices.ContainsFunc(passwordWords, func(word string) bool { return strings.Contains(folded, word) }) {
		return false
	}
	words := strings.Fields(value)
	if slices.ContainsFunc(words, func(word string) bool { return kinds(word)&digit != 0 && len(word) > 3 }) {
		return false
	}
	return slices.Contains(passwordWords, folded) || kinds(value)&alnum == 0 || len(words) > 1 && (!is(value[0], lower) || len(words) > 3)
}

// wordy reports whether a value is made of words, as names in programs are, and not of random characters.
// Its words are joined by their case or by punctuation, and may hold a short number, as in sha256Sum.
func wordy(value string) bool {
	if value == "" || len(value) >= longValue || kinds(value)&^(urlSafe|dot|slash) != 0 {
		return false
	}
	words, letters, numbers := 0, 0, 0
	for i := 0; i < len(value); {
		end := span(value, i, digit)
		switch {
		case end > i:
			if slices.Contains(technicalNumbers, value[i:end]) {
				break
			}
			if numbers++; end-i > 2 {
				return false
			}
		case is(value[i], letter):
			if end = span(value, i, upper); end-i <= 1 {
				end = span(value, end, lower)
			}
			// Only words that are joined by case count, since random letters look like many short ones.
			if letters += end - i; i == 0 || is(value[i-1], alnum) {
				words++
			}
		default:
			end++
		}
		i = end
	}
	return letters > 0 && numbers <= 1+letters/16 && (words <= 2 || letters >= 4*words-2)
}

// technicalNumbers are those in the names of encodings and algorithms.
var technicalNumbers = strings.Fields("64 128 256 384 509 512 25519")

// namesSetting reports whether a value is itself the name of a secret, such as "X-Api-Key" or "DB_PASSWORD".
func namesSetting(class, value string) bool {
	return classOfName(value) != "" && wordy(value) &&
		(isConstant(value) || class == classCredential && !strings.Contains(strings.ToLower(value), "secret"))
}

func isConstant(value string) bool { return kinds(value) == upper|underscore }

var (
	// operand matches a name with its members, and then the bracket that calls or indexes it, or the punctuation that ends it.
	operand = regexp.MustCompile(`^[*&!$@(]*(?:\[\])?([A-Za-z_]\w*(?:(?:[?!]?\.#?|->|::)[A-Za-z_$]\w*)*)` +
		`([(\[<{]|[?!]?(?:[,;:)}\]]+|\|\||&&|$))`)
	toDots = strings.NewReplacer("?", "", "!", "", "#", "", "$", "", "->", ".", "::", ".")
	// member matches the paths by which code reaches a secret.
	member = regexp.MustCompile(`(?i)^(?:self|this|req|request|process|os|config|cfg|settings|args|opts|options|var|local)\.|` +
		`\.\w*(?:pass|pwd|token|secret|key|cred|cookie|auth|value)[a-z_]*\d?$`)
	declarers  = strings.Fields("const let var val final type String string")
	statements = strings.Fields("def class import return const func function if elif")
)

// isCode reports whether the unquoted value at text[start] is an expression or a type. The separator before it is at text[at].
// Where a setting and a program would be written alike, as in `password: hunter`, it goes by the lines around.
func isCode(text string, at, start int) bool {
	value, _, _ := strings.Cut(text[start:spanUntil(text[:min(len(text), start+longValue)], start, stop)], `\n`)
	parts := operand.FindStringSubmatch(value)
	if parts == nil {
		return false
	}
	name, tail, rest := toDots.Replace(parts[1]), parts[2], value[len(parts[0]):]
	before, after := around(text, at, start+len(value))
	line := strings.LastIndexByte(before, '\n') + 1
	operator := strings.TrimSpace(text[at:start])
	// A shell, an env file and a URL put no blanks around "=". Code does so only for a call's named arguments.
	tight, spaced := operator == "=" && start == at+1, operator == "=" && start > at+1
	dotted, closed := strings.Contains(name, "."), strings.Trim(tail, "?!") != "" || strings.HasPrefix(strings.TrimSpace(after), "}")
	switch {
	case strings.HasPrefix(operator, "==") && start > at+len(operator), !tight && declares(before[line:]):
		return true
	case !wordy(name) && (!dotted || tail != "("), !dotted && tight && at > 0 && is(text[at-1], upper) && !isConstant(name):
		return false
	case strings.ContainsAny(tail, "([<{"):
		if !dotted && kinds(name)&digit != 0 && len(name) < 6 {
			return false // A random password may hold brackets too.
		}
		rest += after[:lineEnd(after, 0)]
		return dotted && tail == "(" || strings.TrimSpace(rest) == "" || strings.ContainsAny(rest, `)]>}"'`)
	case dotted && member.MatchString(name):
		return !tight || at == 0 || !is(text[at-1], upper) || closed
	case rest != "", tight && !strings.ContainsAny(tail, ",)") && !strings.HasPrefix(strings.TrimSpace(after), ")"):
		return false
	}
	joined, numbered := dotted || strings.Contains(name, "_") || kinds(name[1:])&letter == letter, kinds(name)&digit != 0
	if numbered && !joined {
		return false // As hunter2 is.
	}
	// Python's assignments look like an INI file's, but they pass on a variable that is named for a secret too.
	handedOn := spaced && is(name[0], lower) && classOfName(name) != ""
	return !numbered && (operator == ":=" || joined && (closed || handedOn)) || spaced && tail == ";" ||
		holdsCode(before[:line]) || holdsCode(after)
}

// declares reports whether a line of text, up to its separator, names a variable or a field as only a program does.
func declares(line string) bool {
	words := strings.Fields(line)
	if len(words) == 0 {
		return false
	}
	name := words[len(words)-1]
	return name[0] == '$' || strings.HasPrefix(name, "self.") || strings.HasPrefix(name, "this.") || strings.HasPrefix(name, "exports.") ||
		len(words) > 1 && slices.Contains(declarers, words[len(words)-2])
}

// holdsCode reports whether text has a line of a kind that settings files and prose seldom have.
func holdsCode(text string) bool {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		first, _, _ := strings.Cut(line, " ")
		last := line[len(line)-1]
		if line[0] == '}' || last == '{' || last == '(' || last == ';' || strings.HasSuffix(strings.TrimRight(line, ":,"), ")") ||
			last != '.' && slices.Contains(statements, first) {
			return true
		}
	}
	return false
}

// around returns a few lines before start and after end, within the same field of a document.
func around(text string, start, end int) (before, after string) {
	const reach = 160
	before, after = text[max(0, start-reach):start], text[end:min(len(text), end+reach)]
	for _, separator := range [...]string{string(document.KeyEnd), string(document.FieldEnd)} {
		before = before[strings.LastIndex(before, separator)+1:]
		after, _, _ = strings.Cut(after, separator)
	}
	return before, after
}

// closesString reports whether the quote at text[at] ends a string that holds the name, as in input("Password: ").
func closesString(text string, at int) bool {
	before, after := around(text, at, at+1)
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return strings.Count(line, text[at:at+1])%2 == 1 && (after == "" || strings.IndexByte(" ,)+;]}.%\r\n", after[0]) >= 0)
}
