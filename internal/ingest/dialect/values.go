package dialect

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

// A check says whether a value can serve for a field. One that cannot is passed
// over, so that the field's next key gets its turn.
type check func(pcommon.Value) bool

func isName(v pcommon.Value) bool   { return nameOf(v) != "" }
func isCount(v pcommon.Value) bool  { return countOf(v).Known }
func isFlag(v pcommon.Value) bool   { return flagOf(v) != record.Unknown }
func isNumber(v pcommon.Value) bool { return numberOf(v) > 0 }
func isText(v pcommon.Value) bool   { return v.Str() != "" && !isPlaceholder(v.Str()) }

func isContent(v pcommon.Value) bool {
	return v.Type() != pcommon.ValueTypeEmpty && !isPlaceholder(v.Str())
}

// isError accepts true, and any text or code that is not a way of saying "none".
func isError(v pcommon.Value) bool {
	if v.Type() == pcommon.ValueTypeBool {
		return v.Bool()
	}
	switch strings.ToLower(nameOf(v)) {
	case "", "0", "false", "none", "null", "ok":
		return false
	}
	return true
}

// placeholders are what instrumentations write for a redacted value. isPlaceholder hard-codes their first
// characters.
var placeholders = map[string]bool{
	"__REDACTED__": true, "[REDACTED]": true, "<REDACTED>": true, "<redacted>": true, "<elided>": true,
	"<not specified>": true, "<not serializable>": true, "[Filtered]": true,
}

// scrubbed starts Logfire's placeholder, which goes on to name the word it found.
const scrubbed = "[Scrubbed due to "

func isPlaceholder(s string) bool {
	const longest = 80
	if s == "" || len(s) > longest || !strings.ContainsRune(`"_[<`, rune(s[0])) {
		return false
	}
	s = strings.Trim(s, `"`)
	return placeholders[s] || strings.HasPrefix(s, scrubbed) && strings.Index(s, "]") == len(s)-1
}

// nameOf reads a name or an id, which some senders give as a number.
func nameOf(v pcommon.Value) string {
	if v.Type() == pcommon.ValueTypeInt {
		return strconv.FormatInt(v.Int(), 10)
	}
	if isPlaceholder(v.Str()) {
		return ""
	}
	return v.Str()
}

// numberOf returns NaN for anything but a number or a number's text.
func numberOf(v pcommon.Value) float64 {
	switch v.Type() {
	case pcommon.ValueTypeInt:
		return float64(v.Int())
	case pcommon.ValueTypeDouble:
		return v.Double()
	case pcommon.ValueTypeStr:
		if n, err := strconv.ParseFloat(strings.TrimSpace(v.Str()), 64); err == nil {
			return n
		}
	default:
	}
	return math.NaN()
}

func countOf(v pcommon.Value) record.Count {
	if n := numberOf(v); n >= 0 && n <= spanattr.MaxCount {
		return record.Known(int64(math.Round(n)))
	}
	return record.Count{}
}

var flagWords = map[string]record.Flag{
	"true": record.Yes, "1": record.Yes, "yes": record.Yes,
	"ok": record.Yes, "success": record.Yes, "succeeded": record.Yes,
	"false": record.No, "0": record.No, "no": record.No,
	"error": record.No, "failure": record.No, "failed": record.No,
}

func flagOf(v pcommon.Value) record.Flag {
	if v.Type() == pcommon.ValueTypeBool {
		return record.FlagOf(v.Bool())
	}
	return flagWords[strings.ToLower(strings.TrimSpace(nameOf(v)))]
}

// listOf reads an array, the JSON of one, or words with commas between them.
func listOf(v pcommon.Value) []string {
	var items []string
	add := func(item string) bool {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
		return len(items) < spanattr.MaxListItems
	}
	text := textOf(v)
	if list := gjson.Parse(text); list.IsArray() {
		list.ForEach(func(_, item gjson.Result) bool { return add(item.Str) })
	} else {
		strings.SplitSeq(v.Str(), ",")(add)
	}
	return items
}

// textOf returns a string as it is, and a structured value as JSON.
func textOf(v pcommon.Value) string {
	switch v.Type() {
	case pcommon.ValueTypeStr:
		return v.Str()
	case pcommon.ValueTypeBytes:
		return string(v.Bytes().AsRaw())
	case pcommon.ValueTypeEmpty:
		return ""
	default:
		var b bytes.Buffer
		writeJSON(&b, v)
		return b.String()
	}
}

// writeJSON keeps keys in the sender's order, which Value.AsString does not,
// and survives a NaN, for which AsString gives up the whole value.
func writeJSON(b *bytes.Buffer, v pcommon.Value) {
	switch v.Type() {
	case pcommon.ValueTypeMap:
		b.WriteByte('{')
		comma := ""
		for key, item := range v.Map().All() {
			b.WriteString(comma + quote(key) + ":")
			writeJSON(b, item)
			comma = ","
		}
		b.WriteByte('}')
	case pcommon.ValueTypeSlice:
		b.WriteByte('[')
		for i, item := range v.Slice().All() {
			if i > 0 {
				b.WriteByte(',')
			}
			writeJSON(b, item)
		}
		b.WriteByte(']')
	case pcommon.ValueTypeStr, pcommon.ValueTypeBytes:
		b.WriteString(quote(v.AsString()))
	default:
		if v.Type() == pcommon.ValueTypeEmpty || math.IsNaN(v.Double()) || math.IsInf(v.Double(), 0) {
			b.WriteString("null")
		} else {
			b.WriteString(v.AsString())
		}
	}
}

// quote returns s as a JSON string.
func quote(s string) string { return marshal(s) }

// marshal writes JSON without the HTML escapes that would inflate a size.
func marshal(value any) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Callers pass only strings and structs of them.
	return strings.TrimSuffix(b.String(), "\n")
}
