package badrequest

import (
	"bytes"
	"io"
	"net/http"
	"runtime"
	"sync"
	"time"

	_ "go.opentelemetry.io/collector/config/configgrpc" // It registers the compressors that init wraps.
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
)

// A compressed body of a few kilobytes can expand to the size limit of a request, and any number may arrive at once. So only
// largeReading bodies at a time are read beyond largeBytes, and only largeWaiting more may wait for that.
const (
	largeBytes                 = 4 << 20
	largeReading, largeWaiting = 2, 4
	// largeTimeout keeps a sender that stalls from holding its slot for ever.
	largeTimeout = time.Minute
)

var (
	largeAdmitted = semaphore.NewWeighted(largeReading + largeWaiting)
	largeSlots    = semaphore.NewWeighted(largeReading)
)

// readBody returns errBusy if the body is large and too many others are. The
// caller calls done, whatever the error, once it has no more use for the body.
func readBody(body *bytes.Buffer, w http.ResponseWriter, r *http.Request) (done func(), err error) {
	done = func() {}
	if n, err := io.Copy(body, io.LimitReader(r.Body, largeBytes)); err != nil || n < largeBytes {
		return done, err
	}
	if !largeAdmitted.TryAcquire(1) {
		return done, errBusy
	}
	if largeSlots.Acquire(r.Context(), 1) != nil {
		largeAdmitted.Release(1)
		return done, errBusy
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(largeTimeout)) // Not every writer supports deadlines.
	// Reading into pooled pieces avoids the garbage that a doubling buffer leaves when a body proves too large.
	rest, err := mem.ReadAll(r.Body, mem.DefaultBufferPool())
	defer rest.Free()
	if err == nil {
		body.Grow(rest.Len())
		for _, piece := range rest {
			body.Write(piece.ReadOnlyData())
		}
	}
	return func() {
		largeSlots.Release(1)
		largeAdmitted.Release(1)
	}, err
}

// gRPC decompresses a message before any server option sees it, so the limit must be in the
// compressors. They can be registered only during init.
func init() {
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for _, name := range []string{"gzip", "zstd", "snappy"} {
		if inner := encoding.GetCompressor(name); inner != nil {
			encoding.RegisterCompressor(queuedCompressor{inner, cores})
		}
	}
}

// A queuedCompressor decompresses at most as many messages at once as there are cores. Each
// has arrived whole by then, so no sender can hold a slot by stalling.
type queuedCompressor struct {
	encoding.Compressor
	cores chan struct{}
}

func (c queuedCompressor) Decompress(message io.Reader) (io.Reader, error) {
	c.cores <- struct{}{}
	inner, err := c.Compressor.Decompress(message)
	if err != nil {
		<-c.cores
		return nil, err
	}
	return decompression{inner, sync.OnceFunc(func() { <-c.cores })}, nil
}

// A decompression gives its slot back when gRPC closes it.
type decompression struct {
	io.Reader
	leave func()
}

func (d decompression) Close() error {
	defer d.leave()
	if closer, ok := d.Reader.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
