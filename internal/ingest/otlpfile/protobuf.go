package otlpfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// resourceTag starts each resource of a request: field 1, with a length.
const resourceTag = 0x0a

// isFramed recognises the file exporter's framing, which it uses for protobuf
// and for anything compressed: each message follows its length in four bytes.
func isFramed(head []byte) bool {
	for len(head) >= 4 && binary.BigEndian.Uint32(head) == 0 {
		head = head[4:] // An empty request.
	}
	return len(head) > 4 && head[0] < '\t' &&
		(head[4] == resourceTag || head[4] == '{' || bytes.HasPrefix(head[4:], zstdMagic))
}

// isProtobuf recognises a request without framing. Its first byte equals a line break, so it
// is told from text by the control bytes that protobuf always has and text never does.
func isProtobuf(head []byte) bool {
	return len(head) > 1 && head[0] == resourceTag && head[1] != 0 &&
		slices.ContainsFunc(head, func(c byte) bool { return c < '\t' || c > '\r' && c < 0x1a })
}

func readFrames(r *bufio.Reader, b *batcher, layer int) error {
	for n := 1; ; n++ {
		var size uint32
		err := binary.Read(r, binary.BigEndian, &size)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			err = damaged(err)
		} else {
			frame := &io.LimitedReader{R: r, N: int64(size)}
			if err = decode(frame, b, layer+1); err == nil && frame.N > 0 {
				err = errTruncated
			}
		}
		if foreign, ok := errors.AsType[*formatError](err); ok && b.isOTLP {
			err = errors.New("it is damaged: " + foreign.found)
		}
		if err != nil {
			return fmt.Errorf("message %d: %w", n, err)
		}
	}
}

// readProtobuf reads a request one resource at a time. Requests joined end to
// end are one request, in protobuf.
func readProtobuf(r *bufio.Reader, b *batcher) error {
	invalid := func(cause string) error {
		if b.isOTLP {
			return errors.New("invalid protobuf: " + cause)
		}
		return &formatError{"it is binary data"}
	}
	for {
		tag, err := r.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return damaged(err)
		}
		if tag != resourceTag {
			return invalid("a request holds something other than resources")
		}
		size, err := binary.ReadUvarint(r)
		if err != nil {
			return damaged(err)
		}
		if size > maxRecordBytes {
			return invalid(fmt.Sprintf("a resource claims more than %d MiB", maxRecordBytes>>20))
		}
		// The buffer grows with what is there, not with what the length claims.
		request := bytes.NewBuffer(binary.AppendUvarint([]byte{tag}, size))
		if _, err := io.CopyN(request, r, int64(size)); err != nil {
			return damaged(err)
		}
		if sig := signalOf(request.Bytes()); sig != nil {
			if err := sig.addProto(b, request.Bytes()); err != nil {
				return invalid(err.Error())
			}
		}
		b.isOTLP = true
		if err := b.flushIfFull(); err != nil {
			return err
		}
	}
}

// eachField calls visit with each field of a message, until it returns false.
func eachField(message []byte, visit func(number protowire.Number, kind protowire.Type, content []byte) bool) {
	for len(message) > 0 {
		number, kind, n := protowire.ConsumeField(message)
		if n < 0 {
			return
		}
		_, _, tagBytes := protowire.ConsumeTag(message)
		var content []byte
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(message[tagBytes:])
		}
		if !visit(number, kind, content) {
			return
		}
		message = message[n:]
	}
}

// firstAt returns the first message that is not empty at a path of field numbers.
func firstAt(message []byte, path ...protowire.Number) (found []byte) {
	if len(path) == 0 {
		return message
	}
	eachField(message, func(number protowire.Number, _ protowire.Type, content []byte) bool {
		if number == path[0] {
			found = firstAt(content, path[1:]...)
		}
		return len(found) == 0
	})
	return found
}

// signalOf tells whether a request holds traces or logs, and returns nil for metrics. The
// outer levels of all three are the same in protobuf, so it looks at the first record's fields.
func signalOf(request []byte) *signal {
	record := firstAt(request, 1, 2, 2)
	if len(record) == 0 {
		return traces // Whether it is empty or damaged, decoding will tell.
	}
	timed := false
	eachField(record, func(number protowire.Number, kind protowire.Type, _ []byte) bool {
		timed = kind == protowire.Fixed64Type && (number == 7 || number == 8)
		return !timed
	})
	// Field 1 is a span's trace id, a metric's name, and a log record's time.
	switch first := firstAt(record, 1); {
	case timed, len(first) == 16 && len(firstAt(record, 2)) == 8:
		return traces
	case len(first) > 0:
		return nil
	}
	return logs
}
