package testenv

import "strings"

// ShellServer returns a script that is an MCP server on standard input and output,
// whatever its arguments. It answers tools/list and tools/call with the given results.
func ShellServer(list, call string) string {
	const greeting = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"shell","version":"1"}}`
	answer := func(member, value string) string {
		return `printf '{"jsonrpc":"2.0","id":%s,"` + member + `":%s}\n' "$id" '` + strings.ReplaceAll(value, "'", `'\''`) + `';;`
	}
	return `while read -r line; do
id=$(printf %s "$line" | grep -oE '"id":("[^"]*"|[0-9]+)' | head -n 1 | cut -c 6-)
[ -n "$id" ] && case $line in
*'"initialize"'*) ` + answer("result", greeting) + `
*'"tools/list"'*) ` + answer("result", list) + `
*'"tools/call"'*) ` + answer("result", call) + `
*) ` + answer("error", `{"code":-32601,"message":"no such method"}`) + `
esac
done`
}
