package otlpfile

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/toolvigil/toolvigil/internal/dev/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func capture(name string) string {
	return string(must(os.ReadFile(filepath.Join(testenv.Root(), "testdata", "otlp", name))))
}

// A delivery is everything that Read delivered: each record as a request of its own.
type delivery struct{ records, skipped []string }

func (h *delivery) sink() Sink {
	return Sink{
		Traces: func(all ptrace.Traces) error {
			for _, rs := range all.ResourceSpans().All() {
				for _, ss := range rs.ScopeSpans().All() {
					for _, span := range ss.Spans().All() {
						one := ptrace.NewTraces()
						rs.Resource().CopyTo(one.ResourceSpans().AppendEmpty().Resource())
						scope := one.ResourceSpans().At(0).ScopeSpans().AppendEmpty()
						ss.Scope().CopyTo(scope.Scope())
						span.CopyTo(scope.Spans().AppendEmpty())
						h.records = append(h.records, string(must((&ptrace.JSONMarshaler{}).MarshalTraces(one))))
					}
				}
			}
			return nil
		},
		Logs: func(all plog.Logs) error {
			for _, rl := range all.ResourceLogs().All() {
				for _, sl := range rl.ScopeLogs().All() {
					for _, record := range sl.LogRecords().All() {
						one := plog.NewLogs()
						rl.Resource().CopyTo(one.ResourceLogs().AppendEmpty().Resource())
						record.CopyTo(one.ResourceLogs().At(0).ScopeLogs().AppendEmpty().LogRecords().AppendEmpty())
						h.records = append(h.records, string(must((&plog.JSONMarshaler{}).MarshalLogs(one))))
					}
				}
			}
			return nil
		},
		Skipped: func(file, reason string) { h.skipped = append(h.skipped, filepath.Base(file)+": "+reason) },
	}
}

func readText(text string) (delivery, error) {
	var h delivery
	err := Read(context.Background(), []string{Stdin}, iotest.HalfReader(strings.NewReader(text)), h.sink())
	return h, err
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(io.WriteString(w, text))
	must(0, w.Close())
	return b.String()
}

var zstdEncoder = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)))

func zstded(text string) string { return string(zstdEncoder.EncodeAll([]byte(text), nil)) }

func framed(text string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(text)))) + text
}

func asProtobuf(line string) string {
	if strings.Contains(line, "resourceLogs") {
		return string(must((&plog.ProtoMarshaler{}).MarshalLogs(must((&plog.JSONUnmarshaler{}).UnmarshalLogs([]byte(line))))))
	}
	return string(must((&ptrace.ProtoMarshaler{}).MarshalTraces(must((&ptrace.JSONUnmarshaler{}).UnmarshalTraces([]byte(line))))))
}

func metrics() (asJSON, asProto string) {
	m := pmetric.NewMetrics()
	metric := m.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
	metric.SetName("sixteen.letters.")
	metric.SetEmptySum().DataPoints().AppendEmpty().SetIntValue(1)
	return string(must((&pmetric.JSONMarshaler{}).MarshalMetrics(m))), string(must((&pmetric.ProtoMarshaler{}).MarshalMetrics(m)))
}

func TestEveryFormGivesTheSameRecords(t *testing.T) {
	text := capture("traceloop-mcp.jsonl") + capture("otel-openai.logs.jsonl")
	lines := strings.Split(strings.TrimSpace(text), "\n")
	each := func(change func(string) string) string {
		var all strings.Builder
		for _, line := range lines {
			all.WriteString(change(line))
		}
		return all.String()
	}
	// The reference is pdata's own reading of each line.
	var want delivery
	for _, line := range lines {
		must(0, want.sink().Traces(must((&ptrace.JSONUnmarshaler{}).UnmarshalTraces([]byte(line)))))
		must(0, want.sink().Logs(must((&plog.JSONUnmarshaler{}).UnmarshalLogs([]byte(line)))))
	}
	require.Greater(t, len(want.records), 40)
	metricsJSON, metricsProto := metrics()

	for name, form := range map[string]string{
		"lines":            text,
		"CRLF and blanks":  "\n\n\n" + strings.ReplaceAll(text, "\n", "\r\n \r\n"),
		"marks throughout": each(func(line string) string { return "\ufeff" + line + "\n" }),
		"comments":         "# saved today\n```json\n" + text + "```",
		"array":            "[" + strings.Join(lines, ",\n") + "]",
		"among metrics":    metricsJSON + "\n{}\n" + text,
		"UTF-16":           must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"rotated in place": strings.Repeat("\x00", 2*bufferBytes) + text,
		"gzip members":     each(gzipped),
		"zstd":             zstded(text),
		"exporter proto":   framed("") + framed(metricsProto) + each(func(line string) string { return framed(asProtobuf(line)) }),
		"exporter zstd":    each(func(line string) string { return framed(zstded(asProtobuf(line))) }),
		"exporter JSON":    each(func(line string) string { return framed(zstded(line)) }),
		"bare protobuf":    gzipped(each(asProtobuf)),
		"Tempo":            strings.ReplaceAll(text, `"resourceSpans"`, `"batches"`),
		"Jaeger's API":     each(func(line string) string { return `{"result":` + line + "}" }),
		"pretty, sorted": each(func(line string) string {
			var value any
			must(0, json.Unmarshal([]byte(line), &value))
			return string(must(json.MarshalIndent(value, "", "\t")))
		}),
		"protojson": each(func(line string) string {
			var data tracepb.TracesData
			if strings.Contains(line, "resourceLogs") {
				return line
			}
			must(0, proto.Unmarshal([]byte(asProtobuf(line)), &data))
			return protojson.MarshalOptions{UseProtoNames: true}.Format(&data)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := readText(form)
			require.NoError(t, err)
			require.Equal(t, want, got)
		})
	}
}

