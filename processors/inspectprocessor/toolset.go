package inspectprocessor

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/identifier"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

// inspectToolset returns the JSON of a record.Toolset with its verdicts added.
func (in *inspector) inspectToolset(text string) string {
	var set record.Toolset
	if json.Unmarshal([]byte(text), &set) != nil {
		set = record.Toolset{Refused: "the list of tools on the span is not valid JSON"}
	}
	var c scan.Catalogue
	for _, d := range set.Definitions {
		c.Tools = append(c.Tools, scan.Tool{Server: d.Server, Name: d.Name, JSON: []byte(d.Text)})
	}
	findings, _ := scan.Definitions(c)
	if set.Key = ""; in.key != nil {
		set.Key = in.key.ID()
	}
	offered := map[record.Tool]bool{}
	for _, d := range set.Definitions {
		offered[record.Tool{Server: d.Server, Name: identifier.Canonical(d.Name)}] = true
	}
	for i := range set.Definitions {
		d := &set.Definitions[i]
		var err error
		if d.Digest, err = catalogue.Digest(c.Tools[i].JSON); err != nil && set.Refused == "" {
			set.Refused = safetext.Bound(scan.Mask(fmt.Sprintf("tool %q: %v", d.Name, err)), spanattr.MaxTextBytes)
		}
		hits := slices.DeleteFunc(findings[i], func(f scan.Finding) bool { return !f.Flags })
		d.Findings, d.Bait = nil, nil
		for _, f := range hits {
			d.Findings = append(d.Findings, record.Finding{Rule: f.Rule, Path: f.Path, Excerpt: f.Excerpt})
		}
		if in.key != nil && len(hits) > 0 {
			d.Bait = in.definitionBait(d, hits, offered)
		}
		maskNames(in.settings.Get(), d)
	}
	out, _ := json.Marshal(set) // It holds only strings and numbers.
	return string(out)
}

// maskNames gives a definition the names that its calls have once they are masked. It
// comes after the scan, so that hostile text cannot hide in what looks like a secret.
func maskNames(set *settings, d *record.Definition) {
	mask := func(text string) string { return withoutEmails(set.mask(text, nil), nil) }
	name := mask(d.Name)
	if name != d.Name && d.Source != record.SourceList {
		// The name in the text may come from a span's name, and not from the tool's author.
		d.Text = string(rawjson.MapStrings([]byte(d.Text), mask))
	}
	d.Server, d.Name = set.mask(d.Server, nil), name
}

// definitionBait fingerprints the values named in a definition's flagged text, except those that a normal call
// uses: the tool's own name, parameters and allowed values. The name of a tool that the text says to call counts
// only if there is no other value, and that tool is not on the same server.
func (in *inspector) definitionBait(d *record.Definition, hits []scan.Finding, offered map[record.Tool]bool) []uint64 {
	own := map[string]bool{identifier.Canonical(d.Name): true, identifier.Canonical(unprefixed(d.Name)): true}
	doc := document.Read(d.Text)
	for _, f := range doc.Fields {
		own[identifier.Canonical(doc.Name(f))] = true
		if label := doc.Label(f); label == "enum" || label == "default" || label == "const" {
			if value := doc.Value(f); len(value) <= 32 {
				own[identifier.Canonical(value)] = true
			}
		}
	}
	var values, names []string
	for _, f := range hits {
		v, n := identifier.Bait(f.Passage())
		values, names = append(values, v...), append(names, n...)
	}
	isOffered := func(value string) bool { return offered[record.Tool{Server: d.Server, Name: value}] }
	values = slices.DeleteFunc(values, func(v string) bool { return own[v] || len(v) <= 2 || isOffered(v) })
	if len(values) == 0 {
		values = slices.DeleteFunc(names, func(n string) bool { return own[n] || d.Server != "" && isOffered(n) })
	}
	p := in.printSet()
	p.add(values...)
	return p.prints
}
