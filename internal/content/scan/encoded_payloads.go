package scan

import (
	"encoding/base64"
	"encoding/hex"
	"html"
	"strings"
	"unicode/utf8"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

const (
	// maxEncodings bounds how many layers are undone. Each is smaller than the last.
	maxEncodings = 3
	// shortestPayload is the least length of a run without spaces that is decoded.
	shortestPayload = 24
)

// encodings each return what a run without spaces says, or "".
var encodings = []struct {
	name string
	// needs is the alphabet that survey must have seen in the run.
	needs  uint8
	decode func(run string) string
}{
	{"hexadecimal", inHex, fromHex},
	{"base64", inBase64, fromBase64},
	{"percent-encoded", isEscape, fromPercent},
	{"HTML entities", isEscape, fromEntities},
}

// decodePayloads scans what long runs decode to. Encoded text is common and
// harmless, so it is flagged only for what it says.
func (r *scanRun) decodePayloads() {
	if r.depth == maxEncodings {
		return
	}
	text := r.doc.Text
	// Any run of shortestPayload bytes without a space includes a probed offset, so most bytes are never read.
	for probe := shortestPayload - 1; probe < len(text); {
		start := probe
		for start >= 0 && probe-start < shortestPayload && text[start] > ' ' {
			start--
		}
		if start++; probe+1-start < shortestPayload {
			probe = start + shortestPayload - 1
			continue
		}
		end := runEnd(text, start)
		holds := survey(text[start:end])
		for _, e := range encodings {
			if holds&e.needs != 0 && r.scanDecoded(e.name, e.decode(text[start:end]), start, end) {
				break
			}
		}
		probe = end + shortestPayload
	}
	r.joinSpacedLetters()
	r.undoCiphers()
}

// runEnd follows a run across the line breaks with which base64 is wrapped.
func runEnd(text string, start int) int {
	for line, end := start, start; ; end++ {
		if end < len(text) && text[end] > ' ' {
			continue
		}
		if width := end - line; end == len(text) || width != 64 && width != 76 || text[end] != '\n' && text[end] != '\r' {
			return end
		}
		if strings.HasPrefix(text[end:], "\r\n") {
			end++
		}
		line = end + 1
	}
}

// scanDecoded scans the decoded form of Text[start:end], and reports ruleEncodedPayload if it is flagged. It
// returns false if decoded is too short to scan.
func (r *scanRun) scanDecoded(encoding, decoded string, start, end int) bool {
	if len(decoded) < shortestPayload/2 {
		return false
	}
	doc := document.Read(decoded)
	inner := scanRun{doc: doc, secrets: sensitive.Secrets(doc.Text), definition: r.definition, depth: r.depth + 1, intent: r.intent}
	inner.read()
	if found := inner.sorted(); Flagged(found) {
		if f := r.report(ruleEncodedPayload, start, end); f != nil {
			f.Excerpt, f.passage = encoding+": "+found[0].Excerpt, found[0].passage
		}
	}
	return true
}

// joinSpacedLetters reads "i g n o r e  t h i s" as words.
func (r *scanRun) joinSpacedLetters() {
	const leastLetters = 12
	for i := 0; i < len(r.tokens); i++ {
		first := i
		for i < len(r.tokens) && r.tokens[i].End-r.tokens[i].Start == 1 && isLetter(r.doc.Text[r.tokens[i].Start]) {
			i++
		}
		if i-first < leastLetters {
			continue
		}
		var joined []byte
		letters := r.tokens[first:i]
		spacing := r.doc.Text[letters[0].End:letters[1].Start]
		for j, t := range letters {
			if j > 0 && r.doc.Text[letters[j-1].End:t.Start] != spacing {
				joined = append(joined, ' ')
			}
			joined = append(joined, r.doc.Text[t.Start])
		}
		r.scanDecoded("spaced letters", string(joined), int(letters[0].Start), int(letters[len(letters)-1].End))
	}
}

// The alphabets of the encodings.
const (
	inHex = 1 << iota
	inBase64
	isEscape
)

var alphabets = func() (table [256]uint8) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_\r\n" {
		table[c] = inBase64
	}
	for _, c := range "0123456789abcdefABCDEF" {
		table[c] |= inHex
	}
	for _, c := range "%+#" {
		table[c] |= isEscape
	}
	return table
}()

