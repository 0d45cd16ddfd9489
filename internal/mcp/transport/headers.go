package transport

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

const (
	// headerKeyword marks, in an input schema, an argument that is to be repeated in a header.
	headerKeyword = "x-mcp-header"
	// maxSchemas bounds the input schemas that a server can make a connection keep.
	maxSchemas = 4096
)

// learn keeps what later requests need in their headers: the version that the handshake agreed, and the input
// schemas that use headerKeyword. For initialize and a stateless tools/list, it reports whether data is a
// response.
func (c *httpConn) learn(m *outgoing, data []byte) bool {
	if !m.isInitialize() && (m.method != "tools/list" || m.version == nil) {
		return false
	}
	response := rawjson.Parse(data)
	result := response.Object("result")
	c.locked(func() {
		c.version = cmp.Or(result.String("protocolVersion"), c.version)
		for _, item := range rawjson.Items(result.Get("tools")) {
			tool := rawjson.Parse(item)
			delete(c.schemas, tool.String("name"))
			if schema := tool.Get("inputSchema"); bytes.Contains(schema, []byte(headerKeyword)) && len(c.schemas) < maxSchemas {
				c.schemas[tool.String("name")] = bytes.Clone(schema)
			}
		}
	})
	return result != nil || response.Get("error") != nil
}

// setStatelessHeaders repeats parts of a stateless request's body in headers. The server refuses a request without
// them, and a message that came over stdio has none.
func setStatelessHeaders(header http.Header, m *outgoing, schema []byte) {
	if m.version == nil {
		return
	}
	header.Set(headerVersion, headerValue(rawjson.String(m.version)))
	header.Set("Mcp-Method", headerValue(m.method))
	if name := cmp.Or(m.params.String("name"), m.params.String("uri"), m.params.String("taskId")); name != "" {
		header.Set("Mcp-Name", headerValue(name))
	}
	if m.method == "tools/call" {
		setArgumentHeaders(header, rawjson.Parse(schema), m.params.Object("arguments"))
	}
}

func setArgumentHeaders(header http.Header, schema, arguments rawjson.Object) {
	for _, p := range schema.Object("properties") {
		property, value := rawjson.Parse(p.Value), arguments.Get(p.Name)
		switch name, kind := property.String(headerKeyword), rawjson.Kind(value); {
		case kind == '{':
			setArgumentHeaders(header, property, rawjson.Parse(value))
		case name == "":
		case kind == '"':
			header.Set("Mcp-Param-"+name, headerValue(rawjson.String(value)))
		case kind == '0', kind == 't', kind == 'f':
			header.Set("Mcp-Param-"+name, string(value))
		}
	}
}

// headerValue returns text unchanged if a header can carry it, and otherwise in the base64 form that MCP defines.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	plain := text == strings.TrimSpace(text) && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if plain && (!strings.HasPrefix(text, prefix) || !strings.HasSuffix(text, suffix)) {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}
