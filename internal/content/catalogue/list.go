package catalogue

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolvigil/toolvigil/internal/base/sse"
)

// List is the catalogue of one server. The zero value is empty and ready for Add.
type List struct {
	// Tools are in the server's order. Two may share a name.
	Tools []Tool
	// Instructions is nil if the server's initialize result was not seen.
	Instructions *string
	Identity     Identity
	// Cursor is the last page's nextCursor. If it is set, pages are missing.
	Cursor string

	listed bool // whether any page was seen, even an empty one
	size   int
}

// Identity is what a server says that it is. Nothing checks the claim.
type Identity struct {
	Name    string `json:"name,omitempty" doc:"The name that the server gave."`
	Version string `json:"version,omitempty" doc:"The version that the server gave."`
}

// Tool is a definition that ParseTool has validated.
type Tool struct {
	Name, Digest string
	// Definition is the text as the server wrote it.
	Definition jsontext.Value
}

// eventStreamStart matches the first field of a stream of server-sent events.
var eventStreamStart = regexp.MustCompile(`^\s*(event|data|id|retry|):`)

// Parse reads a catalogue as people save one: a tools/list result, its JSON-RPC
// response, an array of tools or one tool; several pages, in an array or one
// after another; or a server's whole output, on stdio or as an event stream.
func Parse(data []byte) (*List, error) {
	if len(data) > MaxBytes {
		return nil, ErrTooLarge
	}
	if eventStreamStart.Match(data) {
		var joined []byte
		for event, err := range new(sse.Stream).Events(bytes.NewReader(data), MaxBytes) {
			if err != nil {
				return nil, err
			}
			joined = append(append(joined, event.Data...), '\n')
		}
		data = joined
	}
	list := &List{}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data))
	for {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, JSONError(data, err)
		}
		if err := list.Add(value); err != nil {
			return nil, err
		}
	}
	if !list.listed {
		return nil, errNoList
	}
	return list, nil
}

var errNoList = errors.New(`no tool list found: expected a tools/list result, such as {"tools": [...]}`)

// Add reads one JSON value of those that Parse accepts, such as the next page.
// After an error the list must be thrown away.
func (l *List) Add(value []byte) error {
	if l.size += len(value); l.size > MaxBytes {
		return ErrTooLarge
	}
	if jsontext.Value(value).Kind() != '[' {
		return l.addObject(value)
	}
	l.listed = l.listed || len(bytes.Trim(value, "[] \t\r\n")) == 0
	return eachItem(value, l.addObject)
}

// eachItem does not decode the array first, so that a limit stops it early.
func eachItem(array []byte, visit func([]byte) error) error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(array))
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() != ']' {
		var item jsontext.Value
		if item, err = decoder.ReadValue(); err == nil {
			if err := visit(item); err != nil {
				return err
			}
		}
	}
	return JSONError(array, err)
}

// message holds the keys that tell one kind of saved object from another.
type message struct {
	Name         jsontext.Value `json:"name"`
	InputSchema  jsontext.Value `json:"inputSchema"`
	Tools        jsontext.Value `json:"tools"`
	NextCursor   string         `json:"nextCursor"`
	RPC          jsontext.Value `json:"jsonrpc"`
	Result       jsontext.Value `json:"result"`
	Error        jsontext.Value `json:"error"`
	Capabilities jsontext.Value `json:"capabilities"`
	Instructions *string        `json:"instructions"`
	ServerInfo   Identity       `json:"serverInfo"`
	Meta         struct {
		ServerInfo Identity `json:"io.modelcontextprotocol/serverInfo"`
	} `json:"_meta"`
}

func (l *List) addObject(value []byte) error {
	m, err := readMessage(value)
	switch {
	case err != nil:
		return err
	// Test for a tool first, so that one with a "tools" member is not mistaken for an empty page.
	case m.Name != nil && (m.InputSchema != nil || m.Tools == nil):
		return l.addTool(value)
	case m.Result.Kind() == '{':
		if m, err = readMessage(m.Result); err != nil {
			return err
		}
	case m.Error != nil && m.Tools == nil:
		return fmt.Errorf("it holds an error instead of tools: %s", shown(string(m.Error)))
	case m.RPC == nil && m.Tools == nil && m.Capabilities == nil:
		if l.listed {
			return l.addTool(value)
		}
		return errNoList
	}
	return l.addResult(m)
}

func readMessage(value []byte) (m message, err error) {
	if jsontext.Value(value).Kind() != '{' {
		return m, errNoList
	}
	if err := json.Unmarshal(value, &m); err != nil {
		if e, ok := errors.AsType[*json.SemanticError](err); ok {
			return m, fmt.Errorf("%s holds the wrong kind of value", place(e.JSONPointer))
		}
		return m, JSONError(value, err)
	}
	return m, nil
}

// addResult adds the identity, instructions and tools of an initialize or tools/list result, and ignores other
// messages.
func (l *List) addResult(m message) error {
	for _, identity := range []Identity{m.ServerInfo, m.Meta.ServerInfo} {
		if identity.Name != "" {
			l.Identity = identity
		}
	}
	switch {
	case m.Instructions != nil && len(*m.Instructions) > MaxTextBytes:
		return fmt.Errorf("the server's instructions are longer than the limit of %d KiB", MaxTextBytes>>10)
	case m.Instructions != nil:
		l.Instructions = m.Instructions
	case m.Capabilities != nil && l.Instructions == nil:
		l.Instructions = new("")
	}
	if m.Tools == nil {
		return nil
	}
	l.listed, l.Cursor = true, m.NextCursor
	switch m.Tools.Kind() {
	case 'n':
		return nil
	case '[':
		return eachItem(m.Tools, l.addTool)
	}
	return errors.New(`"tools" must be an array`)
}

func (l *List) addTool(definition []byte) error {
	if len(l.Tools) == MaxTools {
		return fmt.Errorf("the catalogue has more than the limit of %d tools", MaxTools)
	}
	tool, err := ParseTool(definition)
	if err != nil {
		return fmt.Errorf("tool %d: %w", len(l.Tools)+1, err)
	}
	l.listed, l.Tools = true, append(l.Tools, tool)
	return nil
}

// ParseTool checks one definition against MaxNameBytes, MaxTextBytes, MaxDepth and MaxProperties, and copies it.
func ParseTool(definition []byte) (Tool, error) {
	if err := checkLimits(definition); err != nil {
		return Tool{}, err
	}
	digest, err := Digest(definition)
	if err != nil {
		return Tool{}, err
	}
	var head struct {
		Name string `json:"name"`
	}
	if json.Unmarshal(definition, &head) != nil || head.Name == "" {
		return Tool{}, errors.New(`it has no "name", or one that is not text`)
	}
	if len(head.Name) > MaxNameBytes {
		return Tool{}, fmt.Errorf("its name is longer than the limit of %d bytes", MaxNameBytes)
	}
	return Tool{Name: head.Name, Digest: digest, Definition: bytes.Clone(definition)}, nil
}
