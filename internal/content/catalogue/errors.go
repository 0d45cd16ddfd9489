package catalogue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

// maxQuotedBytes bounds untrusted text inside a message.
const maxQuotedBytes = 120

// shown shortens untrusted text and spells out its invisible characters, for a one-line message.
func shown(text string) string {
	return safetext.Bound(safetext.Visible(text), maxQuotedBytes)
}

// JSONError restates an error of the JSON library with a line number, and
// without Go's type names.
func JSONError(data []byte, err error) error {
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		switch {
		case errors.Is(err, jsontext.ErrDuplicateName):
			return atOffset(data, e.ByteOffset, `duplicate key "%s": clients would disagree on which one counts`, shown(e.JSONPointer.LastToken()))
		case errors.Is(err, io.ErrUnexpectedEOF):
			return atOffset(data, e.ByteOffset, "the JSON ends too soon: was it cut short?")
		}
		return atOffset(data, e.ByteOffset, "not valid JSON: %s", shown(fmt.Sprint(e.Err)))
	}
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		if errors.Is(err, json.ErrUnknownName) {
			return atOffset(data, e.ByteOffset, `unknown key "%s"`, shown(e.JSONPointer.LastToken()))
		}
		return atOffset(data, e.ByteOffset, "%s holds the wrong kind of value", place(e.JSONPointer))
	}
	return err
}

// place spells a JSON pointer as a path with dots.
func place(pointer jsontext.Pointer) string {
	if pointer == "" {
		return "the file"
	}
	return shown(strings.ReplaceAll(string(pointer[1:]), "/", "."))
}

// atOffset starts a message with its line, unless the text has only one.
func atOffset(data []byte, offset int64, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if !bytes.Contains(bytes.TrimSpace(data), []byte("\n")) {
		return err
	}
	line := 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n"))
	return fmt.Errorf("line %d: %w", line, err)
}
