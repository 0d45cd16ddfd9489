// Package catalogue reads tool definitions, gives each a digest, keeps the
// approved ones in a lock, and explains how two versions differ. It uses no
// network: package discover asks live servers.
package catalogue

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Scheme starts every digest. It names the fields covered, the canonical form
// and the hash, and is not "sha256:" so that nobody else's digest passes for ours.
const Scheme = "tv1:"

// unseen are the fields that a client keeps from the model. Every other field
// counts, so that one added by a later protocol revision is not a hiding place.
var unseen = []string{"_meta", "icons"}

// object is a JSON object whose values are still as they were written.
type object = map[string]jsontext.Value

// Digest identifies what a model reads of one tool, given as a JSON object with
// MCP's field names. Key order, spacing and escapes do not matter. It fails on
// invalid UTF-8 and duplicate keys, which parsers read in different ways.
func Digest(definition []byte) (string, error) {
	text, err := Canonical(definition)
	if err != nil {
		return "", err
	}
	return sum(text), nil
}

// Canonical returns the bytes that Digest hashes: the RFC 8785 form of the
// fields that a model reads.
func Canonical(definition []byte) ([]byte, error) {
	if jsontext.Value(definition).Kind() != '{' {
		return nil, errors.New("a tool definition must be a JSON object")
	}
	var fields object
	if err := json.Unmarshal(definition, &fields); err != nil {
		return nil, JSONError(definition, err)
	}
	for _, name := range unseen {
		delete(fields, name)
	}
	// Some SDKs write null for what the server left out.
	maps.DeleteFunc(fields, isNull)
	visible := make(map[string]any, len(fields))
	for name, value := range fields {
		visible[name] = value
	}
	var annotations object
	if value, ok := fields["annotations"]; ok && json.Unmarshal(value, &annotations) == nil {
		maps.DeleteFunc(annotations, isNull)
		visible["annotations"] = annotations
	}
	return canonical(visible)
}

// IsDigest reports whether text has the form of a digest made by this package.
func IsDigest(text string) bool {
	digits, ok := strings.CutPrefix(text, Scheme)
	return ok && len(digits) == 2*sha256.Size && strings.Trim(digits, "0123456789abcdef") == ""
}

func isNull(_ string, value jsontext.Value) bool { return value.Kind() == 'n' }

func canonical(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	err = (*jsontext.Value)(&text).Canonicalize()
	return text, err
}

func sum(text []byte) string {
	hash := sha256.Sum256(text)
	return Scheme + hex.EncodeToString(hash[:])
}
