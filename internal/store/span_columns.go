package store

import (
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

type span = record.Span

var (
	spanRef      = ref("", func(s *span) *record.Ref { return &s.Ref })
	spanReceived = flat(instant("received", func(s *span) *time.Time { return &s.Received }))
	printKey     = text("print_key", func(s *span) *string { return &s.Prints.Key })

	// anySpan holds the fields that agent spans and links have in common.
	anySpan = slices.Concat(spanRef,
		period(func(s *span) *time.Time { return &s.Start }, func(s *span) *time.Time { return &s.End }),
		[]field[span]{
			spanID("parent_id", func(s *span) *record.SpanID { return &s.Parent }),
			flag("failed", func(s *span) *record.Flag { return &s.Failed }),
			text("task_type", func(s *span) *string { return &s.TaskType }),
		})
)

var spansTable = table[span]{name: "raw_spans", received: spanReceived, columns: slices.Concat(
	flat(anySpan...),
	flat(
		text("kind", func(s *span) *record.Kind { return &s.Kind }),
		text("service", func(s *span) *string { return &s.Service }),
		text("environment", func(s *span) *string { return &s.Environment }),
		text("service_version", func(s *span) *string { return &s.Version }),
		text("dialect", func(s *span) *string { return &s.Dialect }),
		text("reporter", func(s *span) *record.Reporter { return &s.Reporter }),
		plain("weight", func(s *span) *float32 { return &s.Weight }),
		text("agent_name", func(s *span) *string { return &s.AgentName }),
		text("conversation", func(s *span) *string { return &s.Conversation }),
		text("user", func(s *span) *string { return &s.User }),
		text("process", func(s *span) *string { return &s.Process }),
		text("task_id", func(s *span) *string { return &s.TaskID }),
		flag("success", func(s *span) *record.Flag { return &s.Success }),
		text("model", func(s *span) *string { return &s.Model }),
		text("finish", func(s *span) *record.Finish { return &s.Finish }),
		toolset(func(s *span) **record.Toolset { return &s.Toolset }),
		printKey,
		plain("has_prompt", func(s *span) *bool { return &s.Prints.HasPrompt }),
	),
	flat(usageFields(func(s *span) *record.Usage { return &s.Usage })...),
	flat(reportFields(func(s *span) *record.Report { return &s.Report })...),
)}

var linksTable = table[span]{name: "raw_links", received: spanReceived, columns: slices.Concat(
	flat(anySpan...),
	flat(
		count("argument_bytes", func(s *span) *record.Count { return &s.ArgumentBytes }),
		list("destinations", func(s *span) *[]string { return &s.Destinations }),
	),
)}

var fingerprintsTable = table[span]{name: "raw_fingerprints", columns: slices.Concat(
	flat(spanRef...),
	flat(
		instant("ended", func(s *span) *time.Time { return &s.End }),
		printKey,
		list("prompt", func(s *span) *[]uint64 { return &s.Prints.Prompt }),
		list("arguments", func(s *span) *[]uint64 { return &s.Prints.Arguments }),
		list("bait", func(s *span) *[]uint64 { return &s.Prints.Bait }),
		list("returned", func(s *span) *[]uint64 { return &s.Prints.Returned }),
		list("secrets_returned", func(s *span) *[]uint64 { return &s.Prints.SecretsReturned }),
		list("secrets_sent", func(s *span) *[]uint64 { return &s.Prints.SecretsSent }),
	),
)}

func usageFields[R any](u func(*R) *record.Usage) []field[R] {
	return []field[R]{
		count("input_tokens", func(r *R) *record.Count { return &u(r).Input }),
		count("output_tokens", func(r *R) *record.Count { return &u(r).Output }),
		count("cache_read_tokens", func(r *R) *record.Count { return &u(r).CacheRead }),
		count("cache_write_tokens", func(r *R) *record.Count { return &u(r).CacheWrite }),
		count("reasoning_tokens", func(r *R) *record.Count { return &u(r).Reasoning }),
	}
}

func reportFields[R any](p func(*R) *record.Report) []field[R] {
	return []field[R]{
		text("server", func(r *R) *string { return &p(r).Tool.Server }),
		text("tool", func(r *R) *string { return &p(r).Tool.Name }),
		text("call_id", func(r *R) *string { return &p(r).CallID }),
		text("digest", func(r *R) *string { return &p(r).Digest }),
		text("pinned_digest", func(r *R) *string { return &p(r).PinnedDigest }),
		text("pin", func(r *R) *record.Pin { return &p(r).Pin }),
		plain("canary", func(r *R) *bool { return &p(r).Canary }),
		plain("capabilities", func(r *R) *uint8 { return (*uint8)(&p(r).Capabilities) }),
		count("argument_bytes", func(r *R) *record.Count { return &p(r).ArgumentBytes }),
		count("return_bytes", func(r *R) *record.Count { return &p(r).ReturnBytes }),
		count("return_tokens", func(r *R) *record.Count { return &p(r).ReturnTokens }),
		flag("truncated", func(r *R) *record.Flag { return &p(r).Truncated }),
		count("hits", func(r *R) *record.Count { return &p(r).Hits }),
		list("rules", func(r *R) *[]string { return &p(r).Rules }),
		text("excerpt", func(r *R) *string { return &p(r).Excerpt }),
		list("return_classes", func(r *R) *[]string { return &p(r).ReturnClasses }),
		list("argument_classes", func(r *R) *[]string { return &p(r).ArgumentClasses }),
		list("destinations", func(r *R) *[]string { return &p(r).Destinations }),
		text("arguments", func(r *R) *string { return &p(r).Arguments }),
		count("run_tokens", func(r *R) *record.Count { return &p(r).RunTokens }),
		count("tool_tokens", func(r *R) *record.Count { return &p(r).ToolTokens }),
		text("tripped", func(r *R) *string { return &p(r).Tripped }),
		text("decision", func(r *R) *record.Decision { return &p(r).Decision }),
		text("reason", func(r *R) *string { return &p(r).Reason }),
		text("approver", func(r *R) *string { return &p(r).Approver }),
	}
}
