package otlpfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
)

// A role is what a key means at one of a request's outer levels.
type role uint8

const (
	roleTraces role = iota + 1
	roleLogs
	roleOtherSignal
	roleWrapper
	roleResource
	roleScopes
	roleScope
	roleRecords
)

// roles is keyed in lower case without underscores, which covers protobuf's
// JSON in both of its spellings.
var roles = map[string]role{
	"resourcespans": roleTraces, "resourcelogs": roleLogs,
	"resourcemetrics": roleOtherSignal, "resourceprofiles": roleOtherSignal,
	// Tempo's and Jaeger's query APIs answer with OTLP under these.
	"batches": roleTraces, "trace": roleWrapper, "result": roleWrapper,

	"resource": roleResource, "scopespans": roleScopes, "scopelogs": roleScopes,
	"scope": roleScope, "spans": roleRecords, "logrecords": roleRecords,
	// OTLP had these names before version 0.15.
	"instrumentationlibraryspans": roleScopes, "instrumentationlibrarylogs": roleScopes,
	"instrumentationlibrary": roleScope,
}

func plainKey(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

// A piece is a JSON value as it stands in the file.
type piece struct {
	raw  []byte
	line int
}

// A group is records that share a resource and a scope.
type group struct {
	signal          *signal
	resource, scope piece
	records         []piece
	bytes           int
}

type jsonReader struct {
	scanner
	batch *batcher
}

// readJSON reads any run of requests and lists of requests, however laid out.
func readJSON(r io.Reader, b *batcher) error {
	j := &jsonReader{scanner{r: bufio.NewReaderSize(r, bufferBytes), line: 1, lastLine: 1}, b}
	// Files that were joined end to end have byte order marks in the middle.
	const between = space + ",\x00\x1a\x1e\xef\xbb\xbf"
	for {
		c, err := j.skip(between)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return j.readFault(err)
		case j.skipComment():
			continue
		case c != '{' && c != '[' && !b.isOTLP:
			head, _ := j.r.Peek(512)
			return j.neverOTLP(j.line, errors.New(describeText(head)))
		}
		line := j.line
		if err := j.requests(0); err != nil {
			if _, foreign := errors.AsType[*formatError](err); !foreign && !b.isOTLP {
				return j.neverOTLP(line, err)
			}
			return err
		}
	}
}

// neverOTLP explains a fault that came before any sign of OTLP.
func (j *jsonReader) neverOTLP(line int, err error) error {
	if at, ok := errors.AsType[*lineError](err); ok {
		line, err = at.line, at.cause
	}
	if rest, _ := j.r.Peek(bufferBytes); errors.Is(err, errCut) || bytes.Contains(rest, []byte("\n{\"resource")) {
		return &lineError{line, err} // It is OTLP with a damaged start.
	}
	return &lineError{line, &formatError{err.Error()}}
}

func (j *jsonReader) requests(depth int) error {
	const deepestList = 2
	if c, err := j.peek(); err != nil {
		return err
	} else if c == '[' && depth < deepestList {
		return j.array("requests", func() error { return j.requests(depth + 1) })
	}
	line := j.line
	foreign, err := j.request(true)
	if err != nil || foreign == nil {
		return err
	}
	if j.batch.isOTLP {
		return &lineError{line, errors.New("this is not an OTLP request: " + describeObject(foreign))}
	}
	return &lineError{line, &formatError{describeObject(foreign)}}
}

// request reads one request. If the object is something else, it returns some of its keys.
func (j *jsonReader) request(mayWrap bool) (foreign []string, err error) {
	const enoughKeys = 32
	known := false
	err = j.object("a request", func(key string) error {
		c, err := j.peek()
		if err != nil {
			return err
		}
		r := roles[plainKey(key)]
		switch {
		case r == roleTraces, r == roleLogs:
			known, j.batch.isOTLP = true, true
			sig := map[role]*signal{roleTraces: traces, roleLogs: logs}[r]
			return j.array(sig.resources, func() error { return j.resource(sig) })
		case r == roleOtherSignal:
			known, j.batch.isOTLP = true, true
		case r == roleWrapper && mayWrap && c == '{':
			inner, err := j.request(false)
			known, foreign = known || inner == nil, append(foreign, key)
			return err
		case len(foreign) < enoughKeys:
			foreign = append(foreign, key)
		}
		_, err = j.value(false)
		return err
	})
	if known {
		foreign = nil
	}
	return foreign, err
}

func (j *jsonReader) piece() (piece, error) {
	if _, err := j.peek(); err != nil {
		return piece{}, err
	}
	line := j.line
	raw, err := j.value(true)
	return piece{raw, line}, err
}

// resource reads one resource's records. They are passed on as they come,
// unless the file puts their resource or scope after them.
func (j *jsonReader) resource(sig *signal) error {
	var resource piece
	var waiting []*group
	err := j.object("an item of "+sig.resources, func(key string) (err error) {
		switch roles[plainKey(key)] {
		case roleResource:
			resource, err = j.piece()
		case roleScopes:
			err = j.array(sig.scopes, func() error {
				g := &group{signal: sig, resource: resource}
				if err := j.scope(g); err != nil {
					return err
				}
				if resource.raw == nil {
					waiting = append(waiting, g)
					return nil
				}
				return j.batch.addGroup(g)
			})
		default:
			_, err = j.value(false)
		}
		return err
	})
	for _, g := range waiting {
		if g.resource = resource; err == nil {
			err = j.batch.addGroup(g)
		}
	}
	return err
}

func (j *jsonReader) scope(g *group) error {
	return j.object("an item of "+g.signal.scopes, func(key string) (err error) {
		switch roles[plainKey(key)] {
		case roleScope:
			g.scope, err = j.piece()
		case roleRecords:
			err = j.array(g.signal.records, func() error { return j.record(g) })
		default:
			_, err = j.value(false)
		}
		return err
	})
}

func (j *jsonReader) record(g *group) error {
	record, err := j.piece()
	if err != nil {
		return err
	}
	g.records, g.bytes = append(g.records, record), g.bytes+len(record.raw)
	if g.bytes < batchBytes || g.resource.raw == nil || g.scope.raw == nil {
		return nil
	}
	return j.batch.addGroup(g)
}

// request returns the group as an OTLP/JSON request.
func (g *group) request() []byte {
	orEmpty := func(p piece) string {
		if p.raw == nil {
			return "{}"
		}
		return string(p.raw)
	}
	head := `{"` + g.signal.resources + `":[{"resource":` + orEmpty(g.resource) +
		`,"` + g.signal.scopes + `":[{"scope":` + orEmpty(g.scope) + `,"` + g.signal.records + `":[`
	const tail = "]}]}]}"
	request := append(make([]byte, 0, len(head)+g.bytes+len(g.records)+len(tail)), head...)
	for i, record := range g.records {
		if i > 0 {
			request = append(request, ',')
		}
		request = append(request, record.raw...)
	}
	return append(request, tail...)
}

// addGroup moves the group's records to the batch.
func (b *batcher) addGroup(g *group) error {
	if g.signal.addJSON(b, g.request()) != nil {
		if err := b.addMended(g); err != nil {
			return err
		}
	}
	g.records, g.bytes = nil, 0
	return b.flushIfFull()
}
