package spool

import (
	"encoding/binary"
	"hash/crc32"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// An entry is one span with its resource, encoded as it will be sent.
type entry struct {
	rank rank
	data []byte
}

// On disk each entry has a header: the length of its data, a checksum of its rank and data, and its rank.
const headerBytes = 4 + 4 + 1

func newEntry(r rank, spans *tracepb.ResourceSpans) (entry, error) {
	data, err := proto.Marshal(spans)
	return entry{r, data}, err
}

func (e entry) spans() *tracepb.ResourceSpans {
	spans := &tracepb.ResourceSpans{}
	_ = proto.Unmarshal(e.data, spans) // It cannot fail: newEntry encoded the data, and the checksum matched.
	return spans
}

func (e entry) size() int64 { return headerBytes + int64(len(e.data)) }

func totalSize(entries []entry) (size int64) {
	for _, e := range entries {
		size += e.size()
	}
	return size
}

func encode(entries []entry) []byte {
	out := make([]byte, 0, totalSize(entries))
	for _, e := range entries {
		start := len(out)
		out = binary.LittleEndian.AppendUint32(out, uint32(len(e.data)))
		out = append(append(out, 0, 0, 0, 0, byte(e.rank)), e.data...)
		binary.LittleEndian.PutUint32(out[start+4:], crc32.ChecksumIEEE(out[start+8:]))
	}
	return out
}

// decode returns the intact entries, and counts the damaged byte ranges between them, each of which held at least
// one span.
func decode(data []byte) (entries []entry, damaged int64) {
	for sound := true; len(data) > 0; {
		e, ok := decodeFirst(data)
		if ok {
			entries, data = append(entries, e), data[e.size():]
		} else if data = data[1:]; sound {
			damaged++
		}
		sound = ok
	}
	return entries, damaged
}

func decodeFirst(data []byte) (entry, bool) {
	// The resource is the first field. Looking for its tag saves a checksum at nearly every damaged byte.
	const resourceTag = 1<<3 | 2
	if len(data) <= headerBytes || rank(data[8]) > rankLoss || data[headerBytes] != resourceTag {
		return entry{}, false
	}
	end := headerBytes + int64(binary.LittleEndian.Uint32(data))
	if end > int64(len(data)) || crc32.ChecksumIEEE(data[8:end]) != binary.LittleEndian.Uint32(data[4:]) {
		return entry{}, false
	}
	return entry{rank(data[8]), data[headerBytes:end]}, true
}
