package guard

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/scan/identifier"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

var standIns = regexp.MustCompile(regexp.QuoteMeta(record.StandIn) + `[0-9a-f]{32} kind=([\w.-]+) \]`)

// truncateArguments shortens masked arguments that are too long for a span. They stay JSON, and list their
// destinations and secrets under "toolvigil.cut", so that padding hides neither from the pipeline.
func (a *attempt) truncateArguments(arguments []byte) string {
	if len(arguments) <= maxContentBytes {
		return string(arguments)
	}
	// Strings are cut ever shorter until the whole fits. If it never does, only the lists remain.
	var kept rawjson.Object
	for _, most := range []int{8 << 10, 1 << 10, 128} {
		if !rawjson.Valid(arguments) {
			break
		}
		short := rawjson.MapStrings(arguments, func(text string) string { return firstWords(text, most) })
		if len(short) <= maxContentBytes {
			kept = rawjson.Parse(short)
			break
		}
	}
	var to []rawjson.Value
	// What is listed here is stored, so it must hold no address that the call only mentions.
	call := identifier.Call{Tool: a.tool.Name, Can: a.can, Args: a.document, Secrets: a.hidden(a.document.Text)}
	for _, destination := range call.Destinations() {
		to = append(to, rawjson.Quote(destination))
	}
	cut := rawjson.Object{{Name: "to", Value: rawjson.Array(to...)}, {Name: "text", Value: rawjson.Quote(secretsOfEachKind(arguments))}}
	return string(kept.With("toolvigil.cut", cut.JSON()).JSON())
}

// firstWords cuts a text between words, since half an address or stand-in would pass for another.
func firstWords(text string, most int) string {
	if len(text) <= most {
		return text
	}
	text = text[:strings.LastIndexAny(text[:most], " \n")+1]
	if open := strings.LastIndex(text, record.StandIn); open >= 0 && !strings.Contains(text[open:], "]") {
		text = text[:open]
	}
	return text + "…"
}

// secretsOfEachKind returns the first few stand-ins of each kind, so that many of one kind hide no other.
func secretsOfEachKind(arguments []byte) string {
	const most = 8
	byKind := map[string][]string{}
	for _, match := range standIns.FindAllStringSubmatch(string(arguments), -1) {
		if found := byKind[match[1]]; len(found) < most && !slices.Contains(found, match[0]) {
			byKind[match[1]] = append(found, match[0])
		}
	}
	var all []string
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		all = append(all, byKind[kind]...)
	}
	return strings.Join(all, " ")
}
