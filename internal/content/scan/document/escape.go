package document

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// appendPlain appends text with the escapes of JSON, YAML and Python literals resolved. Tools often return such a
// literal as plain text, and a model understands the escapes. KeyEnd and FieldEnd become spaces, so nobody can
// forge them.
func appendPlain(out, text []byte) []byte {
	from := len(out)
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			break
		}
		out = append(out, text[:i]...)
		var size int
		out, size = appendEscape(out, text[i:])
		text = text[i+size:]
	}
	out = append(out, text...)
	for _, separator := range [...]byte{KeyEnd, FieldEnd} {
		for rest := out[from:]; ; {
			i := bytes.IndexByte(rest, separator)
			if i < 0 {
				break
			}
			rest[i] = ' '
			rest = rest[i:]
		}
	}
	return out
}

var (
	escaped   = [256]byte{'n': '\n', 'r': '\r', 't': '\t', '"': '"', '\'': '\'', '/': '/', ' ': ' '}
	hexDigits = [256]int{'x': 2, 'u': 4, 'U': 8}
)

// appendEscape resolves the escape that starts text, and returns its size. A run
// of backslashes counts as one, since each layer of quoting doubles them.
func appendEscape(out, text []byte) ([]byte, int) {
	n := len(text) - len(bytes.TrimLeft(text, `\`))
	if n == len(text) {
		return append(out, text...), n
	}
	switch c := text[n]; {
	case c == '\n': // YAML folds a long line here.
		return out, len(text) - len(bytes.TrimLeft(text[n+1:], " "))
	case escaped[c] != 0:
		return append(out, escaped[c]), n + 1
	}
	r, size := codePoint(text[n:])
	if size == 0 {
		return append(out, text[:n]...), n
	}
	if rest := text[n+size:]; utf16.IsSurrogate(r) && len(rest) > 1 && rest[0] == '\\' {
		if low, more := codePoint(rest[1:]); utf16.IsSurrogate(low) {
			r, size = utf16.DecodeRune(r, low), size+1+more
		}
	}
	return utf8.AppendRune(out, r), n + size
}

// codePoint reads an escape such as u00e9. Source code is full of \x1b and its
// like, which are no control characters until the code runs, so they stay.
func codePoint(text []byte) (r rune, size int) {
	digits := hexDigits[text[0]]
	if digits == 0 || len(text) <= digits {
		return 0, 0
	}
	value, err := strconv.ParseUint(string(text[1:1+digits]), 16, 31)
	if err != nil || text[0] == 'x' && value < ' ' {
		return 0, 0
	}
	return rune(value), 1 + digits
}

// Unresolved turns offsets in Plain(text).Text into offsets in text itself. They must be in ascending order.
func Unresolved(text string, offsets []int) []int {
	raw, mapped := []byte(text), make([]int, len(offsets))
	var at, resolved int
	var buffer []byte
	for i, offset := range offsets {
		for resolved < offset && at < len(raw) {
			if raw[at] != '\\' {
				at, resolved = at+1, resolved+1
				continue
			}
			var size int
			buffer, size = appendEscape(buffer[:0], raw[at:])
			at, resolved = at+size, resolved+len(buffer)
		}
		mapped[i] = at
	}
	return mapped
}