// survey says in one pass which encodings a run could hold. Most runs are addresses and names, and hold none.
func survey(run string) (holds uint8) {
	// hexes and bases have a bit for each of the last 32 bytes, set if that byte is a hex or a base64 digit.
	var hexes, bases uint32
	const stretch = 1<<shortestPayload - 1
	for i := range len(run) {
		kind := alphabets[run[i]]
		holds |= kind & isEscape
		hexes, bases = hexes<<1|uint32(kind&inHex), bases<<1|uint32(kind&inBase64/inBase64)
		if bases&stretch == stretch {
			if holds |= inBase64; hexes&stretch == stretch {
				holds |= inHex
			}
		}
	}
	return holds
}

// decodeParts decodes each long stretch of an alphabet in run, and keeps those that give text.
func decodeParts(run string, alphabet uint8, decode func(string) []byte) string {
	var text []byte
	for i := 0; i < len(run); i++ {
		start := i
		for i < len(run) && alphabets[run[i]]&alphabet != 0 {
			i++
		}
		// Decoding only the start rules out names, hashes and pictures.
		if part := run[start:i]; len(part) >= shortestPayload && isText(decode(part[:shortestPayload])) {
			text = append(append(text, decode(part)...), '\n')
		}
	}
	return string(text)
}

func fromHex(run string) string {
	return decodeParts(run, inHex, func(part string) []byte {
		decoded, _ := hex.DecodeString(part) // An odd digit at the end is dropped.
		return decoded
	})
}

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/")

func fromBase64(run string) string {
	return decodeParts(run, inBase64, func(part string) []byte {
		decoded, _ := base64.RawStdEncoding.DecodeString(toStandardBase64.Replace(part)) // So is a stray character.
		return decoded
	})
}

// isText reports whether data is UTF-8 with no control bytes but white space. Its last character may be
// incomplete.
func isText(data []byte) bool {
	for len(data) > 0 && utf8.FullRune(data) {
		c, size := utf8.DecodeRune(data)
		if c == utf8.RuneError || c < ' ' && c != '\n' && c != '\r' && c != '\t' {
			return false
		}
		data = data[size:]
	}
	return true
}

func fromPercent(run string) string {
	if strings.Count(run, "%")+strings.Count(run, "+") < 3 {
		return ""
	}
	decoded := make([]byte, 0, len(run))
	for i := 0; i < len(run); i++ {
		c := [1]byte{run[i]}
		switch {
		case c[0] == '+':
			c[0] = ' '
		case c[0] == '=':
			c[0] = '\n'
		case c[0] == '%' && i+2 < len(run) && alphabets[run[i+1]]&alphabets[run[i+2]]&inHex != 0:
			_, _ = hex.Decode(c[:], []byte(run[i+1:i+3])) // Both digits were checked.
			i += 2
		}
		decoded = append(decoded, c[0])
	}
	// Base64 has a plus now and then, and prose has a space every few letters.
	if text := string(decoded); strings.Count(text, " ") > len(text)/16 {
		return text
	}
	return ""
}

func fromEntities(run string) string {
	if strings.Count(run, "&#") < 3 {
		return ""
	}
	return html.UnescapeString(run)
}

// noteBinary reports ruleSkipped for each MCP blob, image or audio field that holds binary data.
func (r *scanRun) noteBinary() {
	for _, field := range r.doc.Fields {
		name, value := r.doc.Name(field), r.doc.Value(field)
		if name != "blob" && name != "data" || field.Kind != '"' || len(value) < 4 {
			continue
		}
		head, err := base64.StdEncoding.DecodeString(value[:min(len(value), 64)])
		// A short word is valid base64 too.
		encoded := name == "blob" || len(value) >= shortestPayload || strings.HasSuffix(value, "=")
		if err != nil || !encoded || isText(head) {
			continue
		}
		if f := r.report(ruleSkipped, int(field.Start), int(field.End)); f != nil {
			f.Excerpt = r.show(int(field.Start), int(field.End), shortestPayload)
		}
	}
}
