package pack

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A Parcel is a batch of packed spans with the toolsets that they refer to. It is the unit that the exporter queues and
// stores.
type Parcel struct {
	// Count is the number of spans, usable or not.
	Count int
	// Spans is a pack of the usable spans.
	Spans []byte
	// Aside is a pack of the rejected spans. The Reason of each says why it was rejected.
	Aside []byte
	// Toolsets holds the toolsets that Spans refer to, each once.
	Toolsets []*record.Toolset
}

// A Packer builds parcels, one after another. The zero value is ready for use.
type Packer struct {
	spans, aside Writer
	toolsets     map[string]*record.Toolset
}

// Add adds a usable span, and first cuts it down to what the store keeps, so that
// a task is the same whether it is assembled from packed spans or stored ones.
func (p *Packer) Add(s *record.Span) {
	s.Start, s.End = s.Start.Add(-subMicro(s.Start)), s.End.Add(-subMicro(s.End))
	if s.Kind == record.KindOther {
		*s = record.Span{
			Ref: s.Ref, Parent: s.Parent, Kind: s.Kind, Start: s.Start, End: s.End, Failed: s.Failed, TaskType: s.TaskType,
			Report: record.Report{ArgumentBytes: s.ArgumentBytes, Destinations: s.Destinations},
		}
	}
	if t := s.Toolset; t != nil {
		if p.toolsets == nil {
			p.toolsets = map[string]*record.Toolset{}
		}
		p.toolsets[t.ID] = t
	}
	p.spans.Span(s)
}

func subMicro(t time.Time) time.Duration { return time.Duration(t.Nanosecond()) % time.Microsecond }

// SetAside adds a span that cannot be used.
func (p *Packer) SetAside(s *record.Span, why string) {
	p.aside.Span(&record.Span{
		Ref: s.Ref, Kind: s.Kind, Start: s.Start, End: s.End, Service: s.Service, Report: record.Report{Tool: s.Tool, Reason: why},
	})
}

// Len returns the number of spans since the last Finish.
func (p *Packer) Len() int { return p.spans.Len() + p.aside.Len() }

// Finish returns the parcel, and starts another.
func (p *Packer) Finish() *Parcel {
	parcel := &Parcel{Count: p.Len(), Spans: p.spans.Finish(), Aside: p.aside.Finish(), Toolsets: slices.Collect(maps.Values(p.toolsets))}
	clear(p.toolsets)
	return parcel
}

// Size returns about how many bytes the parcel takes.
func (p *Parcel) Size() int {
	const perDefinition = 200
	size := len(p.Spans) + len(p.Aside)
	for _, t := range p.Toolsets {
		for i := range t.Definitions {
			size += len(t.Definitions[i].Text) + perDefinition
		}
	}
	return size
}

// Marshal lays parcels out as the queue keeps them. Each is its count, its two
// packs and a JSON object of its toolsets by id, the last three after their
// lengths. A version byte comes before them all, and a CRC-32C after.
func Marshal(parcels []*Parcel) ([]byte, error) {
	out := []byte{version}
	for _, p := range parcels {
		byID := make(map[string]*record.Toolset, len(p.Toolsets))
		for _, t := range p.Toolsets {
			byID[t.ID] = t
		}
		toolsets, err := json.Marshal(byID)
		if err != nil {
			return nil, err
		}
		const framing = 4*binary.MaxVarintLen32 + sumSize
		out = binary.AppendUvarint(slices.Grow(out, len(p.Spans)+len(p.Aside)+len(toolsets)+framing), uint64(p.Count))
		for _, part := range [...][]byte{p.Spans, p.Aside, toolsets} {
			out = append(binary.AppendUvarint(out, uint64(len(part))), part...)
		}
	}
	return appendChecksum(out), nil
}

// Unmarshal reads what Marshal wrote. The result refers to data, which must not change.
func Unmarshal(data []byte) ([]*Parcel, error) {
	c, err := verify(data)
	var parcels []*Parcel
	for err == nil && len(c.data) > 0 {
		p := &Parcel{Count: c.length(), Spans: c.take(c.length()), Aside: c.take(c.length())}
		var byID map[string]*record.Toolset
		err = json.Unmarshal(c.take(c.length()), &byID)
		for id, t := range byID {
			if t != nil {
				t.ID, p.Toolsets = id, append(p.Toolsets, t)
			}
		}
		parcels = append(parcels, p)
	}
	if err != nil {
		return nil, err
	}
	return parcels, nil
}
