package clickhouseexporter

import (
	"context"
	"slices"

	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/exporterhelper/xexporterhelper"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/model/pack"
)

// A request is what the queue holds. Spans are packed before they enter it, so
// it takes a fifth of the room that OTLP would, and needs no decoding on the way out.
type request struct {
	parcels      []*pack.Parcel
	spans, bytes int
}

func (r *request) add(p *pack.Parcel) {
	r.parcels, r.spans, r.bytes = append(r.parcels, p), r.spans+p.Count, r.bytes+p.Size()
}

func (r *request) ItemsCount() int { return r.spans }

func (r *request) BytesSize() int { return r.bytes }

// MergeSplit splits only between parcels, so a single parcel may exceed the size limit, most.
func (r *request) MergeSplit(_ context.Context, most int, sizer exporterhelper.RequestSizerType,
	other xexporterhelper.Request) ([]xexporterhelper.Request, error) {
	size := func(spans, bytes int) int {
		if sizer == exporterhelper.RequestSizerTypeItems {
			return spans
		}
		return bytes
	}
	rest := &request{}
	if other != nil {
		rest = other.(*request)
	}
	if most == 0 || size(r.spans+rest.spans, r.bytes+rest.bytes) <= most {
		for _, p := range rest.parcels {
			r.add(p)
		}
		return []xexporterhelper.Request{r}, nil
	}
	last := &request{}
	all := []xexporterhelper.Request{last}
	for _, p := range slices.Concat(r.parcels, rest.parcels) {
		if last.spans > 0 && size(last.spans+p.Count, last.bytes+p.Size()) > most {
			last = &request{}
			all = append(all, last)
		}
		last.add(p)
	}
	return all, nil
}

// encoding is how the persistent queue stores a request.
type encoding struct{ logger *zap.Logger }

func (encoding) Marshal(_ context.Context, r xexporterhelper.Request) ([]byte, error) {
	return pack.Marshal(r.(*request).parcels)
}

// Unmarshal never fails, because the queue would drop the item silently. It returns a row for raw_set_aside that
// records the loss.
func (e encoding) Unmarshal(data []byte) (context.Context, xexporterhelper.Request, error) {
	parcels, err := pack.Unmarshal(data)
	if err != nil {
		e.logger.Error("A request in the queue cannot be read, and its spans are lost", zap.Int("bytes", len(data)), zap.Error(err))
		parcels = []*pack.Parcel{lossReport(data)}
	}
	r := &request{}
	for _, p := range parcels {
		r.add(p)
	}
	return context.Background(), r, nil
}
