package proxy

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// headerKeyword marks the arguments that a schema wants repeated in headers.
const headerKeyword = "x-mcp-header"

// mirror sets the headers that repeat a stateless request's body. A client on
// standard streams sends none, and the server refuses a request without them.
func mirror(header http.Header, m *message, schema []byte) {
	if !m.stateless() {
		return
	}
	header.Set(headerVersion, headerValue(m.meta().String(metaVersion)))
	header.Set("Mcp-Method", headerValue(m.method))
	if name := cmp.Or(m.params.String("name"), m.params.String("uri"), m.params.String("taskId")); name != "" {
		header.Set("Mcp-Name", headerValue(name))
	}
	if m.method == methodCall {
		mirrorArguments(header, rawjson.Parse(schema), m.params.Object("arguments"))
	}
}

func mirrorArguments(header http.Header, schema, arguments rawjson.Object) {
	for _, p := range schema.Object("properties") {
		property, value := rawjson.Parse(p.Value), arguments.Get(p.Name)
		switch name, kind := property.String(headerKeyword), rawjson.Kind(value); {
		case kind == '{':
			mirrorArguments(header, property, rawjson.Parse(value))
		case name == "":
		case kind == '"':
			header.Set("Mcp-Param-"+name, headerValue(rawjson.String(value)))
		case kind == '0', kind == 't', kind == 'f':
			header.Set("Mcp-Param-"+name, string(value))
		}
	}
}

// headerValue wraps text that a header cannot carry as it is.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	plain := text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if plain && (!strings.HasPrefix(text, prefix) || !strings.HasSuffix(text, suffix)) {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}
