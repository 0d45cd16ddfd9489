package otlpfile

import (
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

// roles is keyed by plainKey, so that both the camelCase and the snake_case names of protobuf's JSON match.
var roles = map[string]role{
	"resourcespans": roleTraces, "resourcelogs": roleLogs,
	"resourcemetrics": roleOtherSignal, "resourceprofiles": roleOtherSignal,
	// Tempo's and Jaeger's query APIs wrap OTLP in these keys.
	"batches": roleTraces, "trace": roleWrapper, "result": roleWrapper,

	"resource": roleResource, "scopespans": roleScopes, "scopelogs": roleScopes,
	"scope": roleScope, "spans": roleRecords, "logrecords": roleRecords,
	// OTLP had these names before version 0.15.
	"instrumentationlibraryspans": roleScopes, "instrumentationlibrarylogs": roleScopes,
	"instrumentationlibrary": roleScope,
}

// plainKey returns a key in lower case and without underscores.
func plainKey(key string) string { return strings.ToLower(strings.ReplaceAll(key, "_", "")) }

// A rawValue is a JSON value as it stands in the file, with the line on which it starts.
type rawValue struct {
	raw  []byte
	line int
}

// A group is records that share a resource and a scope.
type group struct {
	signal          *signal
	resource, scope rawValue
	records         []rawValue
	bytes           int
}

// A jsonReader finds the records in OTLP/JSON and hands them to pdata in groups, so
// that a request of any size is read in bounded memory.
type jsonReader struct {
	*decoder
	batch *batcher
}

// readJSON reads a sequence of OTLP/JSON requests and arrays of requests, with any whitespace between them.
func readJSON(r io.Reader, b *batcher) error {
	j := &jsonReader{newDecoder(r), b}
	for {
		kind := j.json.PeekKind()
		j.beforeRequest = 0 // A line may start a request here.
		if kind != '{' && kind != '[' {
			if text := j.unread(); len(text) == 0 {
				if _, err := j.json.ReadToken(); !errors.Is(err, io.EOF) {
					return j.explain(err)
				}
				return nil
			} else if !b.isOTLP {
				return j.neverOTLP(j.line, errors.New(describeText(text[:min(len(text), 512)])))
			}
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

// neverOTLP explains a fault that came before any sign of OTLP. The file is
// reported as being in another format, unless it is truncated or a request follows.
func (j *jsonReader) neverOTLP(line int, err error) error {
	if at, ok := errors.AsType[*lineError](err); ok {
		line, err = at.line, at.cause
	}
	if errors.Is(err, errTruncated) || j.beforeRequest > 0 || bytes.Contains(j.unread(), []byte("\n{\"resource")) {
		return &lineError{line, err} // It is OTLP with a damaged start.
	}
	return &lineError{line, &formatError{err.Error()}}
}

// requests reads one request, or a list of them.
func (j *jsonReader) requests(depth int) error {
	const deepestList = 2
	if j.json.PeekKind() == '[' && depth < deepestList {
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
// With mayWrap, the request may lie one level down, as in the answer of a query API.
func (j *jsonReader) request(mayWrap bool) (foreign []string, err error) {
	const enoughKeys = 32
	known := false
	j.beforeRequest = 0
	err = j.object("a request", func(key string) error {
		r := roles[plainKey(key)]
		switch {
		case r == roleTraces, r == roleLogs:
			known, j.batch.isOTLP = true, true
			sig := map[role]*signal{roleTraces: traces, roleLogs: logs}[r]
			return j.array(sig.resources, func() error { return j.resource(sig) })
		case r == roleOtherSignal:
			known, j.batch.isOTLP = true, true
		case r == roleWrapper && mayWrap && j.json.PeekKind() == '{':
			inner, err := j.request(false)
			known, foreign = known || inner == nil, append(foreign, key)
			return err
		case len(foreign) < enoughKeys:
			foreign = append(foreign, key)
		}
		return j.skip()
	})
	if known {
		foreign = nil
	}
	return foreign, err
}

// resource reads one resource's records. They are passed on as they come,
// unless the file puts their resource or scope after them.
func (j *jsonReader) resource(sig *signal) error {
	var resource rawValue
	var waiting []*group
	err := j.object("an item of "+sig.resources, func(key string) (err error) {
		switch roles[plainKey(key)] {
		case roleResource:
			resource, err = j.value()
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
			err = j.skip()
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
			g.scope, err = j.value()
		case roleRecords:
			err = j.array(g.signal.records, func() error { return j.record(g) })
		default:
			err = j.skip()
		}
		return err
	})
}

func (j *jsonReader) record(g *group) error {
	record, err := j.value()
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
	orEmpty := func(p rawValue) string {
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
		if err := b.addRepaired(g); err != nil {
			return err
		}
	}
	g.records, g.bytes = nil, 0
	return b.flushIfFull()
}
