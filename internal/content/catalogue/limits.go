package catalogue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Limits on a catalogue. One that exceeds any of them is rejected and not truncated, because a truncated catalogue
// is one that nobody wrote or approved.
const (
	// MaxBytes bounds all the pages of a catalogue together.
	MaxBytes = 16 << 20
	// MaxTools bounds the tools of one server.
	MaxTools = 5000
	// MaxNameBytes bounds a tool's name.
	MaxNameBytes = 256
	// MaxTextBytes bounds a description, and any other string that a model reads.
	MaxTextBytes = 64 << 10
	// MaxDepth bounds the nesting of objects and arrays in a definition.
	MaxDepth = 64
	// MaxProperties bounds the keys of one object in a definition.
	MaxProperties = 2000
)

// ErrTooLarge is the error for a catalogue of more than MaxBytes.
var ErrTooLarge = fmt.Errorf("the catalogue is larger than the limit of %d MiB", MaxBytes>>20)

// checkLimits checks a definition against MaxDepth, MaxProperties and MaxTextBytes without building it in memory.
func checkLimits(definition []byte) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(definition))
	for {
		start := decoder.InputOffset()
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return JSONError(definition, err)
		}
		depth := decoder.StackDepth()
		kind, tokens := decoder.StackIndex(depth)
		switch {
		case depth > MaxDepth:
			return fmt.Errorf("it is nested deeper than the limit of %d levels", MaxDepth)
		case kind == '{' && tokens > 2*MaxProperties:
			return fmt.Errorf("an object in it has more than the limit of %d properties", MaxProperties)
		case decoder.InputOffset()-start > MaxTextBytes && len(token.String()) > MaxTextBytes && isSeen(decoder.StackPointer()):
			return fmt.Errorf("%s is longer than the limit of %d KiB", place(decoder.StackPointer()), MaxTextBytes>>10)
		}
	}
}

// isSeen reports whether a model reads the value. An icon may be a long data URL.
func isSeen(pointer jsontext.Pointer) bool {
	return !slices.ContainsFunc(unseen, func(name string) bool {
		return jsontext.Pointer("/" + name).Contains(pointer)
	})
}
