package badrequest

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// A limit on bytes does not bound memory, since an empty span is two bytes on the wire and hundreds once decoded. So a
// request's weight is computed first: an estimate of its decoded size, in which one attribute counts as 1.
const (
	maxWeight = 3_000_000
	// heavy is the weight of a resource, a scope, a span or a log record.
	heavy = 16
	// maxDepth is about where the decoder gives up too.
	maxDepth = 10_000
)

var errTooHeavy = errors.New("the request has too many spans, records or attributes, or is not OTLP: send smaller batches")

// A messageType describes an OTLP message: its own weight, and the types of its fields that are messages too.
type messageType struct {
	weight int
	fields map[protowire.Number]*messageType
}

type fields = map[protowire.Number]*messageType

// tracesRequest and logsRequest describe the two OTLP requests. outline describes either down to its spans or log
// records, and leaves out what is inside those.
var tracesRequest, logsRequest, outline = messageTypes()

func messageTypes() (traces, logs, outline *messageType) {
	value, item := &messageType{}, &messageType{weight: 1}
	attribute := &messageType{1, fields{2: value}}
	value.fields = fields{5: {1, fields{1: item}}, 6: {1, fields{1: attribute}}}
	item.fields = value.fields
	request := func(record fields) *messageType {
		entity := &messageType{2, fields{3: {weight: 1}, 4: {weight: 1}}}
		scope := &messageType{heavy, fields{1: {0, fields{3: attribute}}, 2: {heavy, record}}}
		// The decoder also reads scopes from the deprecated field 1000.
		return &messageType{0, fields{1: {heavy, fields{1: {0, fields{1: attribute, 3: entity}}, 2: scope, 1000: scope}}}}
	}
	event, link := &messageType{2, fields{3: attribute}}, &messageType{2, fields{4: attribute}}
	return request(fields{9: attribute, 11: event, 13: link}), request(fields{5: value, 6: attribute}), request(nil)
}

// tooHeavy reports whether a request weighs more than maxWeight. No byte inside a span or log record weighs more than
// 1, so the outline plus the length is an upper bound, which spares most requests the full count.
func (s *messageType) tooHeavy(request []byte) bool {
	return outline.weigh(request, 0)+len(request) > maxWeight && s.weigh(request, 0) > maxWeight
}

// weigh returns the weight of an encoded message. It stops counting once that is over maxWeight.
func (s *messageType) weigh(message []byte, depth int) int {
	if depth > maxDepth {
		return maxWeight + 1
	}
	weight := s.weight
	for s.fields != nil && len(message) > 0 && weight <= maxWeight {
		number, kind, tag := protowire.ConsumeTag(message)
		length := tag
		if tag > 0 {
			length = protowire.ConsumeFieldValue(number, kind, message[tag:])
		}
		if length < 0 {
			// The decoder may be more forgiving, so the remaining bytes get the highest possible weight.
			return weight + len(message)/2*heavy
		}
		if inner := s.fields[number]; inner != nil && kind == protowire.BytesType {
			content, _ := protowire.ConsumeBytes(message[tag:])
			weight += inner.weigh(content, depth+1)
		}
		message = message[tag+length:]
	}
	return weight
}

// weighJSON returns the weight of an OTLP/JSON request. Each item of an array counts as 1, or as
// heavy at the depths where resources, scopes and spans or log records lie.
func weighJSON(text []byte) (weight int) {
	var open []byte
	for i := 0; i < len(text) && weight <= maxWeight; i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			continue
		case '{', '[':
			if open = append(open, text[i]); len(open) > 2*maxDepth {
				return maxWeight + 1
			}
		case '}', ']':
			open = open[:max(0, len(open)-1)]
			continue
		case ',':
		default:
			continue
		}
		switch depth := len(open); {
		case depth == 0 || open[depth-1] != '[':
		case depth == 2, depth == 4, depth == 6:
			weight += heavy
		default:
			weight++
		}
	}
	return weight
}
