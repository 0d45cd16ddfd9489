// Package discover reads clients' lists of MCP servers, and asks a live server for its catalogue (its tools and instructions) in any
// protocol revision. It keeps the server's own JSON, because an SDK's types would drop the fields that they do not know, and a digest
// must cover those too.
package discover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

// DefaultTimeout is the time limit for listing a server's tools. It leaves npx or uvx time to install the server.
const DefaultTimeout = time.Minute

const (
	// lastHandshake is the last revision that starts with initialize. A server may answer with an older one, which lists tools the same
	// way.
	lastHandshake = "2025-11-25"
	// statelessRevision is the first revision that has no handshake.
	statelessRevision = "2026-07-28"
)

var clientInfo = object{"name": "toolvigil", "version": "1"}

// Target says how to reach a server: by Command or by URL.
type Target struct {
	// Name is the operator's name for the server.
	Name string

	Command []string
	// Env is the command's whole environment, except for PATH, HOME and the few
	// other variables in inherited.
	Env map[string]string
	Dir string

	URL     string
	Headers map[string]string

	// written holds Command and URL as a client's file has them, with variables
	// not yet replaced by their values.
	written *catalogue.Origin
}

// List returns the server's whole catalogue, within the time limit. A command
// and whatever it started have ended by the time that List returns.
func List(ctx context.Context, target Target, timeout time.Duration) (*catalogue.List, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c, err := connect(ctx, target)
	if err != nil {
		return nil, err
	}
	list, err := c.list()
	if errors.Is(err, errBadRequest) && c.revision != "" && c.revision < statelessRevision {
		// A server of the Go SDK that has only the stateless revision accepts the
		// handshake, and then refuses every request that follows.
		c.revision = statelessRevision
		if again, statelessErr := c.list(); statelessErr == nil {
			list, err = again, nil
		}
	}
	stopped := context.Cause(ctx)
	cancel()
	c.close()
	if err == nil {
		return list, nil
	}
	if errors.Is(stopped, context.DeadlineExceeded) {
		err = fmt.Errorf("no catalogue within the time limit of %s", timeout)
	} else if stopped != nil {
		return nil, stopped
	}
	if output := c.output.String(); output != "" {
		err = fmt.Errorf("%w; its last output was: %s", err, target.Quote(output))
	}
	return nil, errors.New(target.mask(err.Error()))
}

func (c *client) list() (*catalogue.List, error) {
	list := &catalogue.List{Instructions: new("")}
	initResult, err := c.initialize()
	if err != nil {
		return nil, err
	}
	if err := list.Add(asResponse(initResult)); err != nil {
		return nil, err
	}
	list.Tools = nil // Only tools/list says which tools there are.
	seen := map[string]bool{}
	for request := (object{}); ; request = (object{"cursor": list.Cursor}) {
		page, err := c.call("tools/list", request)
		if e, ok := errors.AsType[*rpcError](err); ok && e.Code == methodNotFound && len(seen) == 0 {
			return list, nil // The server has only resources or prompts.
		} else if err != nil {
			return nil, err
		}
		var shape struct {
			Tools jsontext.Value `json:"tools"`
		}
		if json.Unmarshal(page, &shape) == nil && shape.Tools == nil {
			return nil, errors.New(`tools/list: the result has no "tools"`)
		}
		if err := list.Add(asResponse(page)); err != nil {
			return nil, err
		}
		switch {
		case list.Cursor == "":
			return list, nil
		case seen[list.Cursor] || len(seen) == catalogue.MaxTools:
			return nil, errors.New("tools/list: the pages never end")
		}
		seen[list.Cursor] = true
	}
}

// asResponse wraps a result as a JSON-RPC response, so that catalogue.List.Add cannot mistake a result with a "name" key for a tool.
func asResponse(result jsontext.Value) []byte { return fmt.Appendf(nil, `{"result":%s}`, result) }

// initialize returns the result of the handshake, or of server/discover if the server is stateless. It tries the handshake first,
// because many older servers exit on any other first request, whereas a stateless one just answers with an error.
func (c *client) initialize() (jsontext.Value, error) {
	if c.revision == statelessRevision {
		return c.call("server/discover", object{})
	}
	initResult, err := c.call("initialize", object{"protocolVersion": lastHandshake, "capabilities": object{}, "clientInfo": clientInfo})
	if _, refused := errors.AsType[*rpcError](err); refused || errors.Is(err, errBadRequest) {
		c.revision = statelessRevision
		if initResult, statelessErr := c.call("server/discover", object{}); statelessErr == nil {
			return initResult, nil
		}
	}
	if err != nil {
		return nil, err
	}
	var chosen struct {
		Revision string `json:"protocolVersion"`
	}
	if json.Unmarshal(initResult, &chosen) != nil || chosen.Revision == "" {
		return nil, errors.New("initialize: the result names no protocol version")
	}
	c.revision = chosen.Revision
	c.send(object{"method": "notifications/initialized"})
	return initResult, nil
}

func (c *client) call(method string, params object) (jsontext.Value, error) {
	if c.revision >= statelessRevision {
		const ns = "io.modelcontextprotocol/"
		params["_meta"] = object{ns + "protocolVersion": c.revision, ns + "clientInfo": clientInfo, ns + "clientCapabilities": object{}}
	}
	c.send(object{"id": c.lastID.Add(1), "method": method, "params": params})
	result, err := c.awaitResult()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", method, err)
	}
	return result, nil
}
