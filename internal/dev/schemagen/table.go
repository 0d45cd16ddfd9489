package main

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/policy"
)

// markdown keeps a wildcard from being read as emphasis, and a bar as the end of a cell.
var markdown = strings.NewReplacer("*", `\*`, "|", `\|`, "<", "&lt;")

// kindNames says in the manual's words what a key holds.
var kindNames = map[reflect.Kind]string{
	reflect.String: "text", reflect.Bool: "true or false", reflect.Uint32: "whole number", reflect.Float64: "number",
	reflect.Struct: "keys", reflect.Slice: "list", reflect.Map: "map by name",
}

// referenceTable lists every key under a type, with its path.
func referenceTable(t reflect.Type) []byte {
	table := bytes.NewBufferString("\n| Key | Holds | Meaning |\n|---|---|---|\n")
	writeRows(table, "", t)
	table.WriteString("\n")
	return table.Bytes()
}

func writeRows(table *bytes.Buffer, path string, t reflect.Type) {
	switch t.Kind() {
	case reflect.Pointer:
		writeRows(table, path, t.Elem())
	case reflect.Slice:
		writeRows(table, path+"[]", t.Elem())
	case reflect.Map:
		writeRows(table, path+".NAME", t.Elem())
	case reflect.Struct:
		for k := range keysOf(t) {
			name, holds := strings.TrimPrefix(path+"."+k.name, "."), typeName(k.Type)
			// Detector settings are allowed in several places, and listed once.
			repeated := path != "" && k.Type == reflect.TypeFor[policy.Detectors]()
			if repeated {
				holds = "as `detectors`"
			} else if k.required {
				holds += ", required"
			}
			fmt.Fprintf(table, "| `%s` | %s | %s |\n", name, holds, markdown.Replace(k.doc))
			if !repeated {
				writeRows(table, name, k.Type)
			}
		}
	default:
	}
}

func typeName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == reflect.TypeFor[time.Duration]() {
		return "duration"
	}
	return kindNames[t.Kind()]
}
