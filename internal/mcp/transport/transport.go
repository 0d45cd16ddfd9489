// Package transport carries JSON-RPC messages to and from an MCP server, byte for byte, over stdio, Streamable HTTP
// or the older HTTP with SSE. The guard's proxy and the commands that list tools both use it.
//
// The MCP SDK's transports cannot do this job. They decode and re-encode each message, which drops unknown members and
// rounds large ids; they close the connection at the first line that is not JSON-RPC, such as a server's banner; and
// they read a JSON response of any size.
package transport

import (
	"bufio"
	"errors"
	"fmt"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
)

// A Conn is a connection to one server.
type Conn interface {
	// Send writes one message. One goroutine at a time may call it. Failures are reported to the Handler.
	Send(message []byte)
	// Close ends the session or the process, and returns once it has ended.
	Close()
}

// A Handler is told what happens on a connection, possibly by several goroutines at once.
type Handler interface {
	// Receive takes one line, event or response body, which it may keep and which need not be JSON-RPC. Nothing more is
	// read from the same stream until it returns.
	Receive(data []byte)
	// Waiting reports whether the request with this id is still unanswered.
	Waiting(id []byte) bool
	// Fail says that no response to this request will follow. It is to be ignored if one has already come.
	Fail(id []byte, err error)
	// Disconnect says that nothing more will come from the server.
	Disconnect(err error)
}

// A SizeError is the refusal of a message that has more than this many bytes.
type SizeError int

func (e SizeError) Error() string {
	return fmt.Sprintf("a message is larger than the limit of %d MiB", int(e)>>20)
}

// sizeError returns err, or a SizeError if err means that a scanner reached its limit.
func sizeError(err error, maxBytes int) error {
	if errors.Is(err, bufio.ErrTooLong) {
		return SizeError(maxBytes)
	}
	return err
}

// IDKey returns a map key for a JSON-RPC id. It is the same however a string is escaped, and differs for 1 and "1".
func IDKey(id []byte) string {
	if rawjson.Kind(id) == '"' {
		return `"` + rawjson.String(id)
	}
	return string(id)
}
