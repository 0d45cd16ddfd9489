package otlpfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

const formatAdvice = "record OTLP as JSON or protobuf, for example with the OpenTelemetry Collector's file exporter"

// A formatError says that a file was never OTLP, as opposed to being damaged.
type formatError struct{ found string }

func (e *formatError) Error() string { return "unknown format: " + e.found + "; " + formatAdvice }

// A lineError is an error with the number of the line on which it occurred.
type lineError struct {
	line  int
	cause error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.cause) }
func (e *lineError) Unwrap() error { return e.cause }

// A sinkError wraps an error of the Sink, so that it is not reported as a fault in the file.
type sinkError struct{ error }

var errTruncated = errors.New("the file ends in the middle of a record; " +
	"if it was cut short or is still being written, remove its last record")

// damaged turns a read error into a message for the user. An early end of file becomes errTruncated.
func damaged(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errTruncated
	}
	return fmt.Errorf("cannot read it: %w", err)
}

// binaries are the binary formats that people mistake for OTLP, by their magic bytes.
var binaries = []struct {
	offset       int
	magic, found string
}{
	{0, "PK\x03\x04", "it is a zip archive, which must be unpacked first"},
	{257, "ustar", "it is a tar archive, which must be unpacked first"},
	{0, "BZh", "it is compressed with bzip2, and only gzip and zstd are read"},
	{0, "\xfd7zXZ", "it is compressed with xz, and only gzip and zstd are read"},
	{0, "PAR1", "it looks like Parquet"},
	{0, "\xff\xfe\x00\x00", "it is UTF-32 text, which must be saved as UTF-8"},
	{0, "\x00\x00\xfe\xff", "it is UTF-32 text, which must be saved as UTF-8"},
}

func knownBinary(head []byte) string {
	for _, b := range binaries {
		if len(head) > b.offset && bytes.HasPrefix(head[b.offset:], []byte(b.magic)) {
			return b.found
		}
	}
	return ""
}

// describeText says what a file that does not start as JSON seems to be.
func describeText(head []byte) string {
	line, _, _ := bytes.Cut(head, []byte("\n"))
	line = bytes.TrimSpace(line)
	switch {
	case bytes.IndexByte(head, 0) >= 0:
		return "it is binary data"
	case bytes.HasPrefix(line, []byte("<")):
		return "it looks like HTML or XML"
	case bytes.Contains(head, []byte("ResourceSpans #")), bytes.Contains(head, []byte("ResourceLog #")):
		return "it looks like the debug exporter's output"
	case !bytes.Contains(line, []byte("{")) && !bytes.Contains(line, []byte(", ")) &&
		bytes.Count(line, []byte(","))+bytes.Count(line, []byte(";"))+bytes.Count(line, []byte("\t")) >= 2:
		return "it looks like CSV"
	}
	return "it starts with " + excerpt(line) + ", not with JSON"
}

// foreignKeys name the formats that people mistake for OTLP, by a key of their top object.
var foreignKeys = []struct{ key, found string }{
	{"processes", "it looks like Jaeger's JSON"},
	{"traceID", "it looks like Jaeger's JSON"},
	{"data", "it looks like Jaeger's JSON or another API's response"},
	{"localEndpoint", "it looks like Zipkin's JSON"},
	{"context", "it looks like the output of an SDK's console exporter"},
	{"spanId", "it holds bare spans, without resourceSpans around them"},
	{"traceId", "it looks like Zipkin's JSON"},
}

func describeObject(keys []string) string {
	for _, f := range foreignKeys {
		if slices.Contains(keys, f.key) {
			return f.found
		}
	}
	return "it is JSON with the key " + excerpt([]byte(keys[0])) + " and no resourceSpans or resourceLogs"
}

// excerpt quotes the start of some text, safely for a terminal.
func excerpt(text []byte) string {
	const most = 40
	s := strings.ToValidUTF8(string(text[:min(len(text), most*utf8.UTFMax)]), "\uFFFD")
	if runes := []rune(s); len(runes) > most {
		s = string(runes[:most]) + "…"
	}
	return `"` + safetext.Visible(s) + `"`
}
