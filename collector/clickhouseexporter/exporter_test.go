package clickhouseexporter

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/model/pack"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestMend(t *testing.T) {
	now := time.Date(2026, 9, 22, 14, 0, 0, 0, time.UTC)
	before, zero, millis, future := now.Add(-time.Second), time.Unix(0, 0), time.Unix(0, now.UnixMilli()), now.AddDate(200, 0, 0)
	old := now.AddDate(-40, 0, 0)
	for name, c := range map[string]struct {
		start, end time.Time
		want       record.Period
		why        string
	}{
		"fine":                {start: before, end: now, want: record.Period{From: before, To: now}},
		"merely old":          {start: old, end: old, want: record.Period{From: old, To: old}},
		"no start":            {start: zero, end: now, want: record.Period{From: now, To: now}},
		"no end":              {start: before, end: zero, want: record.Period{From: before, To: before}},
		"ends before":         {start: now, end: before, want: record.Period{From: before, To: before}},
		"lasts decades":       {start: old, end: now, want: record.Period{From: now, To: now}},
		"ends in the far off": {start: before, end: future, want: record.Period{From: before, To: before}},
		"milliseconds":        {start: millis, end: millis, why: absurdTime},
		"all in the far off":  {start: future, end: future, why: absurdTime},
	} {
		s := &record.Span{Ref: record.Ref{Trace: record.TraceID{1}, Span: record.SpanID{1}}, Kind: record.KindTool, Start: c.start, End: c.end}
		if assert.Equal(t, c.why, repairTimes(s, now.Add(time.Hour)), name); c.why == "" {
			assert.Equal(t, c.want, s.Period(), name)
		}
	}
	assert.Equal(t, noID, repairTimes(&record.Span{Kind: record.KindTool}, now))
	assert.Equal(t, notNormalised, repairTimes(&record.Span{}, now))
}

func TestTheDefaultsNeverGiveUpAndCountBytes(t *testing.T) {
	c := defaultConfig().(*Config)
	require.NoError(t, errors.Join(c.Validate(), c.Queue.Get().Validate(), componenttest.CheckConfigStruct(c)))
	assert.Zero(t, c.Retry.MaxElapsedTime)
	assert.Equal(t, "bytes", c.Queue.Get().Sizer.String())
}

type fullDisk struct{ disk }

func (fullDisk) CheckRoom() error { return errors.New("no room") }

func TestAFullDiskPushesBackWithARetryableError(t *testing.T) {
	err := (&gate{disk: fullDisk{}}).ConsumeTraces(t.Context(), ptrace.NewTraces())
	require.Error(t, err)
	assert.False(t, consumererror.IsPermanent(err))
}

func TestAMissingStoreFailsTheStart(t *testing.T) {
	factory := NewFactory()
	e, err := factory.CreateTraces(t.Context(), exportertest.NewNopSettings(factory.Type()), factory.CreateDefaultConfig())
	require.NoError(t, err)
	assert.ErrorContains(t, e.Start(t.Context(), componenttest.NewNopHost()), "`store` names \"toolvigil_store\"")
	assert.NoError(t, component.Component(e).Shutdown(t.Context()))
}

func requestOf(t *testing.T, spans int) *request {
	traces := ptrace.NewTraces()
	list := traces.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for range spans {
		list.AppendEmpty()
	}
	r, err := newConverter(time.Hour, zap.NewNop()).convert(t.Context(), traces)
	require.NoError(t, err)
	return r.(*request)
}

func TestBatchesAreSplitBetweenParcelsAndLoseNoSpan(t *testing.T) {
	for most, want := range map[int][]int{0: {10_010}, 10_010: {10_010}, 9000: {8202, 1808}, 100: {10, 4096, 4096, 1808}} {
		parts, err := requestOf(t, 10).MergeSplit(t.Context(), most, exporterhelper.RequestSizerTypeItems, requestOf(t, 10_000))
		require.NoError(t, err)
		var got []int
		for _, part := range parts {
			got = append(got, part.ItemsCount())
		}
		assert.Equal(t, want, got, most)
	}
}

func TestADamagedRequestInTheQueueIsCountedAsSetAside(t *testing.T) {
	e := encoding{zap.NewNop()}
	sent := requestOf(t, 3)
	data, err := e.Marshal(t.Context(), sent)
	require.NoError(t, err)
	_, got, err := e.Unmarshal(data)
	require.NoError(t, err)
	assert.Equal(t, sent, got)

	data[len(data)/2]++
	_, got, err = e.Unmarshal(data)
	require.NoError(t, err)
	aside, err := pack.Open(got.(*request).parcels[0].Aside)
	require.NoError(t, err)
	var reasons []string
	for r := range aside.Records() {
		var s record.Span
		r.Span(&s)
		reasons = append(reasons, s.Reason)
	}
	assert.Equal(t, []string{unreadable}, reasons)
}
