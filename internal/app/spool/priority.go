package spool

import (
	"cmp"
	"strings"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/schemas"
)

// A rank says how much a span matters. When the spool overflows, the lowest ranks go first.
type rank uint8

const (
	rankRoutine rank = iota
	// rankContext is for what the collector may yet find harmful: lists of tools, calls that
	// handled a secret or would have been denied, and the calls just after a finding.
	rankContext
	// rankFinding is for what the guard denied, withheld or flagged.
	rankFinding
	// rankAlarm is for canaries and budget trips.
	rankAlarm
	// rankLoss is for reports of dropped spans, which are never dropped themselves.
	rankLoss
)

// A ranker ranks one guard's spans in the order in which they end.
type ranker struct {
	// suspect is the task or trace of the latest finding, and left is how many more of its spans count as context.
	suspect string
	left    int
}

// contextSpans is how many of a task's spans after a finding get rankContext, since they show the model's
// reaction.
const contextSpans = 32

func (r *ranker) rank(rs *tracepb.ResourceSpans) (highest rank) {
	for _, scope := range rs.GetScopeSpans() {
		for _, span := range scope.GetSpans() {
			own := ownRank(span.GetAttributes())
			task := cmp.Or(valueOf(span.GetAttributes(), schemas.AttrTaskID).GetStringValue(), string(span.GetTraceId()))
			if own >= rankFinding {
				r.suspect, r.left = task, contextSpans
			} else if task == r.suspect && r.left > 0 {
				own, r.left = rankContext, r.left-1
			}
			highest = max(highest, own)
		}
	}
	return highest
}

func ownRank(attrs []*commonpb.KeyValue) rank {
	text := func(key string) string { return valueOf(attrs, key).GetStringValue() }
	pinned, reason, isList := text(schemas.AttrToolPinnedDigest), text(schemas.AttrPolicyReason), text("mcp.method.name") == "tools/list"
	switch {
	case valueOf(attrs, schemas.AttrToolCanary).GetBoolValue(), text(schemas.AttrBudgetTripped) != "":
		return rankAlarm
	case text(schemas.AttrPolicyDecision) == string(record.Denied), isList && reason != "",
		valueOf(attrs, schemas.AttrSanitiserHits).GetIntValue() > 0, pinned != "" && pinned != cmp.Or(text(schemas.AttrToolDigest), pinned):
		return rankFinding
	case isList, strings.Contains(reason, "would have denied"),
		strings.Contains(text("gen_ai.tool.call.arguments"), record.StandIn), strings.Contains(text("gen_ai.tool.call.result"), record.StandIn):
		return rankContext
	}
	return rankRoutine
}

// valueOf returns nil, whose getters give zero values, if the key is absent.
func valueOf(attrs []*commonpb.KeyValue, key string) *commonpb.AnyValue {
	for _, a := range attrs {
		if a.GetKey() == key {
			return a.GetValue()
		}
	}
	return nil
}
