package normaliseprocessor

import (
	"context"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/ingest/dialect"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

type normaliser struct {
	reader *textfile.Reloader[*dialect.Reader]
}

func newNormaliser(cfg *Config, logger *zap.Logger) (*normaliser, error) {
	reader, err := textfile.NewReloader(cfg.Policy, loadReader, func(err error) {
		if err != nil {
			logger.Warn("The policy was edited and cannot be read, so the previous one stays in force", zap.Error(err))
		}
	})
	if err != nil {
		return nil, err
	}
	return &normaliser{reader: reader}, nil
}

func loadReader(path string) (*dialect.Reader, error) {
	p, err := policy.Load(path)
	if err != nil {
		return nil, err
	}
	return dialect.NewReader(&p.Attributes), nil
}

func (n *normaliser) process(_ context.Context, traces ptrace.Traces) (ptrace.Traces, error) {
	reader := n.reader.Get()
	for _, rs := range traces.ResourceSpans().All() {
		for _, ss := range rs.ScopeSpans().All() {
			scope := reader.Scope(rs.Resource(), ss.Scope())
			for _, span := range ss.Spans().All() {
				if !spanattr.KeepLoss(span) {
					scope.Read(span).Write(span)
				}
			}
			pcommon.NewInstrumentationScope().MoveTo(ss.Scope())
			ss.SetSchemaUrl("")
		}
		dialect.ReduceResource(rs.Resource())
		rs.SetSchemaUrl("")
	}
	return traces, nil
}
