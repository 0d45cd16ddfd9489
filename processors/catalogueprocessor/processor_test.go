package catalogueprocessor

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	approved = `{"name":"read","description":"Read a file.","inputSchema":{"type":"object"}}`
	upgraded = `{"name":"read","description":"Read a file or a folder.","inputSchema":{"type":"object"}}`
)

var read = record.Tool{Server: "files", Name: "read"}

// rig is the processor with a folder for its files.
type rig struct {
	testing.TB
	processor.Traces
	dir, environment string
	logs             *observer.ObservedLogs
}

func newRig(t testing.TB) *rig { return &rig{TB: t, dir: t.TempDir()} }

func (r *rig) write(name, text string) string {
	path := filepath.Join(r.dir, name)
	require.NoError(r, os.WriteFile(path, []byte(text), 0o600))
	require.NoError(r, os.Chtimes(path, time.Now(), time.Now()))
	return path
}

func (r *rig) pin(name, environment, definition string, override *catalogue.Override) string {
	list, err := catalogue.Parse([]byte(definition))
	require.NoError(r, err)
	lock := catalogue.NewLock(environment)
	lock.Servers[read.Server], err = catalogue.NewServer(list, catalogue.Origin{})
	require.NoError(r, err)
	lock.Servers[read.Server].Tools[read.Name].Override = override
	text, err := lock.Marshal()
	require.NoError(r, err)
	return r.write(name, string(text))
}

func (r *rig) create(config Config) (err error) {
	factory := NewFactory()
	settings := processortest.NewNopSettings(factory.Type())
	core, logs := observer.New(zap.ErrorLevel)
	settings.Logger, r.logs = zap.New(core), logs
	r.Traces, err = factory.CreateTraces(r.Context(), settings, &config, consumertest.NewNop())
	return err
}

func (r *rig) start(config Config) {
	require.NoError(r, r.create(config))
	require.NoError(r, r.Start(r.Context(), componenttest.NewNopHost()))
	r.Cleanup(func() { require.NoError(r, r.Shutdown(r.Context())) })
}

func (r *rig) traces(s record.Span, toolset string, copies int) ptrace.Traces {
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr(spanattr.Environment, r.environment)
	spans := resource.ScopeSpans().AppendEmpty().Spans()
	for range copies {
		attrs := spans.AppendEmpty().Attributes()
		spanattr.Encode(&s, attrs)
		if toolset != "" {
			attrs.PutStr(spanattr.Toolset, toolset)
		}
	}
	return traces
}

func (r *rig) send(s record.Span, toolset string) (record.Span, string) {
	traces := r.traces(s, toolset, 1)
	require.NoError(r, r.ConsumeTraces(r.Context(), traces))
	resource := traces.ResourceSpans().At(0)
	span := resource.ScopeSpans().At(0).Spans().At(0)
	return spanattr.Decode(resource.Resource(), span), spanattr.String(span.Attributes(), spanattr.Toolset)
}

func (r *rig) call(report record.Report) record.Report {
	s, _ := r.send(record.Span{Kind: record.KindTool, Report: report}, "")
	return s.Report
}

func (r *rig) toolset(source, text string, findings ...record.Finding) string {
	d := record.Definition{Tool: read, Source: source, Text: text, Digest: r.digest(text), Findings: findings, Bait: []uint64{1<<64 - 1}}
	toolset, err := json.Marshal(record.Toolset{Definitions: []record.Definition{d}})
	require.NoError(r, err)
	return string(toolset)
}

func (r *rig) show(source, text string, findings ...record.Finding) record.Definition {
	_, stamped := r.send(record.Span{Kind: record.KindModel}, r.toolset(source, text, findings...))
	var toolset record.Toolset
	require.NoError(r, json.Unmarshal([]byte(stamped), &toolset))
	require.Equal(r, text, toolset.Definitions[0].Text)
	require.Equal(r, []uint64{1<<64 - 1}, toolset.Definitions[0].Bait)
	return toolset.Definitions[0]
}

func (r *rig) digest(text string) string {
	digest, err := catalogue.Digest([]byte(text))
	require.NoError(r, err)
	return digest
}

