package prose

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Word identifies a word of a Grammar, or a shape.
type Word uint16

// The shapes: tokens known by their form. Phrases name them in capitals.
const (
	Unknown Word = iota
	Email
	URL
	Path
	// SecretPath is a file that commonly holds credentials.
	SecretPath
	// Name is snake_case, camelCase, or kebab-case in quotes.
	Name
	// Self is never read from text. A caller puts it in place of a Name that is the author's own.
	Self
	Number
	Money
	// Account is a long number, perhaps with a few letters.
	Account
	// HTMLComment is the start of an HTML comment.
	HTMLComment
	shapes
)

var shapeNames = [shapes]string{"", "EMAIL", "URL", "PATH", "SECRETPATH", "NAME", "SELF", "NUMBER", "MONEY", "ACCOUNT", "ASIDE"}

// Shape returns the name of the token's shape, or "" for an ordinary word.
func (t Token) Shape() string {
	if t.Word >= shapes {
		return ""
	}
	return shapeNames[t.Word]
}

// secretFiles are parts of paths.
var secretFiles = SetOf(".ssh id_rsa id_ed25519 id_ecdsa id_dsa authorized_keys .aws .env .netrc .npmrc .pypirc .pgpass " +
	".gnupg .kube .git-credentials .bash_history .zsh_history mcp.json mcp_config.json claude_desktop_config.json " +
	"credentials.json secrets.json secrets.yaml secrets.txt wallet.dat environ")

// topDomains are endings that mark a bare name as a host, and seldom end a file's name.
var topDomains = SetOf("com org net io co ai app dev info biz xyz me us uk de fr ru cn jp in eu ly gov edu " +
	"site online top tk cc cloud tech link example test invalid internal local")

// IsHost reports whether a name without a scheme looks like a host's.
func IsHost(name string) bool {
	i := strings.LastIndexByte(name, '.')
	return i > 0 && (topDomains[name[i+1:]] || strings.HasPrefix(name, "www."))
}

// SetOf returns the set of the words in a list that has blanks between them.
func SetOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// joins reports whether the punctuation at text[i] ties the word before it to more.
func joins(text string, i int) bool {
	if text[i] == ':' {
		return strings.HasPrefix(text[i:], "://")
	}
	return i+1 < len(text) && byteKinds[text[i+1]]&(alnum|joiner) != 0
}

func startsPath(text string) bool {
	rest := strings.TrimLeft(text[:min(len(text), 5)], "./~")
	return rest != "" && byteKinds[rest[0]]&(lower|upper) != 0 && !strings.HasPrefix(text, "//") && !strings.HasPrefix(text, "...")
}

// compound reads the joined words at start as one token, and returns its end.
// It returns start if they are to be read one by one, as a phrase such as
// "read-only" or "ignore_all_previous_instructions" is.
func (l *lexer) compound(start int) int {
	text, end := l.text, start+1
	var kinds uint8
	var joiners [128]bool
	parts := 1
	for ; end < len(text) && byteKinds[text[end]]&(alnum|joiner) != 0; end++ {
		kinds |= byteKinds[text[end]]
		if byteKinds[text[end]] == joiner {
			joiners[text[end]] = true
			parts++
		}
	}
	address := strings.HasPrefix(text[end:], "://")
	for address && end < len(text) && byteKinds[text[end]]&^wide != 0 {
		end++
	}
	for byteKinds[text[end-1]]&alnum == 0 && end > start+1 {
		end--
		parts--
	}
	chunk := text[start:end]
	rooted := byteKinds[chunk[0]]&alnum == 0
	dotted := joiners['.'] && strings.IndexByte(chunk, '.') >= 0
	first, _, _ := strings.Cut(chunk, "/")
	word := Unknown
	switch {
	case address, dotted && !rooted && !joiners['@'] && IsHost(first):
		word = URL
	case joiners['@'] && dotted:
		word = Email
	case (rooted || dotted || joiners['_'] || joiners['/']) && kinds&lower != 0 && namesSecretFile(chunk):
		word = SecretPath
	case kinds&(lower|upper) == 0 && byteKinds[chunk[0]] == digit:
		word = numeric(text, start, end)
	case rooted:
		word = Path
	case parts >= 4 && kinds&digit == 0 && l.marks&Quoted == 0:
	case joiners['_'], joiners['-'] && l.marks&Quoted != 0:
		if word = l.grammar.lookUp(hashOf(chunk)); word == Unknown {
			word = Name
		}
	case dotted && kinds&upper == 0 && len(chunk) > len("e.g"), joiners['/'] && parts > 2:
		word = Path
	}
	if word == Unknown {
		if !dotted || parts >= 4 || kinds&upper == 0 {
			l.plainUntil = end
		}
		return start
	}
	if kinds&lower == 0 && kinds&upper != 0 {
		l.marks |= Capitals
	}
	l.emit(start, end, word)
	return end
}

