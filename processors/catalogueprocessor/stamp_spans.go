package catalogueprocessor

import (
	"encoding/json"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
	"github.com/toolvigil/toolvigil/processors/internal/textcache"
	"github.com/toolvigil/toolvigil/schemas"
)

// stamper adds to spans what one version of the policy and the lock say about their tools. It is safe for concurrent use.
type stamper struct {
	policy *policy.Policy
	// lock and index are nil without a lock.
	lock  *catalogue.Lock
	index *catalogue.Index
	// toolsets caches the stamped lists of tools. The key says whether the lock governs the agent's environment.
	toolsets map[bool]*textcache.Cache[string]
}

func newStamper(p *policy.Policy, lock *catalogue.Lock) *stamper {
	const cacheBytes = 64 << 20
	size := func(text string) int { return len(text) }
	s := &stamper{policy: p, lock: lock}
	s.toolsets = map[bool]*textcache.Cache[string]{true: textcache.New(cacheBytes, size), false: textcache.New(cacheBytes, size)}
	if lock != nil {
		s.index = catalogue.NewIndex(lock)
	}
	return s
}

func (s *stamper) stamp(traces ptrace.Traces) {
	var marks record.Span // Encode would move one to the heap for every span.
	for _, resource := range traces.ResourceSpans().All() {
		locked := s.lock != nil && s.lock.Governs(spanattr.String(resource.Resource().Attributes(), spanattr.Environment))
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				attrs := span.Attributes()
				if record.Kind(spanattr.String(attrs, spanattr.Kind)) == record.KindTool && s.judgeCall(attrs, locked, &marks.Report) {
					spanattr.EncodeVerdicts(&marks, attrs)
					// If only the lock knows the tool's full name, the inspect processor did not see its declared
					// capabilities.
					if !marks.Capabilities.MaySend() {
						attrs.Remove(spanattr.Destinations)
					}
				}
				if locked || len(s.policy.Suppress) > 0 {
					s.stampToolset(attrs, locked)
				}
			}
		}
	}
}

// judgeCall sets the call's canary flag, capabilities and pin state in marks, and reports whether any is set. A
// canary flag that is already on the span is not repeated.
func (s *stamper) judgeCall(attrs pcommon.Map, locked bool, marks *record.Report) bool {
	approved := spanattr.String(attrs, schemas.AttrToolPinnedDigest)
	if !locked && approved == "" && len(s.policy.Canaries) == 0 && len(s.policy.Tools) == 0 {
		return false
	}
	tool := record.Tool{Server: spanattr.String(attrs, schemas.AttrToolServer), Name: spanattr.String(attrs, spanattr.ToolName)}
	digest := spanattr.String(attrs, schemas.AttrToolDigest)
	*marks = record.Report{Canary: s.policy.IsCanary(tool), Capabilities: s.policy.Capabilities(tool)}

	// A reporter may state digests of a scheme of its own, which can only be compared with each other.
	if digest != "" && approved != "" {
		marks.Pin = record.Pinned
		if digest != approved {
			marks.Pin = record.Drifted
		}
	}
	if locked && tool.Name != "" {
		verdict := s.index.JudgeCall(tool, digest)
		if marks.Pin != record.Drifted {
			marks.Pin = verdict.State
			// If the span's digest is of another scheme, our pinned digest would differ from it and look like drift.
			if verdict.Pin != nil && catalogue.IsDigest(digest) {
				marks.PinnedDigest = verdict.Pin.Digest
			}
		}
		// The lock may know the tool's full name where the span does not.
		if verdict.Tool.Name != "" && verdict.Tool != tool {
			marks.Canary = marks.Canary || s.policy.IsCanary(verdict.Tool)
			if declared := s.policy.Capabilities(verdict.Tool); declared != 0 {
				marks.Capabilities = declared
			}
		}
	}
	return marks.Canary || marks.Capabilities != 0 || marks.Pin != ""
}

func (s *stamper) stampToolset(attrs pcommon.Map, locked bool) {
	if text := spanattr.String(attrs, spanattr.Toolset); text != "" {
		attrs.PutStr(spanattr.Toolset, s.toolsets[locked].Get(text, func(text string) string { return s.judgeToolset(text, locked) }))
	}
}

// judgeToolset adds pin states to a toolset's JSON and removes suppressed findings. Invalid JSON is returned
// unchanged, for the exporter to reject and count.
func (s *stamper) judgeToolset(text string, locked bool) string {
	var toolset record.Toolset
	if json.Unmarshal([]byte(text), &toolset) != nil {
		return text
	}
	for i := range toolset.Definitions {
		s.judgeDefinition(&toolset.Definitions[i], locked)
	}
	stamped, err := json.Marshal(toolset)
	if err != nil {
		return text
	}
	return string(stamped)
}

func (s *stamper) judgeDefinition(d *record.Definition, locked bool) {
	var verdict catalogue.Verdict
	if locked {
		verdict = s.index.JudgeDefinition(d)
		d.Pin, d.PinnedDigest, d.Change = verdict.State, "", verdict.Change
		if verdict.Pin != nil {
			d.PinnedDigest = verdict.Pin.Digest
		}
	}
	d.Findings = slices.DeleteFunc(d.Findings, func(f record.Finding) bool {
		_, suppressed := s.policy.Suppressed(f.Rule, d.Tool, d.Digest)
		return suppressed || verdict.State == record.Pinned && s.acceptedAsPinned(d, f, verdict)
	})
}

// acceptedAsPinned reports whether a finding was suppressed or overridden on the pinned version of a tool. If a
// framework rewrote the definition, only findings in its description qualify: no other field is compared with the
// pin.
func (s *stamper) acceptedAsPinned(d *record.Definition, f record.Finding, verdict catalogue.Verdict) bool {
	if d.Source != record.SourceList && d.Digest != verdict.Pin.Digest && f.Path != "description" {
		return false
	}
	_, suppressed := s.policy.Suppressed(f.Rule, verdict.Tool, verdict.Pin.Digest)
	return suppressed || verdict.Pin.Override.Covers(f.Rule)
}