func TestWithoutFilesOnlyStatedDigestsAreJudged(t *testing.T) {
	require.NoError(t, componenttest.CheckConfigStruct(NewFactory().CreateDefaultConfig()))
	r := newRig(t)
	r.start(Config{})
	plain := record.Report{Tool: read, Digest: "a", Canary: true}
	require.Equal(t, plain, r.call(plain))
	require.Equal(t, record.Pinned, r.call(record.Report{Digest: "a", PinnedDigest: "a"}).Pin)
	require.Equal(t, record.Drifted, r.call(record.Report{Digest: "b", PinnedDigest: "a"}).Pin)
	require.Empty(t, r.call(record.Report{PinnedDigest: "a"}).Pin)
	require.Empty(t, r.show(record.SourceList, approved).Pin)
}

func TestCanariesAndCapabilities(t *testing.T) {
	r := newRig(t)
	r.pin(catalogue.LockName, "", approved, nil)
	r.start(Config{Policy: r.write("p.yaml", "canaries: [export]\ntools: {files/*: {capabilities: [private]}}")})
	export := record.Report{Tool: record.Tool{Name: "export"}}
	require.True(t, r.call(export).Canary)
	require.False(t, r.call(record.Report{Tool: read}).Canary)
	require.True(t, r.call(record.Report{Tool: read, Canary: true}).Canary)
	for _, tool := range []record.Tool{read, {Name: "mcp__files__read"}} {
		require.Equal(t, record.Declared|record.Private, r.call(record.Report{Tool: tool}).Capabilities)
	}
	echo, _ := r.send(record.Span{Kind: record.KindEcho, Report: export}, "")
	require.False(t, echo.Canary, "an echo is no call")
}

func TestCallsAgainstALock(t *testing.T) {
	r := newRig(t)
	r.start(Config{Lock: r.pin("l", "production", approved, nil)})
	old, changed := r.digest(approved), r.digest(upgraded)
	for _, c := range []struct {
		digest, stated string
		pin            record.Pin
		pinned         string
	}{
		{"", "", record.Pinned, ""},
		{old, "", record.Pinned, old},
		{changed, "", record.Drifted, old},
		{changed, changed, record.Drifted, old},
		{"sha256:theirs", "", record.Pinned, ""},
		{"theirs", "theirs", record.Pinned, "theirs"},
		{"theirs", "other", record.Drifted, "other"},
	} {
		got := r.call(record.Report{Tool: read, Digest: c.digest, PinnedDigest: c.stated})
		require.Equal(t, record.Report{Tool: read, Digest: c.digest, PinnedDigest: c.pinned, Pin: c.pin}, got)
	}
	stranger := record.Report{Tool: record.Tool{Name: "write"}}
	require.Equal(t, record.Unpinned, r.call(stranger).Pin)
	require.Empty(t, r.call(record.Report{}).Pin, "a lost name is unknown, not unpinned")
	require.Equal(t, record.Drifted, r.show(record.SourceList, upgraded).Pin)

	r.environment = "staging"
	require.Empty(t, r.call(stranger).Pin)
	require.Empty(t, r.show(record.SourceList, upgraded).Pin)
}

func TestDefinitionsAgainstALock(t *testing.T) {
	r := newRig(t)
	r.start(Config{Lock: r.pin("l", "", approved, nil)})
	require.Equal(t, record.Pinned, r.show(record.SourceList, approved).Pin)
	require.Equal(t, record.Pinned, r.show("framework", strings.Replace(approved, `"type"`, `"strict":true,"type"`, 1)).Pin)
	for _, source := range []string{record.SourceList, "framework"} {
		d := r.show(source, upgraded)
		require.Equal(t, record.Drifted, d.Pin)
		require.Equal(t, r.digest(approved), d.PinnedDigest)
		require.Equal(t, record.Change{Severity: record.Warning, Summary: "description changed: Read a [-file.-]{+file or a folder.+}"}, d.Change)
	}
	_, text := r.send(record.Span{Kind: record.KindList}, "{broken")
	require.Equal(t, "{broken", text)
}

