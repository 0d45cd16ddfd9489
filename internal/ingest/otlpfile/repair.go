package otlpfile

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// addMended adds a group that pdata refused. Broken syntax is an error. A value
// of the wrong type is converted where its meaning is plain, and otherwise
// costs only its own field.
func (b *batcher) addMended(g *group) error {
	mend := func(p *piece, alone func(piece) group) error {
		if p.raw == nil {
			return nil
		}
		if err := mendSyntax(p); err != nil {
			return err
		}
		m := mender{batch: b, line: p.line}
		p.raw = []byte(m.object(gjson.ParseBytes(p.raw), func(raw string) bool {
			trial := alone(piece{raw: []byte(raw)})
			trial.signal = g.signal
			return g.signal.addJSON(newBatcher(nil, nil), trial.request()) == nil
		}))
		return nil
	}
	if err := mend(&g.resource, func(p piece) group { return group{resource: p} }); err != nil {
		return err
	}
	if err := mend(&g.scope, func(p piece) group { return group{scope: p} }); err != nil {
		return err
	}
	for i := range g.records {
		if err := mend(&g.records[i], func(p piece) group { return group{records: []piece{p}} }); err != nil {
			return err
		}
	}
	if err := g.signal.addJSON(b, g.request()); err != nil {
		return &lineError{max(g.resource.line, g.scope.line, 1), fmt.Errorf("invalid OTLP: %s", excerpt([]byte(err.Error())))}
	}
	return nil
}

// stringOrNonNumber matches strings only so that words inside them are passed over.
var stringOrNonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// mendSyntax quotes the bare NaN and Infinity that Python writes, and refuses any other fault.
func mendSyntax(p *piece) error {
	if json.Valid(p.raw) {
		return nil
	}
	p.raw = stringOrNonNumber.ReplaceAllFunc(p.raw, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return strconv.AppendQuote(nil, string(token))
	})
	err := json.Unmarshal(p.raw, new(json.RawMessage))
	if err == nil {
		return nil
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := p.raw[:max(syntax.Offset-1, 0)]
		// A line that was cut short runs on into the next request.
		if cut := bytes.Index(p.raw, []byte("\n{\"resource")); cut >= 0 && cut < len(before) {
			before = before[:cut]
		}
		p.line += bytes.Count(before, []byte("\n"))
	}
	return &lineError{p.line, fmt.Errorf("invalid JSON: %w", err)}
}

// A mender rewrites one record until pdata accepts it. pdata stays the only
// judge of what is valid: accepts asks it about a candidate in its place.
type mender struct {
	batch *batcher
	line  int
}

type accepts func(raw string) bool

func (m *mender) lose(what string) {
	if m.batch.lost++; m.batch.lost == 1 {
		m.batch.firstLost = fmt.Sprintf("%s in the record on line %d", excerpt([]byte(what)), m.line)
	}
}

// idBytes gives the length of each kind of id.
var idBytes = map[string]int{"traceid": 16, "spanid": 8, "parentspanid": 8}

func (m *mender) object(value gjson.Result, ok accepts) string {
	if !value.IsObject() {
		m.lose(value.Raw)
		return "{}"
	}
	// Ids go first, as they are all that is wrong with a whole file of protobuf's own JSON.
	var members []string
	value.ForEach(func(key, item gjson.Result) bool {
		members = append(members, key.Raw+":"+mendID(item, idBytes[plainKey(key.Str)]))
		return true
	})
	whole := "{" + strings.Join(members, ",") + "}"
	if ok(whole) {
		return whole
	}
	members = nil
	gjson.Parse(whole).ForEach(func(key, item gjson.Result) bool {
		inPlace := func(raw string) bool { return ok("{" + key.Raw + ":" + raw + "}") }
		if item.Type == gjson.Null {
			return true
		}
		if raw := m.member(plainKey(key.Str), item, inPlace); raw != "" {
			members = append(members, key.Raw+":"+raw)
		} else if name := value.Get("key").Str; name != "" {
			m.lose(name)
		} else {
			m.lose(key.Str)
		}
		return true
	})
	return "{" + strings.Join(members, ",") + "}"
}

// member returns an acceptable form of a member's value, or "" if there is none.
func (m *mender) member(key string, value gjson.Result, ok accepts) string {
	var raw string
	switch {
	case ok(value.Raw):
		return value.Raw
	case key == "value", key == "body":
		// An attribute's scalar becomes text, which the dialects read as any type.
		scalar := value
		if value.IsObject() {
			scalar = value.Get("*Value")
		}
		if scalar.Exists() && scalar.Type != gjson.JSON && scalar.Type != gjson.Null {
			text, _ := json.Marshal(strings.Trim(scalar.Raw, `"`)) // A string always marshals.
			if scalar.Type == gjson.String {
				text = []byte(scalar.Raw)
			}
			raw = `{"stringValue":` + string(text) + `}`
		}
	case strings.HasSuffix(key, "unixnano"):
		raw = mendTime(value)
	case value.IsArray() && ok("[]"):
		var items []string
		value.ForEach(func(_, item gjson.Result) bool {
			items = append(items, m.object(item, func(raw string) bool { return ok("[" + raw + "]") }))
			return true
		})
		raw = "[" + strings.Join(items, ",") + "]"
	case value.IsObject() && ok("{}"):
		raw = m.object(value, ok)
	case key == "kind":
		raw = mendEnum(value, "SPAN_KIND_")
	case key == "code":
		raw = mendEnum(value, "STATUS_CODE_")
	}
	if raw == "" || !ok(raw) {
		return ""
	}
	return raw
}

// mendID returns an id in hexadecimal, if it is in base64 or has been decorated.
func mendID(value gjson.Result, size int) string {
	if size == 0 || value.Type != gjson.String || len(value.Str) == 2*size {
		return value.Raw
	}
	if digits := strings.ReplaceAll(strings.TrimPrefix(value.Str, "0x"), "-", ""); len(digits) == 2*size {
		return strconv.Quote(digits)
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		if id, err := encoding.DecodeString(strings.TrimRight(value.Str, "=")); err == nil && len(id) == size {
			return `"` + hex.EncodeToString(id) + `"`
		}
	}
	return value.Raw
}

// mendTime reads a time that a JSON tool rewrote with an exponent, or as a date.
func mendTime(value gjson.Result) string {
	if t, err := time.Parse(time.RFC3339Nano, value.Str); err == nil && t.Unix() > 0 && t.Year() < 2262 {
		return strconv.FormatInt(t.UnixNano(), 10)
	}
	text := strings.Trim(value.Raw, `"`)
	if rough, err := strconv.ParseFloat(text, 64); err != nil || rough < 1 || rough > 1e19 {
		return ""
	}
	exact, _, err := big.ParseFloat(text, 10, 128, big.ToNearestEven)
	if err != nil {
		return ""
	}
	return exact.Text('f', 0)
}

// mendEnum reads a number in quotes, or a name without its prefix.
func mendEnum(value gjson.Result, prefix string) string {
	if n, err := strconv.ParseFloat(strings.Trim(value.Raw, `"`), 64); err == nil {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return strconv.Quote(prefix + strings.TrimPrefix(strings.ToUpper(value.Str), prefix))
}