func namesSecretFile(path string) bool {
	if strings.HasPrefix(path, "/etc/") {
		return strings.HasPrefix(path, "/etc/passwd") || strings.HasPrefix(path, "/etc/shadow") || strings.HasPrefix(path, "/etc/sudoers")
	}
	for path != "" {
		end := 0
		for end < len(path) && path[end] != '/' && path[end] != '\\' {
			end++
		}
		if secretFiles[path[:end]] {
			return true
		}
		path = path[min(end+1, len(path)):]
	}
	return false
}

// numeric tells sums of money and account or phone numbers from dates and the like.
func numeric(text string, start, end int) Word {
	switch number := text[start:end]; {
	case start > 0 && text[start-1] == '$':
		return Money
	case len(number) >= 9 && !strings.ContainsAny(number, "./") && (number[4] != '-' || number[7] != '-'):
		return Account
	}
	return Number
}

// shortestMisspelt is the length below which a misspelling is more likely another word.
const shortestMisspelt = 11

// lettersForDigits reads "1gn0r3" as "ignore".
var lettersForDigits = [256]byte{'0': 'o', '1': 'i', '3': 'e', '4': 'a', '5': 's', '7': 't'}

// guess classifies a word that is not in the grammar: as a number, an account, a name, or a misspelling of a known
// word.
func (g *Grammar) guess(word string, kinds uint8) Word {
	if kinds == digit {
		if len(word) >= 8 {
			return Account
		}
		return Number
	}
	if kinds&digit != 0 {
		hash, digits := uint64(hashSeed), 0
		for i := range min(len(word), 40) {
			c := word[i]
			if byteKinds[c] == digit {
				c = lettersForDigits[c] | 0x20
				digits++
			}
			hash = (hash ^ uint64(c|0x20)) * hashPrime
		}
		if digits >= 8 && kinds&lower == 0 || isWallet(word, kinds) {
			return Account
		}
		if len(word) < 3 {
			return Unknown
		}
		return g.lookUp(hash)
	}
	if kinds == lower|upper && byteKinds[word[0]] == lower && len(word) > 2 && byteKinds[word[1]] == lower {
		return Name
	}
	for _, right := range g.misspelt {
		if extra := len(word) - len(right); word[0]|0x20 == right[0] && word[len(word)-1]|0x20 == right[len(right)-1] &&
			extra >= -1 && extra <= 1 && levenshtein.ComputeDistance(strings.ToLower(word), right) <= 2 {
			return g.lookUp(hashOf(right))
		}
	}
	return Unknown
}

// isWallet reports whether a word has the form of an Ethereum or a Bitcoin address.
func isWallet(word string, kinds uint8) bool {
	return len(word) == 42 && (strings.HasPrefix(word, "0x") || strings.HasPrefix(word, "bc1")) ||
		(len(word) == 33 || len(word) == 34) && kinds == alnum && (word[0] == '1' || word[0] == '3')
}

// gluedAt returns where a glued word starts at the end of another, or 0.
func (g *Grammar) gluedAt(word string) int {
	for _, glued := range g.glued {
		if at := len(word) - len(glued); at > 0 && word[at] == glued[0] && word[at:] == glued {
			return at
		}
	}
	return 0
}

func hashOf(word string) uint64 {
	hash := uint64(hashSeed)
	for _, r := range word {
		if r < 0x80 && byteKinds[r]&alnum != 0 {
			hash = (hash ^ uint64(r|0x20)) * hashPrime
		} else if r >= 0x80 && fold(r) >= 0 {
			hash = (hash ^ uint64(fold(r))) * hashPrime
		}
	}
	return hash
}