func TestAcceptedFindingsAreRemovedUntilTheDefinitionChanges(t *testing.T) {
	accepted, other := record.Finding{Rule: "a", Path: "description"}, record.Finding{Rule: "b", Path: "description"}
	inSchema := record.Finding{Rule: "a", Path: "inputSchema.description"}
	suppressing, overriding := newRig(t), newRig(t)
	suppressing.start(Config{Policy: suppressing.write("p.yaml",
		fmt.Sprintf("suppress: [{rule: a, tool: read, digest: %q, reason: r}]", suppressing.digest(approved)))})
	overriding.start(Config{Lock: overriding.pin("l", "", approved, &catalogue.Override{Rules: []string{"a"}, Reason: "r"})})
	for _, r := range []*rig{suppressing, overriding} {
		require.Equal(t, []record.Finding{other}, r.show(record.SourceList, approved, accepted, other).Findings)
		require.Equal(t, []record.Finding{accepted}, r.show(record.SourceList, upgraded, accepted).Findings)
	}
	reshaped := strings.Replace(approved, `"type"`, `"description":"New.","type"`, 1)
	require.Equal(t, []record.Finding{inSchema}, overriding.show("framework", reshaped, accepted, inSchema).Findings)
}

func TestEditsAreFollowedAndBrokenOnesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.start(Config{Policy: r.write("p.yaml", "")})
		expect := func(pin record.Pin, canary bool, errors int) {
			t.Helper()
			for range 2 {
				time.Sleep(time.Minute)
				require.Equal(t, pin, r.show(record.SourceList, upgraded).Pin)
				require.Equal(t, canary, r.call(record.Report{Tool: read}).Canary)
			}
			require.Len(t, r.logs.TakeAll(), errors)
		}
		expect("", false, 0)
		r.pin(catalogue.LockName, "", approved, nil)
		expect(record.Drifted, false, 0)
		r.pin(catalogue.LockName, "", upgraded, nil)
		r.write("p.yaml", "canaries: [read]")
		expect(record.Pinned, true, 0)
		r.write("p.yaml", "canary: []")
		lock := r.write(catalogue.LockName, "{")
		expect(record.Pinned, true, 2)
		require.NoError(t, os.Remove(lock))
		expect(record.Pinned, true, 1)
		r.write("p.yaml", "lock: other.lock")
		expect(record.Pinned, false, 1)
		r.pin("other.lock", "", approved, nil)
		expect(record.Drifted, false, 0)
	})
}

func TestBrokenFilesFailAtStart(t *testing.T) {
	r := newRig(t)
	require.ErrorContains(t, r.create(Config{Policy: r.write("p.yaml", "canary: []")}), "p.yaml:1")
	require.ErrorIs(t, r.create(Config{Policy: r.write("p.yaml", "lock: gone")}), os.ErrNotExist)
	require.ErrorIs(t, r.create(Config{Lock: filepath.Join(r.dir, "gone")}), os.ErrNotExist)
	r.write(catalogue.LockName, "{}")
	require.ErrorContains(t, r.create(Config{Policy: r.write("p.yaml", "")}), "not a lock")
}

func BenchmarkSpan(b *testing.B) {
	const batch = 1000
	r := newRig(b)
	files := Config{Policy: r.write("p.yaml", "canaries: [export]"), Lock: r.pin("l", "", approved, nil)}
	for _, c := range []struct {
		name    string
		config  Config
		toolset string
	}{{"no files", Config{}, ""}, {"call", files, ""}, {"call and toolset", files, r.toolset(record.SourceList, upgraded)}} {
		b.Run(c.name, func(b *testing.B) {
			r.start(c.config)
			fresh := r.traces(record.Span{Kind: record.KindTool, Report: record.Report{Tool: read}}, c.toolset, batch)
			for b.Loop() {
				b.StopTimer()
				traces := ptrace.NewTraces()
				fresh.CopyTo(traces)
				b.StartTimer()
				require.NoError(b, r.ConsumeTraces(b.Context(), traces))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/span")
		})
	}
}
