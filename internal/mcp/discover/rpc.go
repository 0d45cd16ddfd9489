package discover

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

// transport carries one request at a time.
type transport interface {
	// exchange sends a request and waits for its answer. A notification has none.
	exchange(context.Context, request) (message, error)
	// close ends the connection, and returns anything that may explain a failure.
	close() (lastWords string)
}

type params = map[string]any

// request is a notification if its ID is zero.
type request struct {
	ID     int
	Method string
	Params params

	revision string
}

func (r request) encode() []byte {
	fields := params{"method": r.Method}
	if r.ID != 0 {
		fields["id"], fields["params"] = r.ID, r.Params
	}
	return encode(fields)
}

func encode(fields params) []byte {
	fields["jsonrpc"] = "2.0"
	text, _ := json.Marshal(fields, jsontext.AllowInvalidUTF8(true)) // The values are plain.
	return append(text, '\n')
}

// message is anything that a server sends.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Result jsontext.Value `json:"result"`
	Error  *rpcError      `json:"error"`
}

const methodNotFound = -32601

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// maxQuotedBytes bounds a server's own words in an error.
const maxQuotedBytes = 400

func (e *rpcError) Error() string {
	return fmt.Sprintf("the server answered with error %d: %s", e.Code, safetext.Bound(safetext.Visible(e.Message), maxQuotedBytes))
}

// decode reads a message or a batch. It is lenient so that a faulty catalogue
// reaches package catalogue, and is refused there rather than waited for.
func decode(data []byte) (batch []message, ok bool) {
	lenient := json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if jsontext.Value(data).Kind() == '[' {
		err := json.Unmarshal(data, &batch, lenient)
		return batch, err == nil
	}
	batch = make([]message, 1)
	return batch, json.Unmarshal(data, &batch[0], lenient) == nil
}

var errNoAnswer = errors.New("the server hung up without an answer")

// await reads until a request's answer comes. A server may first want an answer
// of its own, which goes to reply. What is not JSON-RPC goes to stray.
func await(r request, incoming iter.Seq2[[]byte, error], reply, stray func([]byte)) (message, error) {
	for data, err := range incoming {
		if err != nil {
			return message{}, err
		}
		batch, ok := decode(data)
		if !ok {
			stray(data)
			continue
		}
		for _, m := range batch {
			switch anonymous := m.ID == nil || m.ID.Kind() == 'n'; {
			case m.Method == "" && strings.Trim(string(m.ID), `"`) == strconv.Itoa(r.ID), m.Error != nil && anonymous:
				if !jsontext.Value(data).IsValid() {
					return m, errors.New("the answer has duplicate keys or invalid UTF-8, which clients read in different ways")
				}
				return m, nil
			case m.Method == "ping" && !anonymous:
				reply(encode(params{"id": m.ID, "result": params{}}))
			case m.Method != "" && !anonymous:
				reply(encode(params{"id": m.ID, "error": rpcError{methodNotFound, "this client only lists tools"}}))
			}
		}
	}
	return message{}, errNoAnswer
}