const goodSpan = `{"traceId":"0123456789abcdef0123456789abcdef","spanId":"0123456789abcdef"`

func request(spans string) string {
	return `{"resourceSpans":[{"resource":{},"scopeSpans":[{"scope":{},"spans":[` + spans + "]}]}]}\n"
}

func TestResourceMayFollowItsSpans(t *testing.T) {
	got, err := readText(`{"resourceSpans":[{"scopeSpans":[{"spans":[` + goodSpan + `}],"scope":{"name":"late"}}],` +
		`"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"later"}}]}}]}`)
	require.NoError(t, err)
	require.Contains(t, got.records[0], `"late"`)
	require.Contains(t, got.records[0], `"later"`)
}

func TestABadValueCostsAtMostItsField(t *testing.T) {
	attribute := func(value string) string { return `"attributes":[{"key":"k","value":` + value + `}]` }
	for _, c := range []struct {
		member, want string
		lost         bool
	}{
		{`"parentSpanId":"ABCDEF0123456789"`, `"abcdef0123456789"`, false},
		{`"parentSpanId":"0xabcdef0123456789"`, `"abcdef0123456789"`, false},
		{`"startTimeUnixNano":1.7981887e18`, `"1798188700000000000"`, false},
		{`"kind":"client","status":{"code":"2"}`, `"kind":3`, false},
		{attribute(`{"intValue":"many"}`), `{"stringValue":"many"}`, false},
		{attribute(`{"intValue":1.5}`), `{"stringValue":"1.5"}`, false},
		{attribute(`{"boolValue":"true"}`), `{"stringValue":"true"}`, false},
		{attribute(`{"doubleValue":"NaN"}`), `"NaN"`, false},
		{attribute("{\"stringValue\":\"a\xffb\"}"), `"k"`, false},
		{attribute(`{"arrayValue":7,"x":1}`), `"k"`, false},
		{attribute(`{"stringValue":{"a":1}}`), `"k"`, true},
		{`"events":[{"name":"e","timeUnixNano":-1}]`, `"name":"e"`, true},
		{`"endTimeUnixNano":"soon"`, `"spanId"`, true},
	} {
		t.Run(c.member, func(t *testing.T) {
			got, err := readText(request(goodSpan + `,` + c.member + `,"name":"kept"},` + goodSpan + "}"))
			require.NoError(t, err)
			require.Len(t, got.records, 2)
			require.Contains(t, got.records[0], c.want)
			require.Contains(t, got.records[0], `"kept"`)
			require.Equal(t, c.lost, len(got.skipped) > 0, got.skipped)
		})
	}
}

