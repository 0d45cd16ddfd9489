package faults

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
)

// A packer compresses a body that is a piece many times over, at the cost of once.
type packer func(t *testing.T, piece []byte, times int) []byte

// frames is a packer for the formats in which one stream may follow another.
func frames[W io.WriteCloser](open func(io.Writer) W) packer {
	return func(t *testing.T, piece []byte, times int) []byte {
		var frame bytes.Buffer
		w := open(&frame)
		_, err := w.Write(piece)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return bytes.Repeat(frame.Bytes(), times)
	}
}

var (
	packGzip = frames(gzip.NewWriter)
	packLZ4  = frames(lz4.NewWriter)
	packZstd = frames(func(w io.Writer) *zstd.Encoder {
		encoder, _ := zstd.NewWriter(w) // Only an option can make it fail.
		return encoder
	})
	packSnappyFrames = frames(func(w io.Writer) *s2.Writer { return s2.NewWriter(w, s2.WriterSnappyCompat()) })
)

func packZlib(t *testing.T, piece []byte, times int) []byte {
	var block bytes.Buffer
	w, err := flate.NewWriter(&block, flate.DefaultCompression)
	require.NoError(t, err)
	_, err = w.Write(piece)
	require.NoError(t, err)
	require.NoError(t, w.Flush())
	// It has no end, which no reader with a limit gets to miss.
	return append([]byte{0x78, 0x9c}, bytes.Repeat(block.Bytes(), times)...)
}

func packSnappyBlock(_ *testing.T, piece []byte, times int) []byte {
	block := s2.EncodeSnappy(nil, piece)
	_, n := binary.Uvarint(block)
	return append(binary.AppendUvarint(nil, uint64(len(piece)*times)), bytes.Repeat(block[n:], times)...)
}

// The encodings that the receiver takes.
var (
	httpPackers = map[string]packer{
		"gzip": packGzip, "zlib": packZlib, "deflate": packZlib, "zstd": packZstd, "lz4": packLZ4,
		"snappy": packSnappyBlock, "x-snappy-framed": packSnappyFrames,
	}
	grpcPackers = map[string]packer{"gzip": packGzip, "zstd": packZstd, "snappy": packSnappyFrames}
)

// nested wraps a message in fields, of which the first is outermost.
func nested(message []byte, fields ...protowire.Number) []byte {
	var headers [][]byte
	length := len(message)
	for _, field := range slices.Backward(fields) {
		header := protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(length))
		headers, length = append(headers, header), length+len(header)
	}
	slices.Reverse(headers)
	return append(bytes.Join(headers, nil), message...)
}

// The paths from a request to its parts. Traces and logs differ only inside a record.
var (
	toScope         = []protowire.Number{1, 2}
	toResourceValue = []protowire.Number{1, 1, 1, 2}
)

// swarms are within the limit on size once unpacked, and hundreds of times larger once decoded.
func swarms() (protobuf, json map[string][]byte) {
	const n = 8 << 20
	array := slices.Concat(toResourceValue, []protowire.Number{5})
	return map[string][]byte{
			"empty records":    nested(bytes.Repeat(nested(nil, 2), n), toScope...),
			"empty resources":  bytes.Repeat(nested(nil, 1), n),
			"empty values":     nested(bytes.Repeat(nested(nil, 1), n), array...),
			"empty attributes": nested(bytes.Repeat(append(nested(nil, 6), nested(nil, 9)...), n/2), 1, 2, 2),
			"deep values":      nested(nil, slices.Concat(toResourceValue, slices.Repeat([]protowire.Number{5, 1}, 50_000))...),
		}, map[string][]byte{
			"empty spans": slices.Concat([]byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[`),
				bytes.Repeat([]byte("{},"), n/4), []byte("{}]}]}]}")),
			"deep values": slices.Concat([]byte(`{"resourceSpans":[{"resource":{"attributes":[{"value":`),
				bytes.Repeat([]byte(`{"arrayValue":{"values":[`), n/32)),
		}
}

// postHTTP reads an answer that comes while the body is still being sent, which an http.Client may miss.
func postHTTP(t *testing.T, url, contentType, encoding string, body []byte) (status int, answer string) {
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	require.NoError(t, err)
	request.Header = http.Header{"Content-Type": {contentType}, "Content-Encoding": {encoding}}
	conn, err := net.Dial("tcp", request.Host)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(*patience)))
	go func() { _ = request.Write(conn) }()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 500))
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// postGRPC makes a call whose message is compressed already, which a gRPC client cannot.
func postGRPC(t *testing.T, url, encoding string, message []byte) (codes.Code, string) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	body := append(binary.BigEndian.AppendUint32([]byte{1}, uint32(len(message))), message...)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(body))
	require.NoError(t, err)
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Grpc-Encoding": {encoding}, "Te": {"trailers"}}
	response, err := transport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	require.NoError(t, err)
	field := func(name string) string { return response.Header.Get(name) + response.Trailer.Get(name) }
	code, err := strconv.Atoi(field("Grpc-Status"))
	require.NoError(t, err)
	return codes.Code(code), field("Grpc-Message")
}
