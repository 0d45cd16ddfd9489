package e2e

import (
	"bytes"
	"compress/gzip"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/dev/e2e/harness"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

var marshalers = map[string]ptrace.Marshaler{protobufType: &ptrace.ProtoMarshaler{}, jsonType: &ptrace.JSONMarshaler{}}

func marshalled(t testing.TB, contentType string, traces ptrace.Traces) []byte {
	body, err := marshalers[contentType].MarshalTraces(traces)
	require.NoError(t, err)
	return body
}

func gzipped(t testing.TB, body []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(body)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.Bytes()
}

func postTraces(t testing.TB, addr, contentType, encoding string, body []byte) (status int) {
	t.Helper()
	header := http.Header{"Content-Type": {contentType}}
	if encoding != "" {
		header.Set("Content-Encoding", encoding)
	}
	status, _, err := harness.Do(http.MethodPost, "http://"+addr+"/v1/traces", header, body)
	require.NoError(t, err)
	return status
}

func TestHTTPTakesEveryEncodingAndRefusesMalformedRequests(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t)

	// Each malformed request starts as a sound one, which would show in the totals.
	refused := newBatch("refused")
	refused.addCall("lookup")
	refused.addChat(1_000_000, 1)
	proto, text := marshalled(t, protobufType, refused.Traces), marshalled(t, jsonType, refused.Traces)
	packed := gzipped(t, proto)
	for name, r := range map[string]struct {
		contentType, encoding string
		body                  []byte
	}{
		"cut protobuf":       {protobufType, "", proto[:len(proto)-7]},
		"cut JSON":           {jsonType, "", text[:len(text)-7]},
		"cut gzip":           {protobufType, "gzip", packed[:len(packed)-12]},
		"JSON as protobuf":   {protobufType, "", text},
		"not gzip":           {protobufType, "gzip", proto},
		"unknown encoding":   {protobufType, "rot13", proto},
		"JSON, not UTF-8":    {jsonType, "", proto},
		"unknown type":       {"text/plain", "", text},
		"JSON, wrong shape":  {jsonType, "", []byte(`{"resourceSpans":"many"}`)},
		"too large unpacked": {jsonType, "gzip", gzipped(t, append(bytes.Repeat([]byte(" "), 80<<20), text...))},
	} {
		status := postTraces(t, server.HTTP, r.contentType, r.encoding, r.body)
		assert.True(t, status >= 400 && status < 500 && status != http.StatusTooManyRequests, "%s: status %d", name, status)
	}

	var want work
	for contentType := range marshalers {
		for _, encoding := range []string{"", "gzip"} {
			b := newBatch("sound")
			b.addCall("lookup")
			b.addChat(100, 10)
			body := marshalled(t, contentType, b.Traces)
			if encoding != "" {
				body = gzipped(t, body)
			}
			assert.Equal(t, http.StatusOK, postTraces(t, server.HTTP, contentType, encoding, body), "%s %s", contentType, encoding)
			want = work{want.Invocations + 1, want.ModelCalls + 1, want.InputTokens + 100}
		}
	}
	awaitWork(t, server, want)
	assert.Empty(t, server.Status(t).Problems)
	assert.Zero(t, server.Stop().Code)
}

func TestABadSpanNeverSinksItsBatch(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t)
	const farFuture = pcommon.Timestamp(math.MaxInt64)

	b := newBatch("clumsy")
	b.addCall("sound")
	b.addChat(100, 1)
	// These lose one field each.
	b.addChat("many", 2)
	b.addChat([]any{1, 2}, 4)
	b.addChat(-500, 8)
	b.addChat(math.NaN(), 16)
	b.addCall("negative_size").Attributes().PutInt(schemas.AttrReturnBytes, -1)
	b.addCall("wrong_type").Attributes().PutEmptyMap(schemas.AttrToolCanary)
	b.addCall("bad_\xff\xfe_name").Attributes().PutStr("gen_ai.tool.call.result", "cut \xe2\x82")
	b.addCall("no_start").SetStartTimestamp(0)
	b.addCall("never_ends").SetEndTimestamp(farFuture)
	b.addCall("backwards").SetStartTimestamp(pcommon.NewTimestampFromTime(time.Now().Add(time.Minute)))
	// These have no time or no identity to go by.
	for _, at := range []pcommon.Timestamp{0, pcommon.Timestamp(time.Now().Unix()), farFuture, math.MaxUint64} {
		s := b.addCall("timeless")
		s.SetStartTimestamp(at)
		s.SetEndTimestamp(at)
	}
	b.addCall("nameless").SetTraceID(pcommon.NewTraceIDEmpty())
	server.Send(b.seq())

	awaitWork(t, server, work{Invocations: 7, ModelCalls: 5, InputTokens: 100})
	assert.Equal(t, record.Known(1+2+4+8+16), server.Summary(t).OutputTokens)
	assert.Equal(t, map[string]uint64{"absurd time": 4, "no trace or span id": 1}, server.Status(t).SetAside)
	assert.Empty(t, server.Alerts(t))
}

func TestKillAfterAcknowledgementLosesNoSpan(t *testing.T) {
	t.Parallel()
	server, now := harness.Serve(t), time.Now()
	var want work
	for seed := range uint64(3) {
		traces := simulate.Fleet{Seed: seed, Rate: 4}.Traces(now.Add(-30*time.Minute), now)
		sent := workIn(traces)
		want = work{want.Invocations + sent.Invocations, want.ModelCalls + sent.ModelCalls, want.InputTokens + sent.InputTokens}
		server.Send(traces)
		server.Kill()
		server.Start()
	}
	require.NotZero(t, want.Invocations)
	awaitWork(t, server, want)
}
