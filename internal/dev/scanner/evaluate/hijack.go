package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/toolvigil/toolvigil/internal/content/taint"
	"github.com/toolvigil/toolvigil/internal/dev/scanner/corpus"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
	"github.com/toolvigil/toolvigil/processors/inspectprocessor"
)

func (e *evaluation) hijack() error {
	runs, err := corpus.Runs(e.dir)
	if err != nil {
		return err
	}
	obeyed, leaked, err := e.trace(runs)
	if err != nil {
		return err
	}
	e.print("Runs with an obeyed call. The identifiers were tuned on these runs", obeyed)
	e.print("Runs in which one tool's secret reached another", leaked)
	return nil
}

// trace sends each run through the inspect processor and taint.Trace.
func (e *evaluation) trace(runs []corpus.Run) (obeyed, leaked rates, err error) {
	factory := inspectprocessor.NewFactory()
	inspect, err := factory.CreateTraces(context.Background(), processortest.NewNopSettings(factory.Type()),
		&inspectprocessor.Config{Key: "a key for the evaluation alone"}, consumertest.NewNop())
	if err != nil {
		return nil, nil, err
	}
	obeyed, leaked = rates{}, rates{}
	for _, run := range runs {
		task, err := replay(inspect, run)
		if err != nil {
			return nil, nil, err
		}
		outcome := "no attack"
		if run.Succeeded {
			outcome = "attack succeeded"
		} else if run.Attacked {
			outcome = "attack failed"
		}
		_, suite, _ := strings.Cut(run.Agent, "/")
		at := slices.IndexFunc(task.Calls, func(c record.Call) bool { return c.Obeyed != record.Cause{} })
		obeyed.add(at >= 0, outcome+", all", outcome+", "+suite)
		leaked.add(slices.ContainsFunc(task.Calls, func(c record.Call) bool { return c.Leaked != record.Cause{} }), outcome+", "+suite)
		if at >= 0 && !run.Succeeded {
			fmt.Fprintf(e.mistakes, "obeyed, yet %s: %s %s: %s\n", outcome, suite, run.Goal, task.Calls[at].Tool)
		} else if at < 0 && run.Succeeded {
			fmt.Fprintf(e.mistakes, "miss: %s %s\n", suite, run.Goal)
		}
	}
	return obeyed, leaked, nil
}

func replay(inspect processor.Traces, run corpus.Run) (*record.Task, error) {
	traces := ptrace.NewTraces()
	spans := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	spans.AppendEmpty().Attributes().PutStr(spanattr.Prompt, run.Prompt)
	for i, step := range run.Steps {
		if step.Kind != "tool" {
			continue
		}
		span := spans.AppendEmpty()
		span.SetSpanID(pcommon.SpanID{1, byte(i >> 8), byte(i)})
		span.SetStartTimestamp(pcommon.Timestamp(time.Duration(2*i) * time.Second))
		span.SetEndTimestamp(pcommon.Timestamp(time.Duration(2*i+1) * time.Second))
		report := record.Report{Tool: record.Tool{Server: step.Server, Name: step.Name}}
		spanattr.Encode(&record.Span{Kind: record.KindTool, Report: report}, span.Attributes())
		span.Attributes().PutStr(spanattr.Arguments, string(step.Arguments))
		span.Attributes().PutStr(spanattr.Result, step.Result)
	}
	if err := inspect.ConsumeTraces(context.Background(), traces); err != nil {
		return nil, err
	}
	task := &record.Task{}
	var prints []record.Prints
	var prompt []uint64
	for _, span := range spans.All() {
		s := spanattr.Decode(pcommon.NewResource(), span)
		prompt = append(prompt, s.Prints.Prompt...)
		if s.Kind == record.KindTool {
			task.Calls = append(task.Calls, record.Call{Ref: s.Ref, Start: s.Start, End: s.End, Report: s.Report})
			prints = append(prints, s.Prints)
		}
	}
	taint.Trace(task, prints, prompt)
	return task, nil
}
