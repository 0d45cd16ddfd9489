package toolcmd

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/scan"
)

// object is an object in a SARIF 2.1.0 log.
type object = map[string]any

func toolsSARIF(verdicts []*verdict) object {
	var results []object
	for _, v := range verdicts {
		for _, findings := range [][]finding{v.Findings, v.Suppressed} {
			for _, f := range findings {
				f.File, f.Line = v.File, v.line()
				results = append(results, sarifResult(f, v.tool().String()))
			}
		}
	}
	return sarifLog(results)
}

func textSARIF(findings []finding) object {
	var results []object
	for _, f := range findings {
		results = append(results, sarifResult(f, ""))
	}
	return sarifLog(results)
}

func sarifLog(results []object) object {
	var rules []object
	for _, rule := range append(scan.Rules(), scan.Rule{ID: refusedRule, Description: "The input could not be scanned.", Flags: true}) {
		rules = append(rules, object{
			"id":                   rule.ID,
			"shortDescription":     object{"text": rule.Description},
			"defaultConfiguration": object{"level": sarifLevel(rule.Flags)},
		})
	}
	return object{
		"$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
		"version": "2.1.0",
		"runs":    []object{{"tool": object{"driver": object{"name": "Toolvigil", "rules": rules}}, "results": results}},
	}
}

func sarifLevel(flags bool) string {
	if flags {
		return "error"
	}
	return "note"
}

// sarifPlain escapes what SARIF would read in a message as a link or a placeholder.
var sarifPlain = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}")

func sarifResult(f finding, tool string) object {
	subject := safetext.Visible(strings.TrimSpace(tool + " " + f.Path))
	location := object{"logicalLocations": []object{{"fullyQualifiedName": subject}}}
	if f.File != "" && f.File != stdinName {
		location["physicalLocation"] = object{"artifactLocation": object{"uri": sarifURI(f.File)}, "region": object{"startLine": max(1, f.Line)}}
	}
	message := subject + ": " + f.Message
	if f.Excerpt != "" {
		message += ` Found: "` + f.Excerpt + `"`
	}
	result := object{
		"ruleId":    f.Rule,
		"level":     sarifLevel(f.Flags),
		"message":   object{"text": sarifPlain.Replace(safetext.Visible(message))},
		"locations": []object{location},
		// The fingerprint leaves out the line, so that a finding keeps its identity when its tool moves within the file.
		"partialFingerprints": object{"finding/v1": fmt.Sprintf("%x", sha256.Sum256([]byte(f.Rule+"\n"+message)))},
	}
	if f.Reason != "" {
		result["suppressions"] = []object{{"kind": "external", "justification": f.Reason}}
	}
	return result
}

// sarifURI returns a path's URI, relative to the current folder if possible, which is how code hosts find a file.
func sarifURI(path string) string {
	if dir, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsLocal(relative) {
			path = relative
		}
	}
	u := url.URL{Path: filepath.ToSlash(filepath.Clean(path))}
	if filepath.IsAbs(path) {
		u.Scheme = "file"
	}
	return u.String()
}
