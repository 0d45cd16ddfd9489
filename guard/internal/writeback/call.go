package writeback

import (
	"cmp"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A Call is a request to a server. Which argument is a path or a file's content is guessed from the arguments'
// names.
type Call struct {
	Tool      record.Tool
	Arguments *document.Document
}

var (
	// pathWords and recordWords end the names of arguments that say which file, or which record, a call is about.
	pathWords   = strings.Fields("path paths filepath file files filename uri url")
	recordWords = strings.Fields("id ids key name number slug title")
	// contentWords end the names of arguments that hold a document.
	contentWords = strings.Fields("content contents text body data value code markdown lines")
	// editWords are in the names of arguments that confine a change to one part of a document.
	editWords = strings.Fields("old search find pattern diff patch edits replacements line offset append")
	// keepingWords are in the names of tools, and of their modes, that leave a document's present text in place.
	keepingWords = strings.Fields("read get list search find grep append insert add comment reply send post")
	// replacingWords in a tool's name override keepingWords, as in update_comment.
	replacingWords = strings.Fields("write overwrite update put set save replace edit")
	// movingWords are in the names of tools that give a file another name, and destinationWords in the argument with that name.
	movingWords      = strings.Fields("move rename copy mv cp")
	destinationWords = strings.Fields("destination dest dst to new target")
	// fileWords are all the words in the names of a tool that only writes or edits a file, and of its arguments.
	fileWords = slices.Concat(contentWords, editWords, strings.Fields("path filepath file files filename relative absolute local fs "+
		"filesystem write overwrite create save edit multi insert replace apply block str string regex new to in mode encoding"))

	wordInName = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
)

func words(name string) []string {
	const longest = 128
	found := wordInName.FindAllString(name[:min(len(name), longest)], -1)
	for i := range found {
		found[i] = strings.ToLower(found[i])
	}
	return found
}

func hasWord(name string, list []string) bool {
	return slices.ContainsFunc(words(name), func(word string) bool { return slices.Contains(list, word) })
}

func endsWith(name string, list []string) bool {
	all := words(name)
	return len(all) > 0 && slices.Contains(list, all[len(all)-1])
}

// couldName reports whether a value could be a path or an id: one line, and not too long.
func couldName(value string) bool {
	const longest = 1024
	return value != "" && len(value) <= longest && !strings.Contains(value, "\n")
}

// subjects returns the argument values that identify what a call reads, and whether they are paths. Without any,
// it returns wholeServer.
func (c Call) subjects() (values []string, paths bool) {
	const most = 64
	for i, list := range [][]string{pathWords, recordWords, nil} {
		for _, f := range c.Arguments.Fields {
			if value := c.Arguments.Value(f); len(values) < most && couldName(value) && (list == nil || endsWith(c.Arguments.Label(f), list)) {
				values = append(values, value)
			}
		}
		if values != nil {
			return values, i == 0
		}
	}
	return []string{c.wholeServer()}, false
}

// names returns every value by which a call may name the document that it writes.
func (c Call) names() []string {
	names := []string{c.wholeServer()}
	for _, f := range c.Arguments.Fields {
		if value := c.Arguments.Value(f); couldName(value) {
			names = append(names, value)
		}
	}
	return names
}

// move returns the paths of a call that moves, renames or copies a file or folder. Both are empty for any other call.
func (c Call) move() (source, destination string) {
	if !hasWord(c.Tool.Name, movingWords) {
		return "", ""
	}
	for _, f := range c.Arguments.Fields {
		if value := c.Arguments.Value(f); couldName(value) && hasWord(c.Arguments.Label(f), destinationWords) {
			destination = cmp.Or(destination, value)
		} else if couldName(value) {
			source = cmp.Or(source, value)
		}
	}
	if source == "" || destination == "" {
		return "", ""
	}
	return source, destination
}

// OnlyWritesFile reports whether a call has a local path, and its tool and argument names consist only of
// fileWords. Any other word, such as "upload", "repo" or "bucket", may mean that the text goes to another machine.
func (c Call) OnlyWritesFile() bool {
	plain := func(name string) bool {
		all := words(name)
		return len(all) > 0 && !slices.ContainsFunc(all, func(word string) bool { return !slices.Contains(fileWords, word) })
	}
	for _, f := range c.Arguments.Fields {
		if f.Parent == 0 && !strings.ContainsRune("tfn0", rune(f.Kind)) && !plain(c.Arguments.Name(f)) {
			return false
		}
	}
	paths, ok := c.subjects()
	return ok && plain(c.Tool.Name) && !remotePath.MatchString(paths[0])
}

// remotePath matches a URL, a path such as host:/srv, and a network share, but not a drive letter.
var remotePath = regexp.MustCompile(`^(?:[^/\\]{2,}:|[/\\]{2})`)

func (c Call) wholeServer() string { return "\x00" + c.Tool.Server }

// isAbsolute reports whether a subject is a URI or a full path, and so the same document wherever the guard runs.
func isAbsolute(subject string) bool {
	return strings.Contains(subject, "://") || path.IsAbs(subject) || filepath.IsAbs(subject)
}

// spellings returns a subject as a normalised path, and then each suffix of it, as in "a/b/c", "b/c", "c".
func spellings(subject string) []string {
	if rest, ok := strings.CutPrefix(subject, "file://"); ok {
		if unescaped, err := url.PathUnescape(rest); err == nil {
			subject = unescaped
		}
	}
	rest := strings.TrimPrefix(path.Clean("/"+strings.ReplaceAll(strings.TrimPrefix(subject, "~"), `\`, "/")), "/")
	const deepest = 32
	var all []string
	for more := true; more && len(all) < deepest; _, rest, more = strings.Cut(rest, "/") {
		all = append(all, rest)
	}
	return all
}

// replacement returns the text that a call may put in place of a whole document, and whether an argument is plainly
// meant for one. It returns nothing for a call that reads, adds, or changes only a part.
func (c Call) replacement() (text string, plainly bool) {
	if hasWord(c.Tool.Name, keepingWords) && !hasWord(c.Tool.Name, replacingWords) {
		return "", false
	}
	var b strings.Builder
	args := c.Arguments
	for _, f := range args.Fields[1:] {
		name, value := args.Label(f), args.Value(f)
		if f.Parent != 0 {
			// A document that is JSON has been laid out field by field.
			b.WriteString(args.Text[f.Key:f.End] + "\n")
			plainly = plainly || strings.Contains(value, "\n")
			continue
		}
		switch {
		case f.Kind == 'f', f.Kind == 'n':
		case hasWord(name, editWords), value == "append", value == "insert":
			return "", false
		case endsWith(name, contentWords), strings.Contains(value, "\n"):
			if decoded := fromBase64(value); decoded != "" {
				value = document.Read(decoded).Text
			}
			b.WriteString(value + "\n")
			plainly = true
		}
	}
	return b.String(), plainly
}
