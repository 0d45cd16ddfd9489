package discover

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/base/subprocess"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/mcp/transport"
)

const (
	// tailBytes is how much is kept of a server's output that is not JSON-RPC, and maxQuotedBytes how much of it an error quotes.
	tailBytes, maxQuotedBytes = 16 << 10, 400
	methodNotFound            = -32601
)

// errBadRequest stands for the HTTP statuses with which a server refuses a request of a revision that it does not speak.
var errBadRequest = errors.New("the server did not accept the request")

// A client makes one request at a time to one server. It is the transport.Handler of its connection.
type client struct {
	ctx  context.Context
	conn transport.Conn
	// close ends the connection, and may be called more than once.
	close func()
	// incoming passes what happens on the connection to the request that is waiting.
	incoming chan delivery
	lastID   atomic.Int64
	// revision is the protocol version in use, once it is known.
	revision string
	// output keeps the end of a command's logs, to explain a failure.
	output subprocess.Tail
	isHTTP bool
}

// A delivery is either data from the server, or an error. An error with an id concerns only that request.
type delivery struct {
	data, id []byte
	err      error
}

// connect returns a client whose connection closes when the context ends.
func connect(ctx context.Context, target Target) (c *client, err error) {
	c = &client{ctx: ctx, incoming: make(chan delivery), output: subprocess.Tail{Limit: tailBytes}, isHTTP: len(target.Command) == 0}
	if c.isHTTP {
		options := transport.HTTPOptions{Headers: target.Headers, MaxBytes: catalogue.MaxBytes, SendTimeout: DefaultTimeout}
		if c.conn, err = transport.NewHTTP(target.URL, c, options); err != nil {
			return nil, err
		}
	} else if c.conn, err = transport.Start(target.Cmd(&c.output), c, catalogue.MaxBytes); err != nil {
		return nil, fmt.Errorf("cannot start the server: %w", err)
	}
	c.close = sync.OnceFunc(c.conn.Close)
	context.AfterFunc(ctx, c.close)
	return c, nil
}

func (c *client) Receive(data []byte)  { c.deliver(delivery{data: data}) }
func (c *client) Disconnect(err error) { c.deliver(delivery{err: err}) }

func (c *client) Fail(id []byte, err error) { c.deliver(delivery{id: id, err: err}) }

// Waiting compares ids loosely, because some servers answer the id 1 with "1".
func (c *client) Waiting(id []byte) bool {
	return strings.Trim(string(id), `"`) == strconv.FormatInt(c.lastID.Load(), 10)
}

func (c *client) deliver(d delivery) {
	select {
	case c.incoming <- d:
	case <-c.ctx.Done():
	}
}

// object is a JSON object that is to be sent.
type object = map[string]any

func (c *client) send(fields object) {
	fields["jsonrpc"] = "2.0"
	text, _ := json.Marshal(fields, jsontext.AllowInvalidUTF8(true)) // Strings, numbers and maps of them always encode.
	c.conn.Send(text)
}

// message is anything that a server sends.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Result jsontext.Value `json:"result"`
	Error  *rpcError      `json:"error"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *rpcError) Error() string {
	return fmt.Sprintf("the server answered with error %d: %s", e.Code, safetext.Bound(safetext.Visible(e.Message), maxQuotedBytes))
}

// decode reads a message or a batch. It accepts duplicate keys and invalid UTF-8, so that a response that has them is
// recognised and refused at once, instead of being waited for.
func decode(data []byte) (batch []message, ok bool) {
	if rawjson.Kind(data) != '[' {
		data = rawjson.Array(data)
	}
	err := json.Unmarshal(data, &batch, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return batch, err == nil
}

// awaitResult returns the result of the last request. Meanwhile it answers the server's own requests, for which the server may wait.
func (c *client) awaitResult() (jsontext.Value, error) {
	for sawOtherText := false; ; {
		var d delivery
		select {
		case d = <-c.incoming:
		case <-c.ctx.Done():
			return nil, c.ctx.Err()
		}
		if d.err != nil && (d.id == nil || c.Waiting(d.id)) {
			return nil, explain(d.err, sawOtherText)
		} else if d.err != nil {
			continue // It concerns a request that has been answered.
		}
		batch, ok := decode(d.data)
		if !ok {
			if sawOtherText = true; !c.isHTTP {
				fmt.Fprintf(&c.output, "%s\n", d.data)
			}
			continue
		}
		for _, m := range batch {
			switch hasID := m.ID != nil && m.ID.Kind() != 'n'; {
			case m.Method == "ping" && hasID:
				c.send(object{"id": m.ID, "result": object{}})
			case m.Method != "" && hasID:
				c.send(object{"id": m.ID, "error": rpcError{methodNotFound, "this client only lists tools"}})
			case !c.Waiting(m.ID) && (hasID || m.Error == nil):
				// This is a notification, or the response to another request.
			case !jsontext.Value(d.data).IsValid():
				return nil, errors.New("the answer has duplicate keys or invalid UTF-8, which clients read in different ways")
			case m.Error != nil:
				return nil, m.Error
			case m.Result.Kind() != '{':
				return nil, errors.New("the answer has no result")
			default:
				return m.Result, nil
			}
		}
	}
}

// explain rewords a transport error for the user of a command. sawOtherText says whether the server has sent text
// that is not JSON-RPC.
func explain(err error, sawOtherText bool) error {
	if exit, ok := errors.AsType[transport.ExitError](err); ok && exit.State != nil {
		return fmt.Errorf("the server ended without an answer (%s)", exit.State)
	} else if _, ok := errors.AsType[transport.SizeError](err); ok {
		return catalogue.ErrTooLarge
	}
	failure, isStatus := errors.AsType[*transport.StatusError](err)
	switch {
	case isStatus && (failure.Code >= http.StatusMultipleChoices || failure.RPCError != nil):
		return explainStatus(failure)
	case !isStatus && !errors.Is(err, transport.ErrNoResponse):
		return err
	case sawOtherText:
		return errors.New("the answer is not JSON-RPC: is this the server's MCP endpoint?")
	}
	return errors.New("the server hung up without an answer")
}

func explainStatus(failure *transport.StatusError) error {
	status, code := fmt.Sprintf("HTTP %d %s", failure.Code, http.StatusText(failure.Code)), failure.Code
	var answer *rpcError
	hasAnswer := json.Unmarshal(failure.RPCError.Get("error"), &answer) == nil
	badRequest := code == http.StatusBadRequest || code == http.StatusNotFound || code == http.StatusMethodNotAllowed
	switch {
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return fmt.Errorf("%s: give the server's credentials as a header", status)
	case badRequest && hasAnswer:
		return fmt.Errorf("%w (%s): %w", errBadRequest, status, answer)
	case badRequest:
		return fmt.Errorf("%w (%s): is this its MCP endpoint?", errBadRequest, status)
	case code < http.StatusMultipleChoices && hasAnswer:
		return answer
	case code >= http.StatusMultipleChoices && code < http.StatusBadRequest:
		return fmt.Errorf("%s: a redirect to another origin is not followed, so give the final URL", status)
	}
	return errors.New(status)
}
