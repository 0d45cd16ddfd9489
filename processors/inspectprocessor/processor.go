package inspectprocessor

import (
	"context"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/content/fingerprint"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
	"github.com/toolvigil/toolvigil/processors/internal/textcache"
)

// How much memory the results for repeated text may take.
const (
	toolsetCacheBytes = 64 << 20
	promptCacheBytes  = 8 << 20
)

type inspector struct {
	settings *textfile.Reloader[*settings]
	// key is nil if there is none.
	key      *fingerprint.Key
	toolsets *textcache.Cache[string]
	prompts  *textcache.Cache[[]uint64]
}

func newInspector(cfg *Config, logger *zap.Logger) (*inspector, error) {
	key, err := cfg.key()
	if err != nil {
		return nil, err
	}
	file, err := textfile.NewReloader(cfg.Policy, loadSettings, func(err error) {
		if err != nil {
			logger.Error("The edited policy is broken, so the last good one stays in force", zap.Error(err))
		}
	})
	if err != nil {
		return nil, err
	}
	return &inspector{
		settings: file,
		key:      key,
		toolsets: textcache.New(toolsetCacheBytes, func(text string) int { return len(text) }),
		prompts:  textcache.New(promptCacheBytes, func(prints []uint64) int { return 8 * cap(prints) }),
	}, nil
}

func (in *inspector) process(_ context.Context, traces ptrace.Traces) (ptrace.Traces, error) {
	set := in.settings.Get()
	for _, resource := range traces.ResourceSpans().All() {
		for key, value := range resource.Resource().Attributes().All() {
			in.maskValue(set, key, value)
		}
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				in.inspect(set, resource.Resource(), span)
			}
		}
	}
	return traces, nil
}

// content holds the text attributes that inspect removes from a span. A field is nil if its attribute was absent.
type content struct{ arguments, result, failure, prompt *string }

func (c *content) slot(key string) **string {
	switch key {
	case spanattr.Arguments:
		return &c.arguments
	case spanattr.Result:
		return &c.result
	case spanattr.Error:
		return &c.failure
	case spanattr.Prompt:
		return &c.prompt
	}
	return nil
}

func (in *inspector) inspect(set *settings, resource pcommon.Resource, span ptrace.Span) {
	var c content
	attrs := span.Attributes()
	attrs.RemoveIf(func(key string, value pcommon.Value) bool {
		switch slot := c.slot(key); {
		case slot != nil:
			*slot = new(value.AsString())
			return true
		case key == spanattr.Toolset:
			value.SetStr(in.toolsets.Get(value.Str(), in.inspectToolset))
		case key != spanattr.Kind:
			in.maskValue(set, key, value)
		}
		return false
	})
	if c == (content{}) {
		return
	}
	s := spanattr.Decode(resource, span)
	if in.key != nil {
		s.Prints.Key = in.key.ID()
		if c.prompt != nil {
			s.Prints.HasPrompt = true
			s.Prints.Prompt = in.prompts.Get(*c.prompt, in.promptPrints)
		}
	}
	if c.arguments != nil || c.result != nil || c.failure != nil {
		in.inspectCall(set, &s, c)
	}
	spanattr.Encode(&s, attrs)
}
