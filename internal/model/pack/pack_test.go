package pack_test

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/pack"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

var noon = time.Date(2026, 9, 22, 12, 0, 0, 0, time.UTC)

func records(t *testing.T, data []byte) []pack.Record {
	p, err := pack.Open(data)
	require.NoError(t, err)
	return slices.Collect(p.Records())
}

func full() (span record.Span, task record.Task) {
	storetest.Fill(&span, noon)
	storetest.Fill(&task, noon)
	span.Toolset = &record.Toolset{ID: span.Toolset.ID}
	for i := range task.Sightings {
		task.Sightings[i].Toolset = span.Toolset
	}
	task.Calls[0].Trace = task.Lead.Trace
	return span, task
}

func TestEveryFieldComesBackAndNoneIsLeftOver(t *testing.T) {
	span, task := full()
	var w pack.Writer
	for range 2 { // The second pack owes nothing to the first.
		w.Span(&span)
		w.Span(&record.Span{})
		w.Task(&task)
		w.Task(&record.Task{})
		all := records(t, w.Finish())
		require.Len(t, all, 4)

		var gotSpan record.Span
		var gotTask record.Task
		all[0].Span(&gotSpan)
		all[2].Task(&gotTask)
		assert.Equal(t, span, gotSpan)
		assert.Equal(t, task, gotTask)
		assert.Equal(t, span.Trace, all[0].Trace())
		all[1].Span(&gotSpan)
		all[3].Task(&gotTask)
		assert.Zero(t, gotSpan)
		assert.Zero(t, gotTask)
	}
}

// A queue may hold these bytes, so they must always mean this.
func TestTheFirstFormatIsStillRead(t *testing.T) {
	want := record.Span{
		Ref: record.Ref{Trace: record.TraceID{1}, Span: record.SpanID{2}}, Kind: record.KindTool, Start: noon, End: noon.Add(time.Second),
		Service: "support", Failed: record.No, Usage: record.Usage{Reasoning: record.Known(0)},
		Report: record.Report{Tool: record.Tool{Name: "lookup"}, ReturnBytes: record.Known(300), Rules: []string{"r"}, Approver: "support"},
		Prints: record.Prints{SecretsSent: []uint64{7}},
	}
	data, err := hex.DecodeString("010404746f6f6c07737570706f7274066c6f6f6b75700172410000000100000000000000000000000000000002000000" +
		"00000000081080" +
		"08280008ba0080a8a2bbc9b4d1d731ffa7d6b90701010002ac02010301010700000000000000844b2b44")
	require.NoError(t, err)
	var got record.Span
	records(t, data)[0].Span(&got)
	assert.Equal(t, want, got)
}

// The file holds a span with every field of release 0.1.0, and the pack and the attributes that this release made of it.
func TestEveryFieldOfTheFirstReleaseKeepsItsPlaceAndItsAttribute(t *testing.T) {
	text, err := os.ReadFile("testdata/span-0.1.0.json")
	require.NoError(t, err)
	var golden struct {
		Span       record.Span
		Pack       []byte
		Attributes json.RawMessage
	}
	require.NoError(t, json.Unmarshal(text, &golden))
	golden.Span.Toolset.ID = "toolset"
	var got record.Span
	records(t, golden.Pack)[0].Span(&got)
	assert.Equal(t, golden.Span, got)

	attrs := pcommon.NewMap()
	spanattr.Encode(&got, attrs)
	text, err = json.Marshal(attrs.AsRaw())
	require.NoError(t, err)
	assert.JSONEq(t, string(golden.Attributes), string(text))
}

func reseal(data []byte) {
	end := len(data) - 4
	binary.LittleEndian.PutUint32(data[end:], crc32.Checksum(data[:end], crc32.MakeTable(crc32.Castagnoli)))
}

func TestDamageIsRefusedAndCannotPanicEvenWithARightChecksum(t *testing.T) {
	span, _ := full()
	var w pack.Writer
	w.Span(&span)
	good, random := w.Finish(), rand.New(rand.NewPCG(1, 1))
	opened := 0
	for range 5000 {
		data := slices.Clone(good)
		data[len(data)-1-int(random.ExpFloat64()*300)%len(data)] ^= byte(1 + random.IntN(255))
		_, err := pack.Open(data)
		require.ErrorContains(t, err, "damaged")

		reseal(data)
		if p, err := pack.Open(data); err == nil {
			opened++
			for r := range p.Records() {
				r.Span(&span)
			}
		}
	}
	assert.Greater(t, opened, 1000)

	good[0]++
	reseal(good)
	_, err := pack.Open(good)
	assert.ErrorContains(t, err, "newer Toolvigil")
}

func TestAParcelKeepsItsToolsetsAndCutsSpansToWhatIsStored(t *testing.T) {
	var span record.Span
	storetest.Fill(&span, noon)
	link := span
	link.Kind, link.End = record.KindOther, noon.Add(1999*time.Nanosecond)
	var p pack.Packer
	p.Add(&span)
	p.Add(&link)
	p.SetAside(&span, "why")
	sent := []*pack.Parcel{p.Finish(), p.Finish()}
	data, err := pack.Marshal(sent)
	require.NoError(t, err)
	got, err := pack.Unmarshal(data)
	require.NoError(t, err)
	require.Equal(t, sent, got)
	assert.Equal(t, 3, got[0].Count)
	assert.Equal(t, []*record.Toolset{span.Toolset}, got[0].Toolsets)

	records(t, got[0].Spans)[1].Span(&link)
	assert.Equal(t, noon.Add(time.Microsecond), link.End)
	assert.Empty(t, link.Service)
	assert.Equal(t, span.Destinations, link.Destinations)
}
