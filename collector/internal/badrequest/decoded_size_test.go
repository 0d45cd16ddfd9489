package badrequest

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// tricky has what a count of brackets or of tags could take for structure.
const tricky = `\"[{,}],\` + "\x12\x00\x12\x00"

func TestEveryPartOfASpanIsWeighed(t *testing.T) {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	scope := resource.ScopeSpans().AppendEmpty()
	span := scope.Spans().AppendEmpty()
	span.SetName(tricky)
	weights := func() (proto, json int) {
		message, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
		require.NoError(t, err)
		text, err := new(ptrace.JSONMarshaler).MarshalTraces(traces)
		require.NoError(t, err)
		return tracesRequest.weigh(message, 0), weighJSON(text)
	}
	list, object := span.Attributes().PutEmptySlice("list"), span.Attributes().PutEmptyMap("object")
	list.AppendEmpty()
	object.PutStr("first", "")
	event, link := span.Events().AppendEmpty(), span.Links().AppendEmpty()
	for _, part := range []struct {
		add         func()
		proto, json int
	}{
		{func() { resource.Resource().Attributes().PutStr("a", tricky) }, 1, 1},
		{func() { scope.Scope().Attributes().PutStr("a", tricky) }, 1, 1},
		{func() { list.AppendEmpty().SetStr(tricky) }, 1, 1},
		{func() { object.PutStr("a", tricky) }, 1, 1},
		{func() { span.Attributes().PutStr("a", tricky) }, 1, 1},
		{func() { event.Attributes().PutStr("a", tricky) }, 1, 1},
		{func() { link.Attributes().PutStr("a", tricky) }, 1, 1},
		{func() { span.Events().AppendEmpty() }, 2, 1},
		{func() { span.Links().AppendEmpty() }, 2, 1},
		{func() { scope.Spans().AppendEmpty() }, heavy, heavy},
		{func() { resource.ScopeSpans().AppendEmpty() }, heavy, heavy},
		{func() { traces.ResourceSpans().AppendEmpty() }, heavy, heavy},
	} {
		proto, json := weights()
		part.add()
		protoAfter, jsonAfter := weights()
		assert.Equal(t, []int{part.proto, part.json}, []int{protoAfter - proto, jsonAfter - json})
	}
}

func TestALogRecordIsWeighed(t *testing.T) {
	logs := plog.NewLogs()
	record := logs.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	record.SetTraceID([16]byte{0xff})
	record.Attributes().PutStr("a", tricky)
	require.NoError(t, record.Body().SetEmptySlice().FromRaw([]any{1, 2, 3}))
	message, err := new(plog.ProtoMarshaler).MarshalLogs(logs)
	require.NoError(t, err)
	assert.Equal(t, 3*heavy+1+1+3, requestType("/v1/logs").weigh(message, 0))
}

func TestAFlawCannotHideWhatFollowsIt(t *testing.T) {
	resources := bytes.Repeat([]byte{0x0a, 0}, maxWeight/heavy+1)
	assert.Greater(t, tracesRequest.weigh(append([]byte{0, 0}, resources...), 0), maxWeight)
}

func ordinary(t testing.TB, spans int) []byte {
	traces := ptrace.NewTraces()
	list := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for range spans {
		for attributes := list.AppendEmpty().Attributes(); attributes.Len() < 10; {
			attributes.PutStr(fmt.Sprint("key", attributes.Len()), "value")
		}
	}
	message, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
	require.NoError(t, err)
	return message
}

func TestAHundredThousandOrdinarySpansPass(t *testing.T) {
	assert.False(t, tracesRequest.tooHeavy(bytes.Repeat(ordinary(t, 1000), 100)))
	assert.True(t, tracesRequest.tooHeavy(bytes.Repeat(ordinary(t, 1000), 120)))
}

func BenchmarkWeighAThousandSpans(b *testing.B) {
	for message := ordinary(b, 1000); b.Loop(); {
		tracesRequest.tooHeavy(message)
	}
}
