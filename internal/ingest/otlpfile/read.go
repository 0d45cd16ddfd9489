// Package otlpfile reads recorded OTLP traces and logs, as collectors, scripts
// and people save them, in memory that does not grow with the file.
package otlpfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/base/textfile"
)

// Sink receives what Read finds. Any of its functions may be nil.
type Sink struct {
	// Traces and Logs own the batches they are given. A batch may hold many of
	// a file's requests, or part of one. An error stops Read, which returns it as it is.
	Traces func(ptrace.Traces) error
	Logs   func(plog.Logs) error
	// Progress is told how many bytes of a file, as stored, have been read.
	// The total is zero where it is not known, as on standard input.
	Progress func(file string, done, total int64)
	// Skipped is told of anything left out: a file in a folder that is not
	// OTLP, a file without traces or logs, or fields that could not be read.
	Skipped func(file, reason string)
}

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Read sends the traces and logs in each path to sink. A folder stands for the
// files under it in name order, except hidden ones.
//
// An error starts with the file and, for text, the line that cannot be read.
// Part of the input may have been delivered by then.
func Read(ctx context.Context, paths []string, stdin io.Reader, sink Sink) error {
	// A mistyped last path should not come to light after an hour's reading.
	for _, path := range paths {
		if _, err := os.Stat(path); path != Stdin && err != nil {
			return pathError(path, err)
		}
	}
	for _, path := range paths {
		var err error
		if path == Stdin {
			err = readStream(ctx, "standard input", stdin, 0, &sink)
		} else if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			err = readFolder(ctx, path, &sink)
		} else {
			err = readFile(ctx, path, &sink)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func pathError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%s: %w", safetext.Visible(path), err)
}

func (s *Sink) skip(file, reason string) {
	if s.Skipped != nil {
		s.Skipped(file, reason)
	}
}

func readFolder(ctx context.Context, folder string, sink *Sink) error {
	found := false
	// The separator makes WalkDir follow the folder if it is itself a link.
	root := filepath.Clean(folder) + string(filepath.Separator)
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch hidden := path != root && strings.HasPrefix(filepath.Base(path), "."); {
		case err != nil:
			return pathError(path, err)
		case hidden && entry.IsDir():
			return filepath.SkipDir
		case hidden, entry.IsDir():
			return nil
		}
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			sink.skip(safetext.Visible(path), "skipped: not a regular file")
			return nil
		}
		err = readFile(ctx, path, sink)
		if foreign, ok := errors.AsType[*formatError](err); ok {
			sink.skip(safetext.Visible(path), "skipped: not OTLP: "+foreign.found)
			return nil
		}
		found = true
		return err
	})
	if err == nil && !found {
		return fmt.Errorf("%s: the folder holds no OTLP files; %s", safetext.Visible(folder), formatAdvice)
	}
	return err
}

func readFile(ctx context.Context, path string, sink *Sink) error {
	f, err := os.Open(path)
	if err != nil {
		return pathError(path, err)
	}
	defer f.Close()
	var size int64
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	return readStream(ctx, safetext.Visible(path), f, size, sink)
}

// A countingReader counts the bytes read from a file, and stops when ctx is done.
type countingReader struct {
	ctx  context.Context
	r    io.Reader
	done int64
}

func (s *countingReader) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := s.r.Read(p)
	s.done += int64(n)
	return n, err
}

func readStream(ctx context.Context, name string, r io.Reader, size int64, sink *Sink) error {
	src := &countingReader{ctx: ctx, r: r}
	b := newBatcher(sink, func() {
		if sink.Progress != nil {
			sink.Progress(name, src.done, size)
		}
	})
	err := decode(src, b, 0)
	if err == nil {
		err = b.flush()
	}
	if refused, ok := errors.AsType[sinkError](err); ok {
		return refused.error
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if at, ok := errors.AsType[*lineError](err); ok && at == err { //nolint:errorlint // A wrapped one has its place already.
		return fmt.Errorf("%s:%d: %w", name, at.line, at.cause)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if b.records == 0 {
		sink.skip(name, "it holds no spans or log records")
	}
	if b.dropped > 0 {
		sink.skip(name, fmt.Sprintf("unreadable fields were left out: %d, the first being %s", b.dropped, b.firstDropped))
	}
	return nil
}

const (
	bufferBytes = 256 << 10
	// maxLayers allows for a compressed file of compressed messages.
	maxLayers = 4
)

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
)

// decode reads a stream in any of the formats, which it tells from the first bytes and never
// from the file's name. The layer counts the compressions and frames around the stream.
func decode(r io.Reader, b *batcher, layer int) error {
	if layer > maxLayers {
		return errors.New("it is compressed too many times over")
	}
	br := bufio.NewReader(r)
	head, err := br.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return damaged(err)
	}
	switch {
	case bytes.HasPrefix(head, gzipMagic):
		inner, err := gzip.NewReader(br)
		if err != nil {
			return damaged(err)
		}
		return decode(inner, b, layer+1)
	case bytes.HasPrefix(head, zstdMagic), isZstdSkippable(head):
		inner, err := zstd.NewReader(br, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return damaged(err)
		}
		defer inner.Close()
		return decode(inner, b, layer+1)
	case isFramed(head):
		return readFrames(br, b, layer)
	case isProtobuf(head):
		return readProtobuf(br, b)
	}
	if found := knownBinary(head); found != "" {
		return &formatError{found}
	}
	return readJSON(textfile.NewReader(br), b)
}

// isZstdSkippable recognises the frame with which parallel compressors start.
func isZstdSkippable(head []byte) bool {
	return len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
}
