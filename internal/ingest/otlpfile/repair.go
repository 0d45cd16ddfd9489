package otlpfile

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// addRepaired adds a group that is valid JSON, but that pdata refused. A value of
// the wrong type is converted where its meaning is plain, and is otherwise left out.
func (b *batcher) addRepaired(g *group) error {
	// Each part of the group is tried alone, in a request that holds nothing else.
	trial := group{signal: g.signal}
	repair := func(part, inTrial *rawValue) {
		if part.raw != nil {
			part.raw = repairer{b, part.line}.object(part.raw, func(raw []byte) bool {
				inTrial.raw = raw
				return g.signal.addJSON(newBatcher(nil, nil), trial.request()) == nil
			})
			inTrial.raw = nil
		}
	}
	repair(&g.resource, &trial.resource)
	repair(&g.scope, &trial.scope)
	trial.records = make([]rawValue, 1)
	for i := range g.records {
		repair(&g.records[i], &trial.records[0])
	}
	if err := g.signal.addJSON(b, g.request()); err != nil {
		return &lineError{max(g.resource.line, g.scope.line, 1), fmt.Errorf("invalid OTLP: %s", excerpt([]byte(err.Error())))}
	}
	return nil
}

// A repairer rewrites the resource, scope or record that starts on one line, until pdata accepts it.
type repairer struct {
	batch *batcher
	line  int
}

// accepts reports whether pdata would accept raw in place of the value that is being
// repaired. Asking pdata spares this package its own copy of OTLP's schema.
type accepts func(raw []byte) bool

// drop counts a field that is left out, for the notice at the end of the file.
func (r repairer) drop(what string) {
	if r.batch.dropped++; r.batch.dropped == 1 {
		r.batch.firstDropped = fmt.Sprintf("%s in the record on line %d", excerpt([]byte(what)), r.line)
	}
}

// idBytes gives the length of each kind of id.
var idBytes = map[string]int{"traceid": 16, "spanid": 8, "parentspanid": 8}

// object returns raw rewritten so that ok accepts it. Members that cannot be repaired are dropped.
func (r repairer) object(raw []byte, ok accepts) []byte {
	members := rawjson.Parse(raw)
	if members == nil {
		r.drop(string(raw))
	}
	// Repair ids first: in a file written by protobuf's standard JSON encoder, base64 ids are the only fault.
	for i, m := range members {
		members[i].Value = repairID(m.Value, idBytes[plainKey(m.Name)])
	}
	if whole := members.JSON(); ok(whole) {
		return whole
	}
	var kept rawjson.Object
	for _, m := range members {
		if rawjson.Kind(m.Value) == 'n' {
			continue
		}
		inPlace := func(raw []byte) bool { return ok(rawjson.Object{{Name: m.Name, Value: raw}}.JSON()) }
		if !inPlace(m.Value) {
			if m.Value = r.convert(plainKey(m.Name), m.Value, inPlace); m.Value == nil || !inPlace(m.Value) {
				r.drop(cmp.Or(members.String("key"), m.Name)) // An attribute is known by its key.
				continue
			}
		}
		kept = append(kept, m)
	}
	return kept.JSON()
}

// convert returns another form of a member's value that pdata refused, or nil if there is none to try.
func (r repairer) convert(key string, raw []byte, ok accepts) []byte {
	switch {
	case key == "value", key == "body":
		return repairScalar(raw)
	case strings.HasSuffix(key, "unixnano"):
		return repairTime(scalarText(raw))
	case rawjson.Kind(raw) == '[' && ok([]byte("[]")):
		items := rawjson.Items(raw)
		for i := range items {
			items[i] = r.object(items[i], func(item []byte) bool { return ok(rawjson.Array(item)) })
		}
		return rawjson.Array(items...)
	case rawjson.Kind(raw) == '{' && ok([]byte("{}")):
		return r.object(raw, ok)
	case key == "kind":
		return repairEnum(scalarText(raw), "SPAN_KIND_")
	case key == "code":
		return repairEnum(scalarText(raw), "STATUS_CODE_")
	}
	return nil
}

// scalarText returns the text of a string, and any other value as it is written.
func scalarText(raw []byte) string {
	if rawjson.Kind(raw) == '"' {
		return rawjson.String(raw)
	}
	return string(raw)
}

// repairScalar turns an attribute's string, number or boolean into text, from which the dialects can read any type.
func repairScalar(raw []byte) []byte {
	members := rawjson.Parse(raw)
	if i := slices.IndexFunc(members, func(m rawjson.Member) bool { return strings.HasSuffix(m.Name, "Value") }); i >= 0 {
		raw = members[i].Value
	}
	if strings.IndexByte("{[n", rawjson.Kind(raw)) >= 0 {
		return nil
	}
	return rawjson.Object{{Name: "stringValue", Value: rawjson.Quote(scalarText(raw))}}.JSON()
}

// repairID returns an id of size bytes in plain hexadecimal, if it is in base64 or has
// dashes or 0x in it. Any other value comes back unchanged.
func repairID(raw []byte, size int) []byte {
	text := rawjson.String(raw)
	if size == 0 || len(text) == 2*size {
		return raw
	}
	if digits := strings.ReplaceAll(strings.TrimPrefix(text, "0x"), "-", ""); len(digits) == 2*size {
		return rawjson.Quote(digits)
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		if id, err := encoding.DecodeString(strings.TrimRight(text, "=")); err == nil && len(id) == size {
			return rawjson.Quote(hex.EncodeToString(id))
		}
	}
	return raw
}

// repairTime reads a time that a JSON tool rewrote with an exponent, or as a date.
func repairTime(text string) []byte {
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil && t.Unix() > 0 && t.Year() < 2262 {
		return strconv.AppendInt(nil, t.UnixNano(), 10)
	}
	if rough, err := strconv.ParseFloat(text, 64); err != nil || rough < 1 || rough > 1e19 {
		return nil
	}
	exact, _, err := big.ParseFloat(text, 10, 128, big.ToNearestEven)
	if err != nil {
		return nil
	}
	return exact.Append(nil, 'f', 0)
}

// repairEnum reads a number in quotes, or a name without its prefix.
func repairEnum(text, prefix string) []byte {
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return strconv.AppendFloat(nil, n, 'f', -1, 64)
	}
	return rawjson.Quote(prefix + strings.TrimPrefix(strings.ToUpper(text), prefix))
}
