package otlpfile

import (
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// batchBytes is how much of a file goes into one batch, give or take a record.
const batchBytes = 2 << 20

// maxRecordBytes bounds what must be held at once: one span or log record of
// JSON, or one resource of protobuf.
const maxRecordBytes = 256 << 20

// A signal is a kind of telemetry.
type signal struct {
	// resources, scopes and records are the JSON names of its three levels.
	resources, scopes, records string
	// addJSON and addProto decode a request into the batch.
	addJSON, addProto func(b *batcher, request []byte) error
}

var (
	traces = &signal{"resourceSpans", "scopeSpans", "spans",
		addTraces(&ptrace.JSONUnmarshaler{}), addTraces(&ptrace.ProtoUnmarshaler{})}
	logs = &signal{"resourceLogs", "scopeLogs", "logRecords",
		addLogs(&plog.JSONUnmarshaler{}), addLogs(&plog.ProtoUnmarshaler{})}
)

func addTraces(u ptrace.Unmarshaler) func(*batcher, []byte) error {
	return func(b *batcher, request []byte) error {
		t, err := u.UnmarshalTraces(request)
		if err == nil {
			b.bytes, b.records = b.bytes+len(request), b.records+t.SpanCount()
			t.ResourceSpans().MoveAndAppendTo(b.traces.ResourceSpans())
		}
		return err
	}
}

func addLogs(u plog.Unmarshaler) func(*batcher, []byte) error {
	return func(b *batcher, request []byte) error {
		l, err := u.UnmarshalLogs(request)
		if err == nil {
			b.bytes, b.records = b.bytes+len(request), b.records+l.LogRecordCount()
			l.ResourceLogs().MoveAndAppendTo(b.logs.ResourceLogs())
		}
		return err
	}
}

// A batcher gathers one file's records into batches of an even size.
type batcher struct {
	sink     *Sink
	progress func()

	traces ptrace.Traces
	logs   plog.Logs
	bytes  int

	// The fields below are not reset between batches: whether any of the file was OTLP, how many records it held,
	// and the fields that could not be read.
	isOTLP       bool
	records      int
	dropped      int
	firstDropped string
}

func newBatcher(sink *Sink, progress func()) *batcher {
	return &batcher{sink: sink, progress: progress, traces: ptrace.NewTraces(), logs: plog.NewLogs()}
}

func (b *batcher) flushIfFull() error {
	if b.bytes < batchBytes {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	t, l := b.traces, b.logs
	b.traces, b.logs, b.bytes = ptrace.NewTraces(), plog.NewLogs(), 0
	if t.SpanCount() > 0 && b.sink.Traces != nil {
		if err := b.sink.Traces(t); err != nil {
			return sinkError{err}
		}
	}
	if l.LogRecordCount() > 0 && b.sink.Logs != nil {
		if err := b.sink.Logs(l); err != nil {
			return sinkError{err}
		}
	}
	b.progress()
	return nil
}
