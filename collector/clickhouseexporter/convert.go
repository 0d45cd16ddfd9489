package clickhouseexporter

import (
	"context"
	"crypto/sha256"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.opentelemetry.io/collector/exporter/exporterhelper/xexporterhelper"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/toolvigil/toolvigil/internal/model/pack"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
	"github.com/toolvigil/toolvigil/internal/store"
)

// The reasons for setting a span aside, as the set_aside view shows them.
const (
	notNormalised = "not normalised"
	noID          = "no trace or span id"
	absurdTime    = "absurd time"
	unreadable    = "whole request unreadable in the queue"
)

// earliest is the oldest believable time. Age alone is never absurd, but a time
// before this is a zero, or seconds or milliseconds sent as nanoseconds.
var earliest = time.Date(1971, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	// longest is the longest plausible duration of a span. A longer span's start is taken to be wrong.
	longest = 30 * 24 * time.Hour
	// spansPerParcel lets a huge request be stored in several batches.
	spansPerParcel = 4096
)

// A converter packs spans for the queue.
type converter struct {
	skew     time.Duration
	logger   *zap.Logger
	toolsets *lru.Cache[string, *record.Toolset]
	packers  sync.Pool
	warn     rate.Sometimes
}

func newConverter(skew time.Duration, logger *zap.Logger) *converter {
	toolsets, _ := lru.New[string, *record.Toolset](256) // It fails only on a size below one.
	return &converter{
		skew: skew, logger: logger, toolsets: toolsets,
		packers: sync.Pool{New: func() any { return new(pack.Packer) }}, warn: rate.Sometimes{Interval: time.Minute},
	}
}

func (c *converter) convert(_ context.Context, traces ptrace.Traces) (xexporterhelper.Request, error) {
	packer := c.packers.Get().(*pack.Packer)
	defer c.packers.Put(packer)
	r, latest := &request{}, time.Now().Add(c.skew)
	var span record.Span
	for _, resource := range traces.ResourceSpans().All() {
		decoder := spanattr.NewDecoder(resource.Resource())
		for _, scope := range resource.ScopeSpans().All() {
			for _, in := range scope.Spans().All() {
				toolset := decoder.Decode(in, &span)
				if why, lost := spanattr.Loss(in); lost > 0 {
					span.StandFor(lost)
					c.warnOnce(why)
					packer.SetAside(&span, why)
				} else if why := repairTimes(&span, latest); why != "" {
					c.warnOnce(why)
					packer.SetAside(&span, why)
				} else {
					span.Toolset = c.toolset(toolset)
					packer.Add(&span)
				}
				if packer.Len() == spansPerParcel {
					r.add(packer.Finish())
				}
			}
		}
	}
	if packer.Len() > 0 {
		r.add(packer.Finish())
	}
	return r, nil
}

func (c *converter) warnOnce(why string) {
	c.warn.Do(func() {
		c.logger.Warn("Some spans were set aside; `toolvigil status` counts them", zap.String("first_reason", why))
	})
}

// lossReport returns a rejected row that represents a queued request which cannot be read. Its id is a hash of the
// request, so a retry does not count it twice.
func lossReport(request []byte) *pack.Parcel {
	sum := sha256.Sum256(request)
	var p pack.Packer
	p.SetAside(&record.Span{Ref: record.Ref{Trace: record.TraceID(sum[:])}, Start: time.Unix(0, 0), End: time.Unix(0, 0)}, unreadable)
	return p.Finish()
}

// repairTimes replaces an implausible start or end with the other, or says why the span must be rejected.
func repairTimes(s *record.Span, latest time.Time) (why string) {
	believable := func(t time.Time) bool { return t.After(earliest) && !t.After(latest) }
	switch {
	case s.Kind == "":
		return notNormalised
	case s.Trace == record.TraceID{} || s.Span == record.SpanID{}:
		return noID
	case !believable(s.Start) && !believable(s.End):
		return absurdTime
	case !believable(s.End):
		s.End = s.Start
	case !believable(s.Start) || s.Start.After(s.End) || s.End.Sub(s.Start) > longest:
		s.Start = s.End
	}
	return ""
}

func (c *converter) toolset(text string) *record.Toolset {
	if text == "" {
		return nil
	}
	if t, ok := c.toolsets.Get(text); ok {
		return t
	}
	t, err := store.ParseToolset(text)
	if err != nil {
		return nil // Our processors did not write it. The span loses only this field.
	}
	c.toolsets.Add(strings.Clone(text), t)
	return t
}
