package inspectprocessor

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

// auditCopy writes the arguments out again without their secrets and card
// numbers. It works from the parsed form, in which no escape can hide one.
func auditCopy(p part, hidden []sensitive.Match) string {
	var cards []sensitive.Match
	for _, m := range p.data {
		if m.Class == sensitive.Card {
			cards = append(cards, m)
		}
	}
	hidden = sensitive.Merge(hidden, cards)
	masked := func(start, end int32) string { return sensitive.Replace(p.Text, int(start), int(end), hidden) }
	if len(p.Fields) == 1 && p.Fields[0].Kind == '"' {
		return masked(p.Fields[0].Start, p.Fields[0].End)
	}

	var out []byte
	var open []int32
	closeUpTo := func(parent int32) {
		for ; len(open) > 0 && open[len(open)-1] != parent; open = open[:len(open)-1] {
			out = append(out, closers[p.Fields[open[len(open)-1]].Kind]...)
		}
	}
	// The error is for invalid UTF-8, which is replaced.
	quote := func(text string) { out, _ = jsontext.AppendQuote(out, text) }
	for i, f := range p.Fields {
		if len(out) > spanattr.MaxAuditBytes {
			break
		}
		closeUpTo(f.Parent)
		if int32(i) != f.Parent+1 {
			out = append(out, ',')
		}
		if f.Key < f.Start {
			quote(masked(f.Key, f.Start-1))
			out = append(out, ':')
		}
		switch value := masked(f.Start, f.End); {
		case i+1 < len(p.Fields) && p.Fields[i+1].Parent == int32(i), f.Kind == '{', f.Kind == '[':
			// A string with children held JSON, which is written in its place.
			out, open = append(out, openers[f.Kind]...), append(open, int32(i))
		case f.Kind == '"', value != p.Value(f):
			quote(value)
		default:
			out = append(append(out, value...), literals[f.Kind]...)
		}
	}
	closeUpTo(-1)
	return string(out)
}

var (
	openers  = map[byte]string{'{': "{", '[': "["}
	closers  = map[byte]string{'{': "}", '[': "]"}
	literals = map[byte]string{'t': "true", 'f': "false", 'n': "null"}
)
