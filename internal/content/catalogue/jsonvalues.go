package catalogue

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

// The functions in this file work on decoded JSON, in which nil is a value
// that is null or absent.

func equal(a, b any) bool { return reflect.DeepEqual(a, b) }

func orElse(value, fallback any) any {
	if value == nil {
		return fallback
	}
	return value
}

// members takes an absent object as empty.
func members(value any) (map[string]any, bool) {
	fields, ok := value.(map[string]any)
	return fields, ok || value == nil
}

// items takes an absent array as empty, and any other value as an array of one.
func items(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

// without returns the items of a that b lacks, in linear time.
func without(a, b []any) []any {
	held := make(map[string]bool, len(b))
	for _, item := range b {
		held[spelled(item)] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(item any) bool { return held[spelled(item)] })
}

func spelled(value any) string {
	text, _ := json.Marshal(value, json.Deterministic(true)) // What was decoded can be encoded.
	return safetext.Visible(string(text))
}

// brief formats a value as shortened JSON, for a summary.
func brief(value any) string {
	if value == nil {
		return "unset"
	}
	return shown(spelled(value))
}

// unshown returns a value's full JSON if brief would truncate it or it contains a space, and otherwise nil. A
// reviewer must be shown all the text that a model will read.
func unshown(value any) []string {
	if text := spelled(value); len(text) > maxQuotedBytes || strings.Contains(text, " ") {
		return []string{text}
	}
	return nil
}

// eachText visits every key and string under a value, in a fixed order.
func eachText(path string, value any, visit func(path, text string)) {
	switch v := value.(type) {
	case string:
		visit(path, v)
	case []any:
		for i, item := range v {
			eachText(fmt.Sprintf("%s[%d]", path, i), item, visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			visit(child(path, key), key)
			eachText(child(path, key), v[key], visit)
		}
	}
}

// child appends key to a dotted path. A long key is shortened, since every path beneath it repeats it.
func child(path, key string) string {
	key = safetext.Bound(key, maxQuotedBytes)
	if path == "" {
		return key
	}
	return path + "." + key
}

// proseLines lists the sentences in a value that is wholly new.
func proseLines(path string, value any) []string {
	var lines []string
	eachText(path, value, func(path, text string) {
		if strings.ContainsFunc(text, isBlank) || len(text) > maxQuotedBytes {
			lines = append(lines, strings.TrimPrefix(safetext.Visible(path)+": ", ": ")+oneLine(text))
		}
	})
	return lines
}

func isProseKey(path string) bool {
	return slices.Contains([]string{"description", "title", "$comment"}, lastKey(path))
}

func lastKey(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }
