package store_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/pack"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/tasks/assemble"
)

// toolSpans returns ordinary tool calls, ten to a trace. One in ten has a rule, so its reports are merged.
func toolSpans(n int) []*record.Span {
	spans := make([]*record.Span, n)
	for i := range spans {
		s := call(i/10, noon.Add(time.Duration(i)*time.Millisecond))
		s.Span, s.Parent, s.Start, s.TaskID = record.SpanID{2, byte(i % 10)}, record.SpanID{1}, s.End.Add(-time.Millisecond), ""
		s.Environment, s.Version, s.Dialect, s.Failed = "production", "1.4.2", "genai", record.No
		s.Tool, s.CallID = record.Tool{Server: "crm", Name: fmt.Sprint("tool_", i%12)}, fmt.Sprint("call_", i)
		s.ArgumentBytes, s.ReturnBytes, s.Hits = record.Known(int64(i%300)), record.Known(int64(i%5000)), record.Known(0)
		if spans[i] = s; i%10 == 0 {
			s.Rules = []string{"override"}
		}
	}
	return spans
}

// BenchmarkSpanStages reports this process's CPU time for a span at each stage between attributes and a task's row.
// ClickHouse runs in another process, so its share is left out.
func BenchmarkSpanStages(b *testing.B) {
	spans, s := toolSpans(20_000), storetest.New(b)
	stage := func(name string, run func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			before := cpuTime(b)
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N*len(spans)), "cpu-ns/span")
		})
	}
	var row record.Span
	otlp, decoder := ptrace.NewSpan(), spanattr.NewDecoder(pcommon.NewResource())
	stage("attributes", func() {
		for _, span := range spans {
			spanattr.Replace(span, otlp.Attributes())
			decoder.Decode(otlp, &row)
		}
	})
	var packer pack.Packer
	var parcels []*pack.Parcel
	packAll := func() {
		parcels = nil
		for some := range slices.Chunk(spans, 1000) {
			for _, span := range some {
				packer.Add(span)
			}
			parcels = append(parcels, packer.Finish())
		}
	}
	stage("pack", packAll)
	packAll()
	stage("unpack", func() {
		for _, parcel := range parcels {
			p, _ := pack.Open(parcel.Spans)
			for r := range p.Records() {
				r.Span(&row)
			}
		}
	})
	stage("write_spans", func() { require.NoError(b, s.Write(b.Context(), parcels)) })

	var rows []*store.TaskRow
	assembleAll := func() {
		rows = nil
		for trace := range slices.Chunk(spans, 10) {
			task := assemble.New(trace, assemble.DefaultIdle).Tasks[0].Task
			rows = append(rows, &store.TaskRow{Task: task, Version: 1, Traces: []record.TraceID{task.Lead.Trace}, Since: noon, Reach: noon})
		}
	}
	stage("assemble", assembleAll)
	assembleAll()
	var writer pack.Writer
	stage("pack_tasks", func() {
		for _, row := range rows {
			writer.Task(&row.Task)
			writer.Finish()
		}
	})
	stage("write_tasks", func() { require.NoError(b, s.WriteTasks(b.Context(), rows)) })
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