func TestErrorsNameThePlaceAndTheCause(t *testing.T) {
	good := request(goodSpan + "}")
	for name, c := range map[string]struct{ text, want string }{
		"stray text":         {good + "\nhello\n", `:3: invalid JSON: expected an object for a request, found "hello"`},
		"cut in a string":    {good + good[:90] + "\n" + good, ":2: the line ends inside a string"},
		"cut in a span":      {good + good[:len(good)-9] + "\n" + good, ":2: "},
		"cut after a span":   {good + good[:len(good)-4] + "\n" + good, ":2: the line ends in the middle of a request"},
		"cut at the end":     {good + good[:len(good)-4] + "\n\n", ":2: the file ends in the middle of a record"},
		"deep in a span":     {request("{\n\"name\":\"a\",\n\"kind\" 1}"), ":3: invalid JSON"},
		"wrong shape":        {`{"resourceSpans":"x"}`, ":1: invalid JSON: expected a list for resourceSpans"},
		"foreign line":       {good + `{"level":"info"}`, `:2: this is not an OTLP request: it is JSON with the key "level"`},
		"nesting":            {request(`{"a":` + strings.Repeat("[", 50_000)), ":1: invalid JSON: exceeded max depth"},
		"bare NaN":           {good + request(`{"kind":NaN}`), ":2: invalid JSON: invalid character 'N'"},
		"cut before a value": {good + "\n" + good[:30] + "\n" + good + good, ":3: the line ends in the middle of a request"},
		"cut with CRLF":      {good + good[:90] + "\r\n" + good, ":2: the line ends inside a string"},
		"after comments":     {"# a\n\n// b\n" + request("{1}"), ":4: invalid JSON"},
		"UTF-16 unmarked":    {must(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().String(good)), "no byte order mark"},
		"Jaeger":             {`{"data":[{"traceID":"1","spans":[]}]}`, ":1: unknown format: it looks like Jaeger's JSON"},
		"Zipkin":             {`[{"traceId":"1","id":"2","localEndpoint":{}}]`, ":1: unknown format: it looks like Zipkin's JSON"},
		"CSV":                {"trace,span,name\n1,2,3\n", ":1: unknown format: it looks like CSV"},
		"zip":                {"PK\x03\x04rest", ": unknown format: it is a zip archive"},
		"terminal controls":  {"\x1b[2Jhello", `"<U+001B>[2Jhello"`},
		"cut gzip":           {gzipped(good)[:40], "the file ends in the middle of a record"},
		"cut protobuf":       {framed(asProtobuf(good)) + framed(asProtobuf(good))[:20], ": message 2: the file ends in the middle"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := readText(c.text)
			require.ErrorContains(t, err, c.want)
			require.True(t, strings.HasPrefix(err.Error(), "standard input:"), err)
		})
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	read := func(path string) (h delivery, err error) { return h, Read(t.Context(), []string{path}, nil, h.sink()) }

	write("a.expected.json", capture("strands.expected.json"))
	write("notes.md", "# Notes\n[a link](x)")
	_, err := read(dir)
	require.ErrorContains(t, err, "holds no OTLP files")
	_, err = read(filepath.Join(dir, "a.expected.json"))
	require.ErrorContains(t, err, "a.expected.json:1: unknown format", "a file that was asked for by name is never skipped")

	write("day/b.gz", gzipped(request(goodSpan+"}")))
	write("empty", "")
	write(".hidden/c.jsonl", "{")
	write(".swap", "{")
	var got delivery
	require.NoError(t, Read(t.Context(), []string{dir}, nil, got.sink()))
	require.Len(t, got.records, 1)
	require.Len(t, got.skipped, 3)
	require.Contains(t, got.skipped[0], "a.expected.json: skipped: not OTLP")
	require.Equal(t, "empty: it holds no spans or log records", got.skipped[1])

	write("z.jsonl", "Spans\":[]}\n"+request(goodSpan+"}"))
	_, err = read(dir)
	require.ErrorContains(t, err, "z.jsonl:1: ", "damaged OTLP is not passed over as a foreign file")
	_, err = read(filepath.Join(dir, "missing"))
	require.ErrorIs(t, err, os.ErrNotExist)
}

// endless repeats its text for ever.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestInputThatNeverEndsIsDeliveredAsItComes(t *testing.T) {
	span := goodSpan + `,"name":"` + strings.Repeat("x", 4000) + `"}`
	opening, _, _ := strings.Cut(request("SPANS"), "SPANS")
	for name, form := range map[string][2]string{
		"lines":       {"", request(span)},
		"one array":   {"[", request(span) + ","},
		"one request": {opening, span + ","},
		"protobuf":    {"", asProtobuf(request(span))},
	} {
		t.Run(name, func(t *testing.T) {
			rest, enough, batches := &endless{text: form[1]}, errors.New("enough"), 0
			var progress []int64
			err := Read(t.Context(), []string{Stdin}, io.MultiReader(strings.NewReader(form[0]), rest), Sink{
				Traces: func(ptrace.Traces) error {
					if batches++; batches == 3 {
						return enough
					}
					return nil
				},
				Progress: func(_ string, done, _ int64) { progress = append(progress, done) },
			})
			require.Equal(t, enough, err)
			require.Less(t, rest.read, 4*batchBytes)
			require.Len(t, slices.Compact(progress), 2)
		})
	}
}

func TestCancelling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := Read(ctx, []string{Stdin}, &endless{text: request(goodSpan + "}")}, Sink{Progress: func(string, int64, int64) { cancel() }})
	require.Equal(t, context.Canceled, err)
}

func FuzzRead(f *testing.F) {
	good := request(goodSpan + `,"kind":"x","attributes":[{"key":"k","value":{"intValue":1.5}}],"events":[{"timeUnixNano":1e9}]}`)
	binaryForm := asProtobuf(request(goodSpan + "}"))
	for _, seed := range []string{good, "[" + good + "]", gzipped(good), binaryForm, framed(binaryForm), framed(zstded(good))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readText(text); err != nil {
			require.Regexp(t, `^standard input:[^\x00-\x1f]*$`, err.Error())
		}
	})
}

func BenchmarkRead(b *testing.B) {
	text := strings.Repeat(capture("vercel-ai-v7.jsonl"), 100)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		require.NoError(b, Read(b.Context(), []string{Stdin}, strings.NewReader(text), Sink{}))
	}
}
