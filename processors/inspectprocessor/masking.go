package inspectprocessor

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

// maskValue masks the secrets and card numbers in a name, an id or a free text, or in a
// list of them. Applications build these from whatever is at hand, such as a span's name.
func (in *inspector) maskValue(set *settings, key string, value pcommon.Value) {
	if value.Type() == pcommon.ValueTypeSlice {
		for _, item := range value.Slice().All() {
			in.maskValue(set, key, item)
		}
		return
	}
	const shortestSecret = 6
	text := value.Str()
	if len(text) < shortestSecret || isUUID(text) && len(set.secretPatterns) == 0 {
		return
	}
	masked := set.mask(text, nil)
	if key == spanattr.ToolName {
		masked = withoutEmails(masked, nil)
	}
	if masked == text {
		return
	}
	if slices.Contains(spanattr.IDs, key) {
		masked += in.tag(text)
	}
	value.SetStr(masked)
}

// withoutEmails masks the e-mail addresses in text, except those listed, in lower case, in keep.
func withoutEmails(text string, keep []string) string {
	if !strings.Contains(text, "@") {
		return text
	}
	addresses := slices.DeleteFunc(sensitive.Personal(text), func(m sensitive.Match) bool {
		return m.Class != sensitive.Email || slices.Contains(keep, strings.ToLower(text[m.Start:m.End]))
	})
	return sensitive.Replace(text, 0, len(text), sensitive.Merge(addresses))
}

// isUUID reports whether text has the shape of a UUID. A UUID's groups of digits can pass for a card's.
func isUUID(text string) bool {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return false
	}
	_, err := hex.DecodeString(text[:8] + text[24:])
	return err == nil
}

// tag returns a short hash to append to a masked id, so that two users or two tasks do not become one.
func (in *inspector) tag(id string) string {
	sum := sha256.Sum256([]byte(id))
	mark := binary.BigEndian.Uint64(sum[:])
	if in.key != nil {
		// Without the key, a card's number could be found from its hash by trying them all.
		mark = in.key.Indicator(hex.EncodeToString(sum[:]))
	}
	return fmt.Sprintf("#%012x", mark>>16)
}
